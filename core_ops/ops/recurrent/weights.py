"""The float layers' weights, as their kernels take them."""

from collections.abc import Callable, Generator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.steps import bits, copying
from core_ops.kernels.jit import Launch
from core_ops.kernels.movement import transpose
from core_ops.kernels.recurrent import products
from core_ops.kernels.vector import LANES
from core_ops.model import Array, Operand
from core_ops.model.limits import round_up
from core_ops.ops.recurrent.base import Arrays

Packing = Generator[Launch, None, Array]


def padded(size: int) -> int:
    """Up to whole vectors."""
    return round_up(size, LANES)


def stacked_width(gates: int, units: int) -> int:
    return max(gates * padded(units), products.FEWEST_COLUMNS * LANES)


def _pack(*arguments: Any) -> None:
    *matrices, across, out = arguments
    columns, depth, _ = out.shape
    stacked, units = np.zeros((columns * LANES, depth), np.float32), len(matrices[0])
    for gate, first in enumerate(range(0, len(matrices), across)):
        rows = stacked[gate * padded(units) :][:units]
        np.concatenate(matrices[first : first + across], 1, rows)
    transpose.swap_inner_axes(bits(stacked).reshape(columns, LANES, depth), bits(out))


def side_by_side(xs: Sequence[Array]) -> Packing:
    if len(xs) == 1:
        return xs[0]
    edges = list(accumulate((x.shape[1] for x in xs), initial=0))
    joined = scratch((len(xs[0]), edges[-1]), np.float32)
    for x, (start, stop) in zip(xs, pairwise(edges), strict=True):
        yield copying(x, joined[:, start:stop])
    return joined


class Matrices:
    """Several matrices as one. Each row of `names` is a gate's, and they lie side by side."""

    def __init__(self, operand: Callable[[str], Operand], names: Sequence[Sequence[str]]) -> None:
        self._names = [name for gate in names for name in gate]
        shapes = [operand(name).shape for name in names[0]]
        self.width = stacked_width(len(names), shapes[0][0])
        shape = self.width // LANES, sum(depth for _, depth in shapes), LANES
        self._packed = PackedArray(_pack, shape, np.float32, len(shapes))

    def packed(self, arrays: Arrays) -> Packing:
        return self._packed(*(arrays[name] for name in self._names))

    def times(self, arrays: Arrays, x: Array) -> Packing:
        """A row of products for each row of `x`, `width` wide. Each gate's are padded."""
        weights = yield from self.packed(arrays)
        sums = scratch((len(x), self.width), np.float32)
        yield products.product.on(x, weights, sums)
        return sums


def _pad(*arguments: Any) -> None:
    *vectors, out = arguments
    out.fill(0)
    for vector, row in zip(vectors, out, strict=True):
        if vector is not None:
            row[: vector.size] = vector


class Vectors:
    """Vectors as the rows of one matrix, padded with zeros. An omitted one is all zeros."""

    def __init__(self, names: Sequence[str], width: int) -> None:
        self._names = names
        shape = len(names), padded(width)
        self._rows = PackedArray(_pad, shape, np.float32)

    def rows(self, arrays: Arrays) -> Packing:
        return self._rows(*map(arrays.get, self._names))
