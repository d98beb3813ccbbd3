"""Comparisons, logic and choices. A boolean is a byte, and true unless it is 0."""

from typing import NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.elementwise.maps import WIDTH, elementwise
from core_ops.kernels.elementwise.pairs import pairwise
from core_ops.kernels.jit import In1, Out1, inline, kernel
from core_ops.kernels.vector import (
    Vector,
    convert,
    load_upto,
    maximum,
    minimum,
    select,
    store_upto,
)

Number = TypeVar("Number", np.float32, np.int32, np.int64)
Bits = TypeVar("Bits", np.uint8, np.uint16, np.uint32, np.uint64)


class Relation(NamedTuple):
    """Which outcomes of comparing a with b count, and whether the answer is then inverted."""

    less: bool
    equal: bool
    inverted: bool


@inline
def _compare(a: Vector, b: Vector, relation: Relation) -> Vector:
    holds = ((a < b) & relation.less) | ((a == b) & relation.equal)
    return convert(holds ^ relation.inverted, np.uint8)


class Order(NamedTuple):
    """Bytes rank by their XOR with `flip`: 128 for int8, 255 to reverse. The winner is capped."""

    flip: int
    ceiling: int = 255


@inline
def _highest_byte(a: Vector, b: Vector, order: Order) -> Vector:
    return minimum(maximum(a ^ order.flip, b ^ order.flip) ^ order.flip, order.ceiling)


@inline
def _negate(x: Vector) -> Vector:
    return convert(x == 0, np.uint8)


compare = pairwise(_compare, Number, np.uint8, Relation)
highest_byte = pairwise(_highest_byte, np.uint8, settings_type=Order)
negate = elementwise(_negate, np.uint8)


@kernel
def choose(condition: In1[np.uint8], a: In1[Bits], b: In1[Bits], out: Out1[Bits]) -> None:
    for i in range(0, out.size, WIDTH):
        left = out.size - i
        holds = load_upto(condition, i, left, WIDTH) != 0
        chosen = select(holds, load_upto(a, i, left, WIDTH), load_upto(b, i, left, WIDTH))
        store_upto(out, i, left, chosen)


@kernel
def bucketize(x: In1[Number], boundaries: In1[np.float32], out: Out1[np.int32]) -> None:
    """The place of the first boundary above each element, by bisection."""
    for i in range(out.size):
        element, low, high = np.float32(x[i]), 0, boundaries.size
        while low < high:
            middle = (low + high) >> 1
            low, high = (low, middle) if element < boundaries[middle] else (middle + 1, high)
        out[i] = low
