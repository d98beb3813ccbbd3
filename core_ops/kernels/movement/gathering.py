"""Copying the rows that indices name. Indices are checked first, by kernels of their own."""

from typing import TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, In3, Kernel, Out1, Out2, Out3, kernel
from core_ops.kernels.movement.runs import COPY_ELEMENT, RunCopier, copy_run

Index = TypeVar("Index", np.int32, np.int64)


@kernel
def locate(
    indices: In2[Index], limits: In1[np.int64], from_end: bool, rows: Out1[np.int64]
) -> bool:
    """Flattens each row of indices, to -1 if it is out of range. Returns whether one is."""
    count, depth, is_any_outside = len(indices), limits.size, False
    if depth == 1:  # without a branch, the loop takes whole vectors
        limit, turn = limits[0], limits[0] * from_end
        for i in range(count):
            given = indices.flat[i]
            index = given + turn * (given < 0)
            is_outside = (index < 0) | (index >= limit)
            rows[i] = -1 if is_outside else index
            is_any_outside |= is_outside
        return is_any_outside
    for i in range(count):
        row = 0
        for axis in range(depth):
            index = indices[i, axis] + (limits[axis] if from_end and indices[i, axis] < 0 else 0)
            if not 0 <= index < limits[axis]:
                row, is_any_outside = -1, True
                break
            row = row * limits[axis] + index
        rows[i] = row
    return is_any_outside


@kernel
def locate_reversed(
    lengths: In1[Index], batch_stride: int, steps: int, step_stride: int, rows: Out1[np.int64]
) -> bool:
    """Each row's mirror image within its batch's length. Returns whether one is out of range."""
    for row in range(rows.size):
        length, step = lengths[row // batch_stride % lengths.size], row // step_stride % steps
        if not 0 <= length <= steps:
            return True
        rows[row] = row + (length - 1 - 2 * step) * step_stride if step < length else row
    return False


def _taking(copy: RunCopier) -> Kernel:
    def take(x: In3[np.uint8], rows: In2[np.int64], out: Out1[np.uint8]) -> None:
        """`x` is [tables, rows, bytes]. Each list of `rows` serves an equal share of the tables."""
        tables, height, length = x.shape
        share, to = tables // len(rows), 0
        for table in range(tables):
            start, chosen = table * height * length, rows[table // share]
            for i in range(chosen.size):
                copy(x, start + chosen[i] * length, out, to, length)
                to += length

    return kernel(take)


take_runs = _taking(copy_run)
TAKE_ELEMENTS = {size: _taking(copy) for size, copy in COPY_ELEMENT.items()}


@kernel
def look_up(
    lookups: In1[np.int32],
    keys: In1[np.int32],
    values: In2[np.uint8],
    out: Out2[np.uint8],
    hits: Out1[np.uint8],
) -> None:
    """A binary search that probes the keys in the order of C's bsearch."""
    length = values.shape[1]
    for i in range(lookups.size):
        low, high, wanted = 0, len(values), lookups[i]
        while low < high:
            middle = (low + high) >> 1
            key = keys[np.uintp(middle)]
            if key == wanted:
                if length:
                    copy_run(values, middle * length, out, i * length, length)
                break
            low, high = (middle + 1, high) if key < wanted else (low, middle)
        hits[i] = low < high
        if low >= high:
            for byte in range(length):
                out[i, byte] = 0


@kernel
def mark(indices: In2[Index], value: In1[np.uint8], out: Out3[np.uint8]) -> None:
    """`out` is [outer, depth, inner × bytes]. Writes `value` at each index that is in range."""
    (outer, inner), depth, size = indices.shape, out.shape[1], value.size
    for i in range(outer):
        for j in range(inner):
            if 0 <= indices[i, j] < depth:
                copy_run(value, 0, out, ((i * depth + indices[i, j]) * inner + j) * size, size)
