from dataclasses import replace

import numpy as np

from tests.cases import Case, case
from tests.oracle.elementwise.cast import cast
from tests.oracle.tensors import C64, Tensor


def awkward(draw, x):
    """Any bit pattern; and for integers, values on and beside the ties of each float format."""
    dtype = x.data.dtype
    if dtype.kind in "iu" and draw.chance():
        top = draw.rng.integers(0, 8 * dtype.itemsize, x.shape)
        tie = np.maximum(top - draw.rng.choice([8, 11, 24], x.shape), 0)
        ones = np.ones(x.shape, np.uint64)
        near = (ones << top.astype(np.uint64)) + (ones << tie.astype(np.uint64))
        near = near.view(np.int64) + draw.rng.integers(-1, 2, x.shape)
        return replace(x, data=(near * draw.rng.choice([1, -1], x.shape)).astype(dtype))
    return replace(x, data=np.frombuffer(draw.rng.bytes(x.data.nbytes), dtype).reshape(x.shape))


@case("CAST")
def conversion(draw, types, op):
    shape = (draw.choice([1, 15, 17, 31, 33, 63, 65, 70]),)
    x = draw.tensor(types["T"], shape, spread=draw.choice([2, 200, 4e4, 3e9, 1e19]))
    if types["U"] == C64:
        return Case([x], [Tensor(C64, x.data).holding(x.data)])
    x = awkward(draw, x) if draw.chance() else x
    policy = draw.choice([[], [0], [1], [1]])
    return Case([x, *policy], [cast(x, draw.tensor(types["U"], shape), wrap=policy == [1])])
