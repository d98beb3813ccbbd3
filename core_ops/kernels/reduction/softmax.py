"""Softmax and its logarithm, row by row.

Loads and stores may run past a row, as in `folds`. Bytes are XORed with `flip`, which makes int8
unsigned, and tables are indexed by how far an element lies below its row's greatest.
"""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Out2, Share, inline, kernel
from core_ops.kernels.math.elementary import exp
from core_ops.kernels.math.fixed_point import (
    exp_of_negative,
    leading_zeros,
    log_of_one_or_more,
    one_over_one_plus,
)
from core_ops.kernels.math.precise import rounded_log
from core_ops.kernels.math.rounding import INT32_MAX, INT32_MIN, clamp, rescale, rounding_shift
from core_ops.kernels.reduction.folds import row_maximum
from core_ops.kernels.vector import (
    iota,
    lane,
    load,
    load_upto,
    maximum,
    reduce_max,
    reduce_sum,
    select,
    splat,
    store,
    store_upto,
)

Level = TypeVar("Level", np.uint8, np.uint16)

_WIDTH = 16


@inline
def row_top(x: Any, at: int, count: int) -> Any:
    """A NaN may be skipped, as it reaches the row's sum anyway."""
    last = at + (count - 1) // _WIDTH * _WIDTH
    tail = load_upto(x, last, x.size - last, _WIDTH)
    top = select(iota(_WIDTH) < at + count - last, tail, -math.inf)
    for i in range(at, last, _WIDTH):
        top = maximum(load(x, i, _WIDTH), top)
    return reduce_max(top)


@inline
def exponentials(x: Any, at: int, count: int, top: Any, beta: Any, out: Any) -> Any:
    """Stores them, and returns their sum."""
    total, end = splat(np.float32(0), _WIDTH), at + count // _WIDTH * _WIDTH
    for i in range(at, end, _WIDTH):
        powers = exp((load(x, i, _WIDTH) - top) * beta)
        store(out, i, powers)
        total += powers
    if end < at + count:
        inside = iota(_WIDTH) < at + count - end
        powers = exp(select(inside, (load_upto(x, end, x.size - end, _WIDTH) - top) * beta, 0))
        store_upto(out, end, x.size - end, powers)
        total += select(inside, powers, 0)
    return reduce_sum(total)


@inline
def _log(total: Any) -> Any:
    """Of a row's sum, which is NaN or at least 1."""
    return lane(rounded_log(splat(total, 1)), 0) if total < math.inf else total


@kernel
def floats(
    share: Share, x: In2[np.float32], beta: np.float32, logarithm: bool, out: Out2[np.float32]
) -> None:
    """The next row's greatest is sought early, to fill the wait for this row's sum."""
    x, out = x[share.first : share.end], out[share.first : share.end]
    count = x.shape[1]
    top = row_top(x, 0, count)
    for at in range(0, x.size, count):
        next_top = row_top(x, min(at + count, x.size - count), count)
        total = exponentials(x, at, count, top, beta, out)
        if logarithm:
            offset = _log(total)
            for i in range(at, at + count, _WIDTH):
                logits = (load_upto(x, i, x.size - i, _WIDTH) - top) * beta
                store_upto(out, i, x.size - i, logits - offset)
        else:
            scale = np.float32(1) / total
            for i in range(at, at + count, _WIDTH):
                store_upto(out, i, x.size - i, load_upto(out, i, x.size - i, _WIDTH) * scale)
        top = next_top


@kernel
def fill_tables(
    multiplier: int, shift: int, logits: Out1[np.int32], powers: Out1[np.int32]
) -> None:
    """Each distance as a logit in Q5.26, and its exponential in Q0.31. Far ones are cut off."""
    radius = (31 << 26) >> max(shift, 0)
    for distance in range(256):
        logits[distance], powers[distance] = INT32_MIN, 0
        if distance <= radius:
            logit = rescale(-distance, multiplier, shift)
            logits[distance], powers[distance] = logit, exp_of_negative(logit, 5)


@inline
def _top(x: Any, row: int, flip: int) -> Any:
    return np.int64(row_maximum(x, row * x.shape[1], x.shape[1], np.uint8(0), flip, x.dtype))


@inline
def _entry(table: Any, top: int, byte: Any, flip: int) -> Any:
    return table[np.uintp(top - (np.int64(byte) ^ flip))]


@inline
def _fixed_sum(line: Any, powers: Any, top: int, flip: int) -> int:
    """In Q12.19."""
    total = 0
    for i in range(line.size):
        total += (_entry(powers, top, line[i], flip) + 2**11) >> 12
    return total


@kernel
def fixed_bytes(
    share: Share,
    x: In2[np.uint8],
    flip: int,
    powers: In1[np.int32],
    output_flip: int,
    out: Out2[Level],
) -> None:
    x, out = x[share.first : share.end], out[share.first : share.end]
    width = 8 * out.itemsize
    most = min(2 << width + 19, INT32_MAX)  # from there on, all are 0, or the sum is undefined
    for row in range(x.shape[0]):
        line, results, top = x[row], out[row], _top(x, row, flip)
        total = min(_fixed_sum(line, powers, top, flip), most)
        zeros = leading_zeros(total)
        scale = one_over_one_plus((total << zeros) - 2**31)
        # Nothing is negative, so the product's rounding and the shift's become one addition.
        shift = 74 - width - zeros
        nudge = 2**30 + (1 << (shift - 1))
        for i in range(line.size):
            level = (_entry(powers, top, line[i], flip) * scale + nudge) >> shift
            results[i] = min(level, (1 << width) - 1) ^ output_flip


