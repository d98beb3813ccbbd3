"""From sums to means, and to quantized results.

Sums of bytes were taken with int8 made unsigned; `excess` is subtracted from them, in 32 bits.
"""

import numpy as np

from core_ops.kernels.elementwise.quantized_binary import ByteOutput, Factor, to_bytes
from core_ops.kernels.jit import In1, In2, Out1, inline, kernel
from core_ops.kernels.math.rounding import clamp, half_away, half_away_lanes, wrap_int32
from core_ops.kernels.vector import (
    convert,
    load_upto,
    maximum,
    minimum,
    rint,
    store_upto,
)

_WIDTH = 16


@kernel
def divide_floats(sums: Out1[np.float32], count: np.float32) -> None:
    for i in range(sums.size):
        sums[i] /= count


@kernel
def divide_integers(sums: Out1[np.int64], count: int) -> None:
    """Toward zero."""
    for i in range(sums.size):
        sums[i] = sums[i] // count + (sums[i] < 0 and sums[i] % count != 0)


@kernel
def truncate(sums: In1[np.int32], excess: int, count: int, out: Out1[np.uint8]) -> None:
    """sum / count toward zero, which float64 gets exactly."""
    for i in range(0, out.size, _WIDTH):
        total = convert(load_upto(sums, i, out.size - i, _WIDTH) - excess, np.float64)
        store_upto(out, i, out.size - i, convert(convert(total / count, np.int32), np.uint8))


@kernel
def rescale_fixed(
    sums: In1[np.int32],
    excess: int,
    factor: Factor,
    depth: int,
    upward: int,
    target: ByteOutput,
    out: Out1[np.uint8],
) -> None:
    """The last rounding takes ties away from zero, but upward in the first `upward` columns."""
    half = (1 << factor.right) >> 1
    for row in range(0, out.size, depth):
        for column in range(0, depth, _WIDTH):
            i = row + column
            raised = (load_upto(sums, i, out.size - i, _WIDTH) - excess) << factor.left
            high = (convert(raised, np.int64) * np.int32(factor.multiplier) + 2**30) >> 31
            if half and column >= upward:
                high += high >> 63
            steps = convert((high + half) >> factor.right, np.int32)
            store_upto(out, i, out.size - i, to_bytes(steps, target))


@kernel
def rescale_float(
    sums: In1[np.int32],
    excess: int,
    scale: np.float32,
    offset: np.float32,
    is_fused: bool,
    to_even: bool,
    target: ByteOutput,
    out: Out1[np.uint8],
) -> None:
    """sum * scale + offset in float32, rounded with ties to even or away from zero."""
    for i in range(0, out.size, _WIDTH):
        total = convert(load_upto(sums, i, out.size - i, _WIDTH) - excess, np.float32)
        if is_fused:
            real = convert(convert(total, np.float64) * scale + offset, np.float32)
        else:
            real = total * scale + offset
        real = minimum(maximum(real, -512.0), 512.0)
        whole = rint(real) if to_even else half_away_lanes(real)
        store_upto(out, i, out.size - i, to_bytes(convert(whole, np.int32), target))


@kernel
def rescale_words_by_float(sums: In1[np.int32], scale: np.float32, out: Out1[np.int16]) -> None:
    """sum * scale in float32, rounded with ties away from zero."""
    for i in range(out.size):
        out[i] = clamp(half_away(np.float32(sums[i]) * scale), -(2**15), 2**15 - 1)


@inline
def _rescale_long(x: int, factor: tuple[int, int]) -> int:
    """By a Q0.15 multiplier and a shift, with one rounding."""
    multiplier, shift = factor
    return wrap_int32((x * multiplier + (1 << 14 - shift)) >> 15 - shift)  # type: ignore[no-any-return]


@kernel
def quantized_products(
    x: In2[np.int32],
    zero_point: int,
    factor: tuple[int, int],
    target: tuple[int, int, int],
    out: Out1[np.int32],
) -> None:
    """Of each row, rescaled once for each element. `target` is a zero point and a range."""
    for row in range(out.size):
        product = x[row, 0] - zero_point
        for i in range(1, x.shape[1]):
            product = _rescale_long(product * (x[row, i] - zero_point), factor)
        out[row] = clamp(
            wrap_int32(_rescale_long(product, factor) + target[0]), target[1], target[2]
        )
