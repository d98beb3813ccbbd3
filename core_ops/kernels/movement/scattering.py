"""Writing the parts of a tensor that indices name."""

from enum import IntEnum
from typing import TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, Out2, kernel
from core_ops.kernels.movement.gathering import Index
from core_ops.kernels.movement.runs import copy_run

Number = TypeVar("Number", np.float32, np.int8, np.uint8, np.int32, np.int64)
NUMBERS = Number.__constraints__


class Combine(IntEnum):
    REPLACE = 0
    ADD = 1
    MULTIPLY = 2
    MINIMUM = 3
    MAXIMUM = 4


@kernel
def put_rows(updates: In2[np.uint8], rows: In1[np.int64], out: Out2[np.uint8]) -> None:
    """A row of -1 is left out."""
    length = out.shape[1]
    for i in range(rows.size):
        if rows[i] >= 0:
            copy_run(updates, i * length, out, rows[i] * length, length)


@kernel
def combine_rows(updates: In2[Number], rows: In1[np.int64], how: int, out: Out2[Number]) -> None:
    for i in range(rows.size):
        for j in range(out.shape[1] if rows[i] >= 0 else 0):
            old, new = out[rows[i], j], updates[i, j]
            if how == Combine.ADD:
                out[rows[i], j] = old + new
            elif how == Combine.MULTIPLY:
                out[rows[i], j] = old * new
            elif new < old if how == Combine.MINIMUM else new > old:
                out[rows[i], j] = new


@kernel
def shift_window(
    start: In1[Index], axes: In2[np.int64], loops: In2[np.int64], side: int, moved: Out2[np.int64]
) -> bool:
    """The `loops` of a strided copy, with one `side` moved to `start`, which is clamped.

    `axes` has the highest start and the stride of each. Returns whether it had to clamp.
    """
    for row in range(len(loops)):
        for column in range(3):
            moved[row, column] = loops[row, column]
    was_clamped = False
    for axis in range(start.size):
        inside = min(max(start[axis], 0), axes[axis, 0])
        moved[0, side] += inside * axes[axis, 1]
        was_clamped |= inside != start[axis]
    return was_clamped
