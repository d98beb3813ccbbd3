"""LiteRT's non-maximum suppression, which takes candidates from a priority queue.

The queue is a binary heap of boxes' indices. Which of two equal scores comes first follows from how
it moves its entries, so it does that as LiteRT's C++ library does.
"""

from typing import Any

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, inline, kernel
from core_ops.kernels.math.elementary import exp
from core_ops.kernels.vector import lane, splat


@inline
def _raise(heap: Any, hole: int, box: int, scores: Any) -> None:
    while hole and scores[heap[(hole - 1) >> 1]] < scores[box]:
        heap[hole], hole = heap[(hole - 1) >> 1], (hole - 1) >> 1
    heap[hole] = box


@inline
def _remove_top(heap: Any, size: int, scores: Any) -> None:
    """`size` remain. The hole sinks to a leaf, from which the last entry rises."""
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and not scores[heap[child + 1]] < scores[heap[child]]
        heap[hole], hole = heap[child], child
    _raise(heap, hole, heap[size], scores)


@inline
def _overlap(a: Any, b: Any) -> Any:
    """Intersection over union. The corners may come in either order."""
    zero = np.float32(0)
    first = second = shared = np.float32(1)
    for axis in range(2):
        a_low, a_high = min(a[axis], a[axis + 2]), max(a[axis], a[axis + 2])
        b_low, b_high = min(b[axis], b[axis + 2]), max(b[axis], b[axis + 2])
        first, second = first * (a_high - a_low), second * (b_high - b_low)
        shared *= max(min(a_high, b_high) - max(a_low, b_low), zero)
    return zero if first <= 0 or second <= 0 else shared / (first + second - shared)


@kernel
def select(
    boxes: In2[np.float32],
    given: In1[np.float32],
    settings: tuple[np.float32, np.float32, np.float32],
    scores: Out1[np.float32],
    heap: Out1[np.int32],
    compared: Out1[np.int32],
    chosen: Out1[np.int32],
    chosen_scores: Out1[np.float32],
    count: Out1[np.int32],
) -> None:
    """`compared` holds how many of the chosen boxes each box has met."""
    overlap_limit, score_limit, decay = settings
    size = found = 0
    for box in range(given.size):
        scores[box], compared[box] = given[box], 0
        if given[box] > score_limit:
            _raise(heap, size, box, scores)
            size += 1
    wanted = min(size, chosen.size)
    while size and found < wanted:
        box, size = heap[0], size - 1
        _remove_top(heap, size, scores)
        before, is_dropped = scores[box], False
        for j in range(found - 1, compared[box] - 1, -1):
            overlap = _overlap(boxes[box], boxes[chosen[j]])
            if decay:
                scores[box] *= lane(exp(splat(decay * overlap * overlap, 1)), 0)
            is_dropped = overlap >= overlap_limit
            if is_dropped or scores[box] <= score_limit:
                break
        compared[box] = found
        if not is_dropped and scores[box] == before:
            chosen[found], chosen_scores[found] = box, before
            found += 1
        if not is_dropped and scores[box] > score_limit:
            _raise(heap, size, box, scores)
            size += 1
    count[0] = found
    for i in range(found, chosen.size):
        chosen[i] = chosen_scores[i] = 0
