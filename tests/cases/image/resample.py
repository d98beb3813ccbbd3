import math

import numpy as np

from tests.cases import Case, case
from tests.oracle.image import grid
from tests.oracle.image import resample as oracle
from tests.oracle.tensors import F16, F32, I32, I64, Tensor


@case("RESAMPLE")
def resample(draw, types, op):
    mode = draw.int(0, 2) if types["T"] in (F32, F16) else 0
    x = draw.tensor(types["T"], special=not mode)
    axes = [int(axis) for axis in draw.rng.permutation(x.data.ndim)[: draw.int(1, 3)]]
    ns, fit = [x.shape[axis] for axis in axes], draw.choice([0, 0, 1, 2])
    if by_scales := draw.chance():
        scales = np.float32([draw.choice([0.4, 0.5, 1, 1.3, 2, 3]) for _ in axes])
        ms = [math.floor(n * s) for n, s in zip(ns, scales, strict=True)]
    else:
        ms = sizes = [draw.int(1, 2 * n) for n in ns]
        scales = np.float32(sizes) / np.float32(ns)
        if fit:
            scales[:] = scales.min() if fit == 1 else scales.max()
            ms = [math.floor(float(n * s) + 0.5) for n, s in zip(ns, scales, strict=True)]
    coordinates, rounding = draw.int(0, 6), draw.int(0, 4)
    filter = draw.choice([-0.75, -0.5]), draw.chance(0.3), draw.chance(0.3)
    crop = np.float32(draw.rng.uniform(-0.3, 1.3, (2, len(axes))))
    y, masks = x.data.astype(np.float64) if mode else x.data, {}
    for axis, n, m, s, ends in zip(axes, ns, ms, scales, crop.T, strict=True):
        if (m, s) != (n, 1) or coordinates == 6:
            y, masks[axis] = oracle.along(y, axis, m, s, ends, mode, coordinates, rounding, *filter)
    for axis, outside in masks.items():
        np.moveaxis(y, axis, 0)[outside] = 1
    lists = [Tensor(F32, scales), None] if by_scales else [None, Tensor(I64, np.int64(sizes))]
    named = Tensor(I32, np.int32(axes) - draw.choice([0, x.data.ndim]))
    options = [mode, coordinates, rounding, fit, *filter, Tensor(F32, crop.ravel()), 1.0]
    return Case([x, named, *lists, *options], [x.holding(y)], min(mode, 1), 2e-5 * mode)


@case("GRID_SAMPLE")
def grid_sample(draw, types, op):
    batches, rank = draw.int(1, 2), draw.choice([1, 2, 2, 3])
    shape = batches, *(draw.int(1, 5) for _ in range(rank)), draw.choice([1, 3, 8, 19])
    x = draw.tensor(types["T"], shape, special=False)
    points = x.holding(draw.rng.uniform(-2.5, 2.5, (batches, *[draw.int(1, 3)] * rank, rank)))
    options = draw.int(0, 2), draw.int(0, 2), draw.chance()
    y = grid.grid_sample(x.data.astype(np.float64), points.real(), *options)
    return Case([x, points, *options], [x.holding(y)], max_ulp=1, absolute=1e-5)
