"""Functions of two floats or integers."""

from typing import NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.jit import Kernel, inline
from core_ops.kernels.maps import WIDTH
from core_ops.kernels.pairs import NoSettings, Pairwise, pairwise
from core_ops.kernels.vector import (
    Vector,
    convert,
    lane,
    maximum,
    minimum,
    select,
    with_lane,
)

Number = TypeVar("Number", np.float32, np.int32, np.int64)
Integer = TypeVar("Integer", np.int32, np.int64)


def _activated(function: Pairwise, element: object) -> Kernel:
    """A kernel whose settings are the lowest and the highest result. NaN passes."""

    @inline
    def clamped(a: Vector, b: Vector, bounds: tuple[float, float]) -> Vector:
        return minimum(bounds[1], maximum(bounds[0], function(a, b, ())))

    return pairwise(clamped, element, settings_type=tuple[element, element])  # type: ignore[valid-type]


@inline
def _add(a: Vector, b: Vector, _: NoSettings) -> Vector:
    return a + b


@inline
def _subtract(a: Vector, b: Vector, _: NoSettings) -> Vector:
    return a - b


@inline
def _multiply(a: Vector, b: Vector, _: NoSettings) -> Vector:
    return a * b


@inline
def _divide(a: Vector, b: Vector, _: NoSettings) -> Vector:
    return a / b


@inline
def _floor_quotient(a: Vector, b: Vector, _: NoSettings) -> Vector:
    """Dividing by 0 gives 0, and the lowest integer divided by -1 stays as it is."""
    quotient, divisor = a, select((b == 0) | (b == -1), 1, b)
    for index in range(WIDTH):
        quotient = with_lane(quotient, index, lane(a, index) // lane(divisor, index))
    return select(b == 0, 0, select(b == -1, -a, quotient))


@inline
def _truncated_quotient(a: Vector, b: Vector, _: NoSettings) -> Vector:
    floored = _floor_quotient(a, b, ())
    return select((floored < 0) & (floored * b != a), floored + 1, floored)


add, subtract = _activated(_add, Number), _activated(_subtract, Number)
multiply, divide = _activated(_multiply, Number), _activated(_divide, np.float32)
floor_quotient = _activated(_floor_quotient, Integer)
truncated_quotient = _activated(_truncated_quotient, Integer)


class Relation(NamedTuple):
    """Which outcomes of comparing a with b count, and whether the answer is then inverted."""

    less: bool
    equal: bool
    inverted: bool


@inline
def _compare(a: Vector, b: Vector, relation: Relation) -> Vector:
    holds = ((a < b) & relation.less) | ((a == b) & relation.equal)
    return convert(holds ^ relation.inverted, np.uint8)


compare = pairwise(_compare, Number, np.uint8, Relation)
