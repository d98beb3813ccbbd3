"""Widening the part of narrow weights that is about to be used."""

from typing import NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, In3, Out1, Out2, kernel
from core_ops.kernels.vector import (
    LANES,
    bitcast,
    convert,
    load,
    load_upto,
    splat,
    store,
    store_upto,
)

_RUN = 2 * LANES


@kernel
def unpack_halves(packed: In1[np.uint8], out: Out1[np.int8]) -> None:
    """Signed 4-bit elements, the low half of a byte first."""
    for at in range(0, packed.size, _RUN):
        both = convert(load_upto(packed, at, packed.size - at, _RUN), np.uint16)
        halves = bitcast((both | both << 4) & 0x0F0F, np.int8)
        store_upto(out, 2 * at, out.size - 2 * at, (halves ^ 8) - 8)


@kernel
def dequantize_columns(
    weights: In1[np.int8], scales: In3[np.float32], zero_points: In3[np.int8], steps: int,
    block: int, out: Out1[np.float32],
) -> None:  # fmt: skip
    """The tables are `[column, block, lane]`, and a block is that many of a column's steps.

    `zero_points` is empty if all are 0.
    """
    columns, blocks, _ = scales.shape
    origin = splat(np.int32(0), LANES)
    for index in range(columns * blocks):
        column, own = divmod(index, blocks)
        scale = load(scales, index * LANES, LANES)
        if zero_points.size:
            origin = convert(load(zero_points, index * LANES, LANES), np.int32)
        first = column * steps + own * block
        for step in range(first, min(first + block, (column + 1) * steps)):
            levels = convert(load(weights, step * LANES, LANES), np.int32)
            store(out, step * LANES, convert(levels - origin, np.float32) * scale)


class Table(NamedTuple):
    rows: int
    length: int
    block: int  # elements of a row that share a scale
    bits: int
    flip: int  # what makes its elements signed when it is subtracted


@kernel
def dequantize_rows(
    lookups: In1[np.int32], x: In1[np.uint8], scales: In1[np.float32], zero_points: In1[np.int8],
    table: Table, out: Out2[np.float32],
) -> bool:  # fmt: skip
    """Returns whether a lookup is out of range. `zero_points` is empty if all are 0."""
    blocks, half = -(-table.length // table.block), 1 << (table.bits - 1)
    for i in range(lookups.size):
        if not 0 <= lookups[i] < table.rows:
            return True
        for block in range(blocks):
            own = (lookups[i] * blocks + block) % scales.size
            origin = np.float32(half + (zero_points[own] if zero_points.size else 0))
            run = out[i, block * table.block : (block + 1) * table.block]
            first, toggle = lookups[i] * table.length + block * table.block, half - table.flip
            if table.bits == 8:
                stored = x[first:]
                for j in range(run.size):
                    run[j] = (np.float32(stored[j] ^ toggle) - origin) * scales[own]
                continue
            for j in range(run.size):
                both = x[(first + j) >> 1] >> (first + j & 1) * 4
                run[j] = (np.float32(both & 15 ^ toggle) - origin) * scales[own]
    return False
