"""From 32-bit sums to 8-bit results.

One multiply-add in float32 settles nearly every result, however it is to be rounded. It estimates
the level above the lowest result, with 16 bits of fraction, and is raised so as never to be too
low. So only a fraction below `doubt` may hide a lower level, and then the tile is done exactly.

Each column has TABLE_ROWS vectors of 32 bits in a table. The last two are the estimate's factor and
its offset. The others hold, by method:

- Fixed point: the multipliers of the even lanes and of the odd ones; for each of those, as int64,
  what both roundings add to a product; how far the product's upper word is then shifted; and
  flags. Their top bit is set where ties go away from zero. Where a multiplier is 1/2 or more, their
  low bits are 1 more than its left shift, and the sum is doubled to put the result in that word.
- FLOAT32 and FLOAT64: the multipliers' bits.
- STAGED: the multipliers; the left shifts before their product, and after it. Negative ones round.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import (
    LANES,
    Vector,
    any_lane,
    bitcast,
    convert,
    load,
    maximum,
    minimum,
    select,
    store,
)
from core_ops.kernels.vector.byte_tile import estimated_bytes, tile_bytes
from core_ops.kernels.vector.dot import high_words, wide_products
from core_ops.kernels.vector.tile import Tile, for_each_vector, keep_rolled, load_tile, store_tile

TABLE_ROWS, FACTOR = 8, 6
SPILL = 16 * LANES  # elements of the largest tile

# Fixed point comes in two kinds. The second also takes multipliers of 1/2 or more.
SMALL, LARGE, FLOAT32, FLOAT64, STAGED = range(5)

_TWO = 2 * LANES
_SATURATING = 1024  # any sum beyond it, times 1/2 or more, is beyond 8 bits
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
_ROUNDER_BITS = int(np.float32(_ROUNDER).view(np.int32))
_BELOW_HALF = float(np.nextafter(0.5, 0))


class Requantization(NamedTuple):
    method: int
    doubt: int  # in 65536ths; 0 if the results cannot be estimated
    lift: int  # from the lowest result to the zero point
    span: int  # from the lowest result to the highest
    low: int  # the lowest result


@inline
def _row(table: Any, column: int, row: int) -> Vector:
    return load(table, (column * TABLE_ROWS + row) * LANES, LANES)


@inline
def _fixed_point(sums: Vector, table: Any, column: int) -> Vector:
    even, odd = wide_products(sums, _row(table, column, 0), _row(table, column, 1))
    flags = bitcast(_row(table, column, 5), np.int64)
    even = select(even < 0, even - (flags & 2**31), even)
    odd = select(odd < 0, odd - ((flags >> 32) & 2**31), odd)
    even += bitcast(_row(table, column, 2), np.int64)
    odd += bitcast(_row(table, column, 3), np.int64)
    return high_words(even, odd) >> _row(table, column, 4)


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


_fixed_point_tile, _raised_tile = map(for_each_vector, (_fixed_point, _raised))


@inline
def _exact_steps(tile: Tile, method: int, table: Any, first: int, spill: Any) -> Tile:
    """Above the zero point, not yet clamped. Rarer methods loop over `spill`, to compile sooner."""
    if method == LARGE:
        tile = _raised_tile(tile, table, first)
    if method <= LARGE:
        return _fixed_point_tile(tile, table, first)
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


def requantizing(store_bytes: Callable[..., None]) -> Callable[..., None]:
    """`store_bytes(out, place, results, tile)` stores a tile's `tile_bytes`."""

    @inline
    def requantize(
        tile: Tile, how: Requantization, table: Any, first: int, spill: Any, out: Any, place: Any
    ) -> None:
        """For the columns from `first` on."""
        if how.doubt:
            at, gap = (first * TABLE_ROWS + FACTOR) * LANES, TABLE_ROWS * LANES
            results, least = estimated_bytes(tile, table, at, gap, (how.span, how.low))
            store(spill, 0, least)  # or LLVM works it out last, and spills every estimate till then
            store_bytes(out, place, results, tile)
            if not any_lane(least & 0xFFFF < how.doubt):
                return
        steps = _exact_steps(tile, how.method, table, first, spill)
        store_bytes(out, place, tile_bytes(steps, (how.lift, how.span, how.low)), tile)

    return requantize
