"""From 32-bit sums to the steps that results lie above their zero point, not yet clamped.

Each column has TABLE_ROWS vectors of int32 in a table, which hold, by method:

- Fixed point: the multipliers of the even lanes and of the odd ones; for each of those, as int64,
  what both roundings add to a product; how far the product's upper word is then shifted; and
  flags. Their top bit is set where ties go away from zero. Where a multiplier is 1/2 or more, their
  low bits are 1 more than its left shift, and the sum is doubled to put the result in that word.
- FLOAT32 and FLOAT64: the multipliers' bits.
- STAGED: the multipliers; the left shifts before their product, and after it. Negative ones round.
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
    store,
)
from core_ops.kernels.vector.dot import high_words, wide_products
from core_ops.kernels.vector.tile import Tile, for_each_vector, keep_rolled, load_tile, store_tile

TABLE_ROWS = 6
SPILL = 16 * LANES  # elements of the largest tile

# Fixed point comes in three kinds, each able to do more than the one before, and slower.
UPWARD, AWAY, LARGE, FLOAT32, FLOAT64, STAGED = range(6)

_TWO = 2 * LANES
_SATURATING = 1024  # any sum beyond it, times 1/2 or more, is beyond 8 bits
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
    flags = bitcast(_row(table, column, 5), np.int64)
    even = select(even < 0, even - (flags & 2**31), even)
    odd = select(odd < 0, odd - ((flags >> 32) & 2**31), odd)
    return _shifted(even, odd, table, column)


@inline
def _raised(sums: Vector, table: Any, column: int) -> Vector:
    left = (_row(table, column, 5) & 63) - 1
    shifted = minimum(maximum(sums << maximum(left, 0), -_SATURATING), _SATURATING)
    return select(left < 0, sums, shifted + shifted)


@inline
def _float32(sums: Vector, table: Any, column: int) -> Vector:
    real = convert(sums, np.float32) * bitcast(_row(table, column, 0), np.float32)
    return bitcast(minimum(maximum(real, -256.0), 256.0) + _ROUNDER, np.int32) - _ROUNDER_BITS


@inline
def _float64(sums: Vector, table: Any, column: int) -> Vector:
    multiplier = bitcast(load(table, column * TABLE_ROWS * LANES, _TWO), np.float64)
    real = minimum(maximum(convert(sums, np.float64) * multiplier, -256.0), 256.0)
    return convert(select(real < 0, real - _BELOW_HALF, real + _BELOW_HALF), np.int32)


@inline
def _shifted_by(x: Vector, left: Vector) -> Vector:
    by = convert(left, np.int64)
    return (((x << (maximum(by, 0) + 1)) >> maximum(-by, 0)) + 1) >> 1


@inline
def _staged(sums: Vector, table: Any, column: int) -> Vector:
    x = _shifted_by(convert(sums, np.int64), _row(table, column, 1))
    x = minimum(maximum(x, -(2**31)), 2**31) * convert(_row(table, column, 0), np.int64)
    x = _shifted_by((x + 2**30) >> 31, _row(table, column, 2))
    return convert(minimum(maximum(x, -256), 256), np.int32)


_upward_tile, _away_tile, _raised_tile = map(for_each_vector, (_upward, _away, _raised))


@inline
def requantize(tile: Tile, method: int, table: Any, first: int, spill: Any) -> Tile:
    """For the columns from `first` on. Rarer methods loop over `spill`, to compile sooner."""
    if method == UPWARD:
        return _upward_tile(tile, table, first)
    if method == LARGE:
        tile = _raised_tile(tile, table, first)
    if method <= LARGE:
        return _away_tile(tile, table, first)
    length = len(tile) * LANES
    store_tile(spill, 0, LANES, length, tile)
    for own in range(len(tile[0])):
        for at in range(own * length, (own + 1) * length, LANES):
            keep_rolled()
            sums = load(spill, at, LANES)
            if method == FLOAT32:
                store(spill, at, _float32(sums, table, first + own))
            elif method == FLOAT64:
                store(spill, at, _float64(sums, table, first + own))
            else:
                store(spill, at, _staged(sums, table, first + own))
    return load_tile(spill, 0, LANES, length, tile)
