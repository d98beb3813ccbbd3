"""From a column of 32-bit sums to 8-bit results.

Each column has TABLE_ROWS vectors of int32 in a table. For fixed point they are the multipliers,
their shifts, and -1 where ties go away from zero. A float multiplier is stored as its bits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.bands import Target, has_room
from core_ops.kernels.jit import inline
from core_ops.kernels.vector import (
    LANES,
    Vector,
    bitcast,
    concatenate,
    convert,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
    store_upto,
    strided_lanes,
)
from core_ops.kernels.vector.dot import high_words, saturate_to_bytes, wide_products
from core_ops.kernels.vector.tile import keep_rolled

TABLE_ROWS = 3
PIXELS = 4  # at a time, whose bytes fill a register; sums are read up to a multiple of it

# RECTIFIED is FIXED_POINT where every multiplier is below 1/2 and negative results are clamped.
RECTIFIED, FIXED_POINT, FLOAT32, FLOAT64 = range(4)

_TWO, _THREE, _FOUR = 2 * LANES, 3 * LANES, 4 * LANES
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
_ROUNDER_BITS = int(np.float32(_ROUNDER).view(np.int32))
_BELOW_HALF = float(np.nextafter(0.5, 0))


class Requantization(NamedTuple):
    method: int
    low: int  # the lowest result
    span: int  # from there to the highest
    lift: int  # from there to the zero point


@inline
def _rectified_constants(table: Any, at: int, lift: int) -> Any:
    right = -load(table, at + LANES, LANES)
    # Both roundings are added to the product at once, which needs no sign where ties go up.
    even, odd = wide_products(right, splat(np.int32(1), LANES))
    quarter = (even & 0) + 2**30
    return (
        load(table, at, LANES),
        (quarter << even) + quarter,
        (quarter << odd) + quarter,
        right - 1,
    )


@inline
def _rectified(sums: Vector, constants: Any) -> Vector:
    multiplier, even_nudge, odd_nudge, shift = constants
    even, odd = wide_products(sums, multiplier)
    return high_words(even + even_nudge, odd + odd_nudge) >> shift


@inline
def _fixed_point_constants(table: Any, at: int, lift: int) -> Any:
    shift = load(table, at + LANES, LANES)
    right = maximum(-shift, 0)
    mask = ~(splat(np.int32(-1), LANES) << right)
    away = load(table, at + _TWO, LANES)
    return load(table, at, LANES), maximum(shift, 0), right, mask, away, lift


@inline
def _fixed_point(sums: Vector, constants: Any) -> Vector:
    multiplier, left, right, mask, away, lift = constants
    even, odd = wide_products(sums << left, multiplier)
    product = high_words(even + even + 2**31, odd + odd + 2**31)
    whole = minimum(product >> right, 255) + lift
    return select((product & mask) + ((product >> 31) & away) > mask >> 1, whole + 1, whole)


@inline
def _float32_constants(table: Any, at: int, lift: int) -> Any:
    return bitcast(load(table, at, LANES), np.float32), _ROUNDER_BITS - lift


@inline
def _float32(sums: Vector, constants: Any) -> Vector:
    multiplier, zero = constants
    real = minimum(maximum(convert(sums, np.float32) * multiplier, -256.0), 256.0)
    return bitcast(real + _ROUNDER, np.int32) - zero


@inline
def _float64_constants(table: Any, at: int, lift: int) -> Any:
    return bitcast(load(table, at, _TWO), np.float64), lift


@inline
def _float64(sums: Vector, constants: Any) -> Vector:
    multiplier, lift = constants
    real = minimum(maximum(convert(sums, np.float64) * multiplier, -256.0), 256.0)
    return convert(select(real < 0, real - _BELOW_HALF, real + _BELOW_HALF), np.int32) + lift


@inline
def _store_pixels(results: Vector, first: int, count: int, out: Any, target: Target) -> None:
    at, pitch = target.at + first * target.pitch, target.pitch
    if first + PIXELS <= count and has_room(target, first + PIXELS):
        store(out, at, strided_lanes(results, 0, 1, LANES))
        store(out, at + pitch, strided_lanes(results, LANES, 1, LANES))
        store(out, at + 2 * pitch, strided_lanes(results, _TWO, 1, LANES))
        store(out, at + 3 * pitch, strided_lanes(results, _THREE, 1, LANES))
        return
    for pixel in range(min(count - first, PIXELS)):
        keep_rolled()
        lanes = strided_lanes(results, 0, 1, LANES)
        store_upto(out, at + pixel * pitch, target.channels, lanes)
        results = concatenate(
            strided_lanes(results, LANES, 1, _TWO),
            concatenate(strided_lanes(results, _THREE, 1, LANES), lanes),
        )


def _column_by(prepare: Callable[..., Any], rescale: Callable[..., Any]) -> Callable[..., None]:
    """`rescale` gives the steps above the lowest result, not yet clamped."""

    @inline
    def column(
        sums: Any, first: int, count: int, excess: bool, bias: Vector, table: Any, at: int,
        how: Requantization, out: Any, target: Target,
    ) -> None:  # fmt: skip
        constants = prepare(table, at, how.lift)
        for pixel in range(0, count, PIXELS):
            keep_rolled()
            i = pixel * LANES
            totals = load(sums, first + i, _FOUR)
            if excess:
                totals -= load(sums, i, _FOUR)
            a = rescale(strided_lanes(totals, 0, 1, LANES) + bias, constants)
            b = rescale(strided_lanes(totals, LANES, 1, LANES) + bias, constants)
            c = rescale(strided_lanes(totals, _TWO, 1, LANES) + bias, constants)
            d = rescale(strided_lanes(totals, _THREE, 1, LANES) + bias, constants)
            results = minimum(saturate_to_bytes(a, b, c, d), how.span) + how.low
            _store_pixels(results, pixel, count, out, target)

    return column


_rectified_column = _column_by(_rectified_constants, _rectified)
_fixed_point_column = _column_by(_fixed_point_constants, _fixed_point)
_float32_column = _column_by(_float32_constants, _float32)
_float64_column = _column_by(_float64_constants, _float64)


@inline
def requantize(
    sums: Any, first: int, count: int, excess: bool, biases: Any, table: Any, column: int,
    how: Requantization, out: Any, target: Target,
) -> None:  # fmt: skip
    """Finishes `count` vectors of `sums`, from `first` on.

    With `excess`, the vectors at the start of `sums` are subtracted from them.
    """
    bias, at = load(biases, column * LANES, LANES), column * TABLE_ROWS * LANES
    if how.method == RECTIFIED:
        _rectified_column(sums, first, count, excess, bias, table, at, how, out, target)
    elif how.method == FIXED_POINT:
        _fixed_point_column(sums, first, count, excess, bias, table, at, how, out, target)
    elif how.method == FLOAT32:
        _float32_column(sums, first, count, excess, bias, table, at, how, out, target)
    else:
        _float64_column(sums, first, count, excess, bias, table, at, how, out, target)