@kernel
def fixed_log_bytes(
    share: Share,
    x: In2[np.uint8],
    flip: int,
    logits: In1[np.int32],
    powers: In1[np.int32],
    out: Out2[np.uint8],
) -> None:
    x, out = x[share.first : share.end], out[share.first : share.end]
    for row in range(x.shape[0]):
        line, results, top = x[row], out[row], _top(x, row, flip)
        offset = log_of_one_or_more(min(_fixed_sum(line, powers, top, flip), INT32_MAX))
        for i in range(line.size):
            level = rounding_shift(_entry(logits, top, line[i], flip) - offset, 22) + 255
            results[i] = clamp(level, 0, 255) ^ flip


@inline
def _float_sum(line: Any, powers: Any, top: int, flip: int) -> Any:
    """One after another, since the order shows in the result."""
    total = np.float32(0)
    for i in range(line.size):
        total += _entry(powers, top, line[i], flip)
    return total


class Levels(NamedTuple):
    """An output, made unsigned. It is rounded by adding `half` and truncating."""

    scale: np.float32
    half: np.float32
    zero_point: int
    flip: int


@kernel
def float_bytes(
    share: Share, x: In2[np.uint8], flip: int, powers: In1[np.float32], to: Levels, out: Out2[Level]
) -> None:
    x, out = x[share.first : share.end], out[share.first : share.end]
    highest = (1 << 8 * out.itemsize) - 1
    for row in range(x.shape[0]):
        line, results, top = x[row], out[row], _top(x, row, flip)
        scale = np.float32(1) / (_float_sum(line, powers, top, flip) * to.scale)
        for i in range(line.size):
            real = np.minimum(
                _entry(powers, top, line[i], flip) * scale + to.half, np.float32(highest)
            )
            results[i] = np.minimum(np.int32(real) + to.zero_point, highest) ^ to.flip


@kernel
def integer_bytes(
    share: Share,
    x: In2[np.uint8],
    flip: int,
    powers: In1[np.int32],
    to: Levels,
    out: Out2[np.uint8],
) -> None:
    """The float32 reciprocal of the sum is applied in fixed point."""
    x, out = x[share.first : share.end], out[share.first : share.end]
    for row in range(x.shape[0]):
        line, results, top, total = x[row], out[row], _top(x, row, flip), 0
        for i in range(line.size):
            total += _entry(powers, top, line[i], flip)
        word = np.int64(np.float32(np.float32(1) / (np.float32(total) * to.scale)).view(np.int32))
        multiplier, shift = (word & 0x7FFFFF | 0x800000) << 7, (word >> 23) - 126
        for i in range(line.size):
            level = rescale(_entry(powers, top, line[i], flip), multiplier, shift)
            results[i] = clamp(level + to.zero_point, 0, 255) ^ to.flip


@kernel
def pairs_by_table(
    share: Share, x: In2[np.uint8], flip: int, results: In1[np.uint16], out: Out1[np.uint16]
) -> None:
    """Rows of two. `results` has both bytes for each difference, from -255 on."""
    x, out = x[share.first : share.end], out[share.first : share.end]
    for row in range(out.size):
        first, second = np.int64(x[row, 0]) ^ flip, np.int64(x[row, 1]) ^ flip
        out[row] = results[np.uintp(first - second + 255)]


@inline
def _multiply_add(factor: Any, level: int, addend: Any, is_fused: bool) -> Any:
    """A byte times a float32 is exact in float64."""
    product = np.float64(factor) * level
    return np.float32(product + addend) if is_fused else np.float32(product) + addend


@kernel
def float_log_bytes(
    share: Share, x: In2[np.uint8], flip: int, powers: In1[np.float32], scale: np.float32,
    is_fused: bool, out: Out2[np.uint8],
) -> None:  # fmt: skip
    x, out = x[share.first : share.end], out[share.first : share.end]
    steps = np.float32(16)  # of the output, in one unit
    for row in range(x.shape[0]):
        line, results, top = x[row], out[row], _top(x, row, flip)
        total = _float_sum(line, powers, top, flip)
        offset = _multiply_add(scale, top - flip, _log(total), is_fused) * steps
        for i in range(line.size):
            real = _multiply_add(
                scale * steps, (np.int64(line[i]) ^ flip) - flip, -offset, is_fused
            )
            level = np.int32(np.rint(min(real, np.float32(0)))) + 255 if real > -255 else 0
            results[i] = level ^ flip


@kernel
def words(
    share: Share,
    x: In2[np.int16],
    factor: tuple[int, int],
    powers: In1[np.int16],
    reciprocals: In1[np.int16],
    out: Out2[np.int16],
) -> None:
    """Both tables are in Q0.15, for all of int16 from its lowest value.

    `powers` spans the logits from -10 to 0, and `reciprocals` the numbers from 1 to 2.
    """
    x, out = x[share.first : share.end], out[share.first : share.end]
    for row in range(x.shape[0]):
        line, results, top, total = x[row], out[row], np.int64(-(2**15)), 0
        for i in range(line.size):
            top = max(top, line[i])
        for i in range(line.size):
            results[i] = powers[
                clamp(rescale(line[i] - top, factor[0], factor[1]) + 65535, 0, 65535)
            ]
            total += results[i]
        zeros = leading_zeros(min(total, INT32_MAX))
        scale = reciprocals[clamp((((total << zeros - 1) + 2**13) >> 14) - 2**16, 0, 65535)]
        for i in range(line.size):
            level = (np.int64(results[i]) * scale + (1 << 30 - zeros)) >> 31 - zeros
            results[i] = min(level, 2**15 - 1)
