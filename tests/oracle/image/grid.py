"""ONNX's GridSample, a point at a time: places in float32, and sums in float64."""

import itertools
import math

import numpy as np

from tests.oracle.image.resample import cubic

PADDINGS = ["constant", "edge", "symmetric"]
MARGIN = 64  # wider than the cases reach


def taps(coordinate, size, mode, aligned):
    """The weight of each index."""
    stretched = (coordinate + 1) * (size - aligned)
    place = float(stretched / 2 if aligned else (stretched - 1) / 2)
    if mode == 0:
        return {round(place): 1}
    near = range(math.floor(place) + 1 - mode, math.floor(place) + 1 + mode)
    return {i: 1 - abs(place - i) if mode == 1 else cubic(abs(place - i), -0.75) for i in near}


def grid_sample(x, grid, mode, border, aligned):
    padding = "reflect" if border == 2 and aligned else PADDINGS[border]
    out, sizes = np.zeros((*grid.shape[:-1], x.shape[-1])), x.shape[1:-1]
    indices = [np.pad(np.arange(1, size + 1), MARGIN, padding) - 1 for size in sizes]
    for point in np.ndindex(grid.shape[:-1]):
        axes = zip(grid[point][::-1], sizes, strict=True)
        for terms in itertools.product(*(taps(*own, mode, aligned).items() for own in axes)):
            pixel = [table[MARGIN + i] for table, (i, _) in zip(indices, terms, strict=True)]
            if min(pixel) >= 0:
                out[point] += math.prod(weight for _, weight in terms) * x[point[0], *pixel]
    return out
