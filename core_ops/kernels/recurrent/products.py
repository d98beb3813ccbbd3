"""A matrix product that a kernel can call between time steps, fast even for a single row.

Weights are packed as `[column][step][lane]`, a column being LANES outputs.
"""

from typing import Any

import numpy as np

from core_ops.kernels.jit import In2, In3, Out2, inline, kernel
from core_ops.kernels.vector import LANES, splat
from core_ops.kernels.vector.tile import Tile, add_shared_products, store_tile

FEWEST_COLUMNS = 8  # those of the widest tile


@inline
def _tiles(zeros: Tile, starts: Any, rows: Any, x: Any, weights: Any, turn: int, out: Any) -> None:
    """A range of the product's rows. `starts` are those of a tile's rows in `x`."""
    (columns, depth, _), width = weights.shape, len(zeros[0])
    for done in range(0, columns, width):
        column = min(done, columns - width)  # the last tile overlaps the one before
        if turn % 2:
            column = columns - width - column
        for row in range(rows[0], rows[1], len(zeros)):
            tile, base = zeros, row * x.shape[1]
            for step in range(depth):
                at = column * depth + step
                tile = add_shared_products(tile, x, starts, base + step, weights, at, depth)
            store_tile(out, row * out.shape[1] + column * LANES, out.shape[1], LANES, tile)


@inline
def multiply(x: Any, weights: Any, turn: int, out: Any) -> None:
    """out = x @ weights. The rows of `x` may be longer than the weights are deep.

    Odd turns read the weights from the far end, which the turn before left in the cache.
    """
    rows, pitch = x.shape
    z, fours, twos = splat(np.float32(0), LANES), rows - rows % 4, rows - rows % 2
    if fours:
        three = z, z, z
        starts = 0, pitch, 2 * pitch, 3 * pitch
        _tiles((three, three, three, three), starts, (0, fours), x, weights, turn, out)
    if twos > fours:
        four = z, z, z, z
        _tiles((four, four), (0, pitch), (fours, twos), x, weights, turn, out)
    if rows > twos:
        _tiles(((z, z, z, z, z, z, z, z),), (0,), (twos, rows), x, weights, turn, out)


@kernel
def product(x: In2[np.float32], weights: In3[np.float32], out: Out2[np.float32]) -> None:
    multiply(x, weights, 0, out)
