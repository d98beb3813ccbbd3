"""Greedy non-maximum suppression, and the ranking of an anchor's classes."""

from typing import NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, In2, In3, Out1, Out2, inline, kernel
from core_ops.kernels.math.precise import rounded_exp
from core_ops.kernels.vector import (
    LANES,
    Vector,
    any_lane,
    convert,
    iota,
    load,
    load_upto,
    maximum,
    minimum,
    reduce_max,
    select,
    splat,
    store,
)

# What an overlap does to a candidate. The first three scale its score, and are NNAPI's codes.
ZERO, LINEAR, GAUSSIAN, DISCARD = range(4)

# The rows of the pool, which has a column for each candidate and LANES spare ones.
_X1, _Y1, _X2, _Y2, _SCORE, _DROPPED = range(6)
POOL_ROWS = 6
_WIDTH = 16  # of a search on every CPU, since its order decides between 0 and -0


class Policy(NamedTuple):
    limit: int  # of boxes kept for each class of each image
    iou_threshold: float
    least_score: float = np.nan  # of a candidate
    takes_all: bool = False  # whatever their scores
    decay: int = DISCARD
    sigma: float = 1.0
    least_decayed_score: float = 0.0
    ties_by_index: bool = False  # otherwise by place in the pool, which removals shuffle


@inline
def _highest(values: In1[np.float32], start: int, end: int) -> np.float32:
    """As C++'s max_element: a NaN wins only from the first place."""
    best = splat(values[start], _WIDTH)
    for i in range(start, end, _WIDTH):
        some = load_upto(values, i, values.size - i, _WIDTH)
        best = maximum(select(iota(_WIDTH) < min(end - i, _WIDTH), some, best), best)
    return reduce_max(best)  # type: ignore[no-any-return]


@inline
def _winner(
    scores: In1[np.float32], ids: In1[np.int32], start: int, end: int, ties_by_index: bool
) -> int:
    best, winner = _highest(scores, start, end), -1
    for first in range(start, end, LANES):
        if any_lane(load(scores, first, LANES) == best):
            for i in range(first, min(first + LANES, end)):
                if scores[i] == best and (winner < 0 or ids[i] < ids[winner]):
                    if not ties_by_index:
                        return i
                    winner = i
    return max(winner, start)


@inline
def _swap(pool: Out2[np.float32], ids: Out1[np.int32], i: int, j: int) -> None:
    for row in range(POOL_ROWS):
        pool[row, i], pool[row, j] = pool[row, j], pool[row, i]
    ids[i], ids[j] = ids[j], ids[i]


@inline
def _decay_factor(iou: Vector, policy: Policy) -> Vector:
    if policy.decay == GAUSSIAN:
        return rounded_exp(-iou * iou / policy.sigma)
    ones = splat(np.float32(1), LANES)
    if policy.decay == LINEAR:
        return select(iou < policy.iou_threshold, ones, ones - iou)
    return select(iou < policy.iou_threshold, ones, 0.0)


@inline
def _mark_overlaps(pool: Out2[np.float32], chosen: int, end: int, policy: Policy) -> None:
    """Decays the scores of the candidates after `chosen`, and marks those to drop."""
    left, top = pool[_X1, chosen], pool[_Y1, chosen]
    right, bottom = pool[_X2, chosen], pool[_Y2, chosen]
    area, row = (right - left) * (bottom - top), pool.shape[1]
    for i in range(chosen + 1, end, LANES):
        x1, y1 = load(pool, _X1 * row + i, LANES), load(pool, _Y1 * row + i, LANES)
        x2, y2 = load(pool, _X2 * row + i, LANES), load(pool, _Y2 * row + i, LANES)
        width = maximum(0.0, minimum(right, x2) - maximum(left, x1))
        shared = width * maximum(0.0, minimum(bottom, y2) - maximum(top, y1))
        iou = shared / ((x2 - x1) * (y2 - y1) + area - shared)
        if policy.decay == DISCARD:
            dropped = iou >= policy.iou_threshold
        else:
            scores = load(pool, _SCORE * row + i, LANES) * _decay_factor(iou, policy)
            store(pool, _SCORE * row + i, scores)
            dropped = scores < policy.least_decayed_score
        store(pool, _DROPPED * row + i, convert(dropped, np.float32))


