"""Folding groups of elements, one element after another: segments and windows."""

from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Out2, inline, kernel

Number = TypeVar("Number", np.float32, np.int64)


class Reducer(IntEnum):
    SUM = 0
    PRODUCT = 1
    MAXIMUM = 2
    MINIMUM = 3


@inline
def _combine(total: Any, more: Any, reducer: int, skips_nan: bool) -> Any:
    if reducer == Reducer.SUM.value:
        return total + more
    if reducer == Reducer.PRODUCT.value:
        return total * more
    low, high = (total, more) if reducer == Reducer.MAXIMUM.value else (more, total)
    return more if (low < high if skips_nan else not low >= high) else total


@kernel
def segments(x: In2[Number], ids: In1[np.int64], reducer: int, out: Out2[Number]) -> bool:
    """Folds each row into the row of `out` that its id names. Returns whether one is too high."""
    for row in range(ids.size):
        if ids[row] >= out.shape[0]:
            return True
        if ids[row] >= 0:
            totals, terms = out[ids[row]], x[row]
            for i in range(totals.size):
                totals[i] = _combine(totals[i], terms[i], reducer, True)
    return False


@kernel
def windows(
    x: In1[Number],
    initial: In1[Number],
    starts: In1[np.int64],
    taps: In1[np.int64],
    reducer: int,
    out: Out1[Number],
) -> None:
    """A window is the elements at its start plus each tap."""
    for i in range(out.size):
        total = initial[0]
        for tap in taps:
            total = _combine(total, x[np.uintp(starts[i] + tap)], reducer, False)
        out[i] = total
