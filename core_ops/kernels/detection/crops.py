"""Pooling bilinear samples of boxes that may reach outside their image."""

from typing import Any

import numpy as np

from core_ops.kernels.jit import In1, In3, In4, Out4, inline, kernel
from core_ops.kernels.vector import LANES, Vector, load_upto, maximum, splat, store_upto


@inline
def _neighbours(grid: Any, axis: int, bin: int, sample: int, size: int) -> Any:
    """Two indices and their weights, which are 0 more than one element outside, or for NaN."""
    start, length, samples = grid[0, axis], grid[1, axis], grid[2, axis]
    place = start + np.float32(bin) * length + np.float32(sample + 0.5) * length / samples
    if not -1 <= place <= size:
        return 0, 0, np.float32(0), np.float32(0)
    low = min(int(max(place, 0)), size - 1)
    along = max(place, np.float32(0)) - np.float32(low) if low < size - 1 else np.float32(0)
    return low, min(low + 1, size - 1), np.float32(1) - along, along


@inline
def _pool(x: Any, image: int, channel: int, grid: Any, i: int, j: int, takes_max: bool) -> Vector:
    (_, height, width, depth), rows, columns = x.shape, int(grid[2, 1]), int(grid[2, 0])
    total = splat(np.float32(-np.inf if takes_max and rows * columns else 0), LANES)
    for row in range(rows):
        top, bottom, up, down = _neighbours(grid, 1, i, row, height)
        for column in range(columns):
            left, right, back, along = _neighbours(grid, 0, j, column, width)
            for y, y_weight in (top, up), (bottom, down):
                for z, z_weight in (left, back), (right, along):
                    at = ((image * height + y) * width + z) * depth + channel
                    term = load_upto(x, at, x.size - at, LANES) * (y_weight * z_weight)
                    total = maximum(term, total) if takes_max else total + term
    return total if takes_max else total / np.float32(max(rows * columns, 1))


@kernel
def pool_samples(
    x: In4[np.float32],
    images: In1[np.int32],
    grids: In3[np.float32],
    takes_max: bool,
    out: Out4[np.float32],
) -> None:
    """A box's grid has its start, a bin's length and a bin's number of samples, each as (x, y)."""
    boxes, height, width, depth = out.shape
    for box in range(boxes):
        for i in range(height):
            for j in range(width):
                for channel in range(0, depth, LANES):
                    pooled = _pool(x, images[box], channel, grids[box], i, j, takes_max)
                    to = ((box * height + i) * width + j) * depth + channel
                    store_upto(out, to, out.size - to, pooled)