@inline
def _drop_marked(pool: Out2[np.float32], ids: Out1[np.int32], i: int, end: int) -> int:
    """The last candidate takes the place of each one dropped. Returns the new end."""
    marks = pool[_DROPPED]
    while i < end:
        if marks[i]:
            end -= 1
            _swap(pool, ids, i, end)
        else:
            i += 1 if any_lane(load(marks, i, LANES) != 0.0) else LANES
    return end


@kernel
def suppress(
    scores: In2[np.float32],
    boxes: In3[np.float32],
    image_starts: In1[np.int64],
    first_class: int,
    policy: Policy,
    pool: Out2[np.float32],
    ids: Out1[np.int32],
    kept: Out1[np.int32],
    kept_scores: Out1[np.float32],
) -> int:
    """Lists the survivors as flat indices of `scores`, by image, class and order of choice.

    `scores` is [rows, classes] and `boxes` [rows, classes or 1, 4]. `image_starts` ends with the
    number of rows. Returns how many survive.
    """
    classes, count = scores.shape[1], 0
    for image in range(image_starts.size - 1):
        for label in range(first_class, classes):
            own, end = min(label, boxes.shape[1] - 1), 0
            for row in range(image_starts[image], image_starts[image + 1]):
                if scores[row, label] >= policy.least_score or policy.takes_all:
                    for corner in range(4):
                        pool[corner, end] = boxes[row, own, corner]
                    pool[_SCORE, end], ids[end] = scores[row, label], row * classes + label
                    end += 1
            chosen = 0
            while chosen < min(end, policy.limit):
                winner = _winner(pool[_SCORE], ids, chosen, end, policy.ties_by_index)
                _swap(pool, ids, chosen, winner)
                kept[count], kept_scores[count] = ids[chosen], pool[_SCORE, chosen]
                _mark_overlaps(pool, chosen, end, policy)
                chosen, count = chosen + 1, count + 1
                end = _drop_marked(pool, ids, chosen, end)
    return count


@kernel
def best_foreground(scores: In1[np.float32], classes: int, out: Out1[np.float32]) -> None:
    """The highest of each row of `classes` scores, leaving out the first."""
    for row in range(out.size):
        out[row] = _highest(scores, row * classes + 1, (row + 1) * classes)


@inline
def _sift(scores: In1[np.float32], heap: Out1[np.int32], size: int, top: int, item: int) -> None:
    """Puts `item` in place of `heap[top]`: the hole sinks to a leaf, then the item rises."""
    hole = top
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and not scores[heap[child + 1]] > scores[heap[child]]:
            child += 1
        heap[hole], hole = heap[child], child
    while hole > top and scores[heap[(hole - 1) // 2]] > scores[item]:
        heap[hole], hole = heap[(hole - 1) // 2], (hole - 1) // 2
    heap[hole] = item


@kernel
def rank_by_heap(scores: In2[np.float32], out: Out2[np.int32]) -> None:
    """The columns of each row's highest scores, with ties as libstdc++'s partial_sort has them."""
    size = out.shape[1]
    for index in range(out.shape[0]):
        row, heap = scores[index], out[index]
        for i in range(size):
            heap[i] = i
        for parent in range(size // 2 - 1, -1, -1):
            _sift(row, heap, size, parent, np.int64(heap[parent]))
        for i in range(size, row.size):
            if row[i] > row[heap[0]]:
                _sift(row, heap, size, np.int64(0), i)
        for last in range(size - 1, 0, -1):
            item, heap[last] = heap[last], heap[0]
            _sift(row, heap, last, np.int64(0), np.int64(item))
