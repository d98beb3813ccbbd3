"""Finding the greatest elements of each row. Elements are XORed with `flip`, as in `folds`."""

from typing import Any, TypeVar

import numpy as np

from core_ops.kernels.jit import In2, Out1, Out2, inline, kernel
from core_ops.kernels.reduction.folds import flipped, row_maximum
from core_ops.kernels.vector import (
    Vector,
    any_lane,
    convert,
    iota,
    lane,
    load_upto,
    select,
    splat,
)
from core_ops.kernels.vector.bits import first_lane

Compared = TypeVar("Compared", np.float32, np.uint8, np.int32, np.int64)
Bits = TypeVar("Bits", np.uint8, np.int16, np.int32)

_INDEX_BITS = 2**32 - 1


@inline
def _first_candidate(x: Any, row: int, skips_nan: bool) -> int:
    for i in range(x.shape[1] * skips_nan):
        if x[row, i] == x[row, i]:
            return i
    return 0


@kernel
def first_greatest(x: In2[Compared], flip: int, skips_nan: bool, out: Out1[np.int32]) -> None:
    """Without `skips_nan`, a NaN that comes first wins, as nothing is greater. Others never do."""
    rows, count = x.shape
    if count <= 4:
        for row in range(rows):
            index = _first_candidate(x, row, skips_nan)
            best = flipped(x[row, index], flip)
            for i in range(1, count):
                element = flipped(x[row, i], flip)
                index = i if element > best else index
                best = element if element > best else best
            out[row] = index
        return
    for row in range(rows):
        at, start = row * count, flipped(x[row, _first_candidate(x, row, skips_nan)], flip)
        best = flipped(row_maximum(x, at, count, start, flip, x.dtype), flip)
        out[row] = 0
        for i in range(0, count, 32):
            found = load_upto(x, at + i, x.size - at - i, 32) == best
            if any_lane(found):
                out[row] = i + first_lane(found)
                break


@inline
def _ranks(elements: Vector, flip: int, infinity: int, nan: int, sign: int) -> Vector:
    """As int32 of the same order. For floats, `infinity` and `sign` are those bits."""
    wide = convert(elements, np.int32) ^ flip
    if infinity:
        magnitude = wide & (sign - 1)
        return select(magnitude > infinity, nan, select(wide < 0, -magnitude, magnitude))
    return wide


@inline
def _sink(heap: Any, size: int, parent: int, key: int) -> None:
    """Puts `key` at or below `parent`, in a heap with the least on top."""
    child = 2 * parent + 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = key


@kernel
def top_k(
    x: In2[Bits],
    flip: int,
    infinity: int,
    nan: int,
    later_first: bool,
    heap: Out1[np.int64],
    values: Out2[Bits],
    indices: Out2[np.int32],
) -> None:
    """The heap holds the best so far, each as its rank above its index, so that no two tie."""
    rows, count = x.shape
    k, sign = heap.size, 1 << (8 * x.itemsize - 1)
    index_flip = 0 if later_first else _INDEX_BITS
    for row in range(rows):
        at = row * count
        for i in range(k - 1, -1, -1):
            rank = lane(_ranks(splat(x[row, i], 1), flip, infinity, nan, sign), 0)
            _sink(heap, k, i, (np.int64(rank) << 32) | (i ^ index_flip))
        for start in range(k, count, 16):
            chunk = load_upto(x, at + start, x.size - at - start, 16)
            ranks = _ranks(chunk, flip, infinity, nan, sign)
            hopeful = ranks >= heap[0] >> 32
            while any_lane(hopeful):
                i = first_lane(hopeful)
                key = (np.int64(lane(ranks, i)) << 32) | ((start + i) ^ index_flip)
                if start + i < count and key > heap[0]:
                    _sink(heap, k, 0, key)
                hopeful &= iota(16) > i
        for last in range(k - 1, -1, -1):
            index = (heap[0] & _INDEX_BITS) ^ index_flip
            values[row, last], indices[row, last] = x[row, index], index
            _sink(heap, last, 0, heap[last])
