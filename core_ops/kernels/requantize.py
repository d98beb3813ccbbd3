"""From 32-bit sums to the steps that results lie above their zero point, not yet clamped.

Each column has TABLE_ROWS vectors of int32 in a table, which hold, by method:

- UPWARD and AWAY: the multipliers of the even lanes and of the odd ones; for each of those, as
  int64, what both roundings add to a product; how far the product's upper word is then shifted.
- FIXED_POINT: the multipliers, their shifts, and -1 where ties go away from zero.
- FLOAT32 and FLOAT64: the multipliers' bits.
"""

from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import (
    LANES,
    Vector,
    bitcast,
    convert,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
)
from core_ops.kernels.vector.dot import high_words, wide_products
from core_ops.kernels.vector.tile import Tile, for_each_vector, keep_rolled, load_tile, store_tile

TABLE_ROWS = 5
SPILL = 16 * LANES  # elements of the largest tile

# The first two are FIXED_POINT where every multiplier is below 1/2 and all ties go the same way.
UPWARD, AWAY, FIXED_POINT, FLOAT32, FLOAT64 = range(5)

_TWO = 2 * LANES
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
_ROUNDER_BITS = int(np.float32(_ROUNDER).view(np.int32))
_BELOW_HALF = float(np.nextafter(0.5, 0))


class Requantization(NamedTuple):
    method: int
    lift: int  # from the lowest result to the zero point
    span: int  # from the lowest result to the highest
    low: int  # the lowest result


@inline
def _row(table: Any, column: int, row: int) -> Vector:
    return load(table, (column * TABLE_ROWS + row) * LANES, LANES)


@inline
def _shifted(even: Vector, odd: Vector, table: Any, column: int) -> Vector:
    even += bitcast(_row(table, column, 2), np.int64)
    odd += bitcast(_row(table, column, 3), np.int64)
    return high_words(even, odd) >> _row(table, column, 4)


@inline
def _upward(sums: Vector, table: Any, column: int) -> Vector:
    even, odd = wide_products(sums, _row(table, column, 0), _row(table, column, 1))
    return _shifted(even, odd, table, column)


@inline
def _away(sums: Vector, table: Any, column: int) -> Vector:
    even, odd = wide_products(sums, _row(table, column, 0), _row(table, column, 1))
    even, odd = select(even < 0, even - 2**31, even), select(odd < 0, odd - 2**31, odd)
    return _shifted(even, odd, table, column)


@inline
def _fixed_point(sums: Vector, table: Any, column: int) -> Vector:
    multiplier, shift, away = _row(table, column, 0), _row(table, column, 1), _row(table, column, 2)
    right = maximum(-shift, 0)
    mask = ~(splat(np.int32(-1), LANES) << right)
    odd_multiplier = bitcast(bitcast(multiplier, np.int64) >> 32, np.int32)
    even, odd = wide_products(sums << maximum(shift, 0), multiplier, odd_multiplier)
    product = high_words(even + even + 2**31, odd + odd + 2**31)
    whole = product >> right
    return select((product & mask) + ((product >> 31) & away) > mask >> 1, whole + 1, whole)


@inline
def _float32(sums: Vector, table: Any, column: int) -> Vector:
    real = convert(sums, np.float32) * bitcast(_row(table, column, 0), np.float32)
    return bitcast(minimum(maximum(real, -256.0), 256.0) + _ROUNDER, np.int32) - _ROUNDER_BITS


@inline
def _float64(sums: Vector, table: Any, column: int) -> Vector:
    multiplier = bitcast(load(table, column * TABLE_ROWS * LANES, _TWO), np.float64)
    real = minimum(maximum(convert(sums, np.float64) * multiplier, -256.0), 256.0)
    return convert(select(real < 0, real - _BELOW_HALF, real + _BELOW_HALF), np.int32)


_upward_tile, _away_tile = for_each_vector(_upward), for_each_vector(_away)


@inline
def requantize(tile: Tile, method: int, table: Any, first: int, spill: Any) -> Tile:
    """For the columns from `first` on. Rarer methods loop over `spill`, which compiles sooner."""
    if method == UPWARD:
        return _upward_tile(tile, table, first)
    if method == AWAY:
        return _away_tile(tile, table, first)
    length = len(tile) * LANES
    store_tile(spill, 0, LANES, length, tile)
    for own in range(len(tile[0])):
        for at in range(own * length, (own + 1) * length, LANES):
            keep_rolled()
            sums = load(spill, at, LANES)
            if method == FLOAT32:
                store(spill, at, _float32(sums, table, first + own))
            elif method == FIXED_POINT:
                store(spill, at, _fixed_point(sums, table, first + own))
            else:
                store(spill, at, _float64(sums, table, first + own))
    return load_tile(spill, 0, LANES, length, tile)
