"""16-bit elements as digits for narrower kernels, and their sums back to 16-bit results."""

from typing import TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Out2, inline, kernel

ONCE, TWICE_AWAY, TWICE_UPWARD, FLOAT64 = range(4)

Digit = TypeVar("Digit", np.uint8, np.float32)
Sum = TypeVar("Sum", np.int32, np.float32)


@kernel
def digits(x: In1[np.int16], shift: int, mask: int, lift: int, out: Out1[Digit]) -> None:
    """Of the elements plus `lift`."""
    for i in range(x.size):
        out[i] = ((x[i] + lift) >> shift) & mask


@kernel
def add_sums(sums: In1[Sum], shift: int, is_first: bool, totals: Out1[np.int64]) -> None:
    for i in range(sums.size):
        totals[i] = (0 if is_first else totals[i]) + (np.int64(sums[i]) << shift)


@inline
def _rounded(total: int, method: int, multiplier: int, shift: int, real: float) -> int:
    if method == FLOAT64:
        product = min(max(total * real, -(2.0**20)), 2.0**20)
        whole = int(product)
        return whole + (product - whole >= 0.5) - (product - whole <= -0.5)
    if method == ONCE:
        return int(np.int32((total * multiplier + (1 << (shift - 1))) >> shift))
    high = (np.int32(total << max(-shift, 0)) * multiplier + 2**30) >> 31
    if shift <= 0:
        return int(high)
    return int((high + (1 << (shift - 1)) - (method == TWICE_AWAY and high < 0)) >> shift)


@kernel
def requantize(
    totals: In2[np.int64], biases: In1[np.int64], table: In2[np.int64], reals: In1[np.float64],
    low: int, high: int, out: Out2[np.int16],
) -> None:  # fmt: skip
    """Each channel's row of `table` has its method, its multiplier and its right shift."""
    pixels, channels = out.shape
    for pixel in range(pixels):
        for c in range(channels):
            total = totals[pixel, c] + biases[c]
            result = _rounded(total, table[c, 0], table[c, 1], table[c, 2], reals[c])
            out[pixel, c] = min(max(result, low), high)
