"""The peak of each heatmap, refined to a fraction of a cell."""

import numpy as np

from core_ops.kernels.jit import In2, In3, In4, Out2, Out3, inline, kernel
from core_ops.kernels.vector import LANES, lane, load_upto, maximum, select, splat

_WIDTH = 4 * LANES
_LOWEST = np.finfo(np.float32).min
# Typed, since a plain literal would widen the arithmetic to float64.
_ZERO, _HALF, _TWO, _FOUR, _FARTHEST = map(np.float32, (0, 0.5, 2, 4, 1.5))

Triple = tuple[np.float32, np.float32, np.float32]


@inline
def _around(index: int, size: int) -> tuple[int, int]:
    """The neighbours of a row or column, mirrored at the edges."""
    return abs(index - 1), index + 1 if index + 1 < size else size - 2


@inline
def _refined(
    maps: In3[np.float32], y: int, x: int, k: int, peak: np.float32, tolerance: np.float32
) -> Triple:
    """The offsets and the score at the top of the quadratic through the nine cells at (y, x)."""
    (up, down), (left, right) = _around(y, len(maps)), _around(x, len(maps))
    centre = maps[y, x, k]
    bx = -(maps[y, right, k] - maps[y, left, k]) / _TWO
    by = -(maps[down, x, k] - maps[up, x, k]) / _TWO
    xx = maps[y, left, k] - _TWO * centre + maps[y, right, k]
    yy = maps[up, x, k] - _TWO * centre + maps[down, x, k]
    twist = maps[down, right, k] - maps[down, left, k] - maps[up, right, k] + maps[up, left, k]
    xy = twist / _FOUR
    determinant = xx * yy - xy * xy
    if abs(determinant) < tolerance + tolerance * (xx * yy):
        return _ZERO, _ZERO, peak
    dx, dy = (yy * bx - xy * by) / determinant, (xx * by - xy * bx) / determinant
    if abs(dx) > _FARTHEST or abs(dy) > _FARTHEST:
        shrink = _FARTHEST / (abs(dy) if abs(dx) < abs(dy) else abs(dx))
        dx, dy = dx * shrink, dy * shrink
    curve = (xx * dx + xy * dy) * dx + (xy * dx + yy * dy) * dy
    return dx, dy, centre - bx * dx - by * dy + curve / _TWO


@kernel
def find_peaks(
    heatmaps: In4[np.float32],
    boxes: In2[np.float32],
    tolerance: np.float32,
    scores: Out2[np.float32],
    points: Out3[np.float32],
) -> None:
    count, size, _, keypoints = heatmaps.shape
    for box in range(count):
        x1, y1 = boxes[box, 0], boxes[box, 1]
        width, height = boxes[box, 2] - x1, boxes[box, 3] - y1
        for first in range(0, keypoints, _WIDTH):
            peaks, cells = splat(_LOWEST, _WIDTH), splat(np.uint32(0), _WIDTH)
            for cell in range(size * size):
                # Lanes past the last keypoint read on into the next cell, and are never used.
                offset = (box * size * size + cell) * keypoints + first
                values = load_upto(heatmaps, offset, heatmaps.size - offset, _WIDTH)
                cells, peaks = select(values > peaks, cell, cells), maximum(values, peaks)
            for k in range(first, min(first + _WIDTH, keypoints)):
                y, x = divmod(np.int64(lane(cells, k - first)), size)
                dx, dy, score = _refined(heatmaps[box], y, x, k, lane(peaks, k - first), tolerance)
                scores[box, k] = score
                points[box, k, 0] = (np.float32(x) + dx + _HALF) / np.float32(size) * width + x1
                points[box, k, 1] = (np.float32(y) + dy + _HALF) / np.float32(size) * height + y1
