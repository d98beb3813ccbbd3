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
def _tiles(zeros: Tile, starts: Any, x: Any, first: int, last: int, weights: Any, out: Any) -> None:
    """Rows `first` to `last` of the product. `starts` are those of a tile's rows in `x`."""
    columns, depth, _ = weights.shape
    for unclamped in range(0, columns, len(zeros[0])):
        column = min(unclamped, columns - len(zeros[0]))  # the last tile overlaps the one before
        for row in range(first, last, len(zeros)):
            tile, base = zeros, row * x.shape[1]
            for step in range(depth):
                at = (column * depth + step) * LANES
                tile = add_shared_products(tile, x, starts, base + step, weights, at, depth * LANES)
            store_tile(out, row * out.shape[1] + column * LANES, out.shape[1], LANES, tile)


@inline
def multiply(x: Any, weights: Any, out: Any) -> None:
    """out = x @ weights. The rows of `x` may be longer than the weights are deep."""
    rows, pitch = x.shape
    z, fours, twos = splat(np.float32(0), LANES), rows - rows % 4, rows - rows % 2
    if fours:
        three = z, z, z
        starts = 0 * pitch, pitch, 2 * pitch, 3 * pitch
        _tiles((three, three, three, three), starts, x, 0, fours, weights, out)
    if twos > fours:
        _tiles(((z, z, z, z), (z, z, z, z)), (0 * pitch, pitch), x, fours, twos, weights, out)
    if rows > twos:
        _tiles(((z, z, z, z, z, z, z, z),), (0 * pitch,), x, twos, rows, weights, out)


@kernel
def product(x: In2[np.float32], weights: In3[np.float32], out: Out2[np.float32]) -> None:
    multiply(x, weights, out)
