"""Functions of two floats."""

import numpy as np

from core_ops.kernels.elementwise.maps import WIDTH
from core_ops.kernels.elementwise.pairs import NoSettings, Pairwise, pairwise
from core_ops.kernels.jit import Kernel, inline
from core_ops.kernels.vector import (
    Vector,
    convert,
    floor,
    lane,
    maximum,
    minimum,
    select,
    with_lane,
)


def _activated(function: Pairwise) -> Kernel:
    """A kernel whose settings are the lowest and the highest result. NaN passes."""

    @inline
    def clamped(a: Vector, b: Vector, bounds: tuple[float, float]) -> Vector:
        return minimum(bounds[1], maximum(bounds[0], function(a, b, ())))

    return pairwise(clamped, np.float32, settings_type=tuple[float, float])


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
def _extreme(a: Vector, b: Vector, settings: tuple[bool, bool]) -> Vector:
    is_maximum, prefers_a = settings  # for a tie or a NaN
    other, preferred = (b, a) if prefers_a else (a, b)
    return maximum(other, preferred) if is_maximum else minimum(other, preferred)


@inline
def _prelu(x: Vector, alpha: Vector, _: NoSettings) -> Vector:
    return select(x >= 0.0, x, x * alpha)


@inline
def _squared_difference(a: Vector, b: Vector, _: NoSettings) -> Vector:
    return (a - b) * (a - b)


@inline
def _floor_divide(a: Vector, b: Vector, _: NoSettings) -> Vector:
    return convert(floor(convert(a, np.float64) / convert(b, np.float64)), np.float32)


@inline
def _floor_modulo(a: Vector, b: Vector, _: NoSettings) -> Vector:
    rest = a
    for index in range(WIDTH):
        rest = with_lane(rest, index, np.fmod(lane(a, index), lane(b, index)))
    return select((rest != 0.0) & ((rest < 0.0) ^ (b < 0.0)), rest + b, rest)


add, subtract, multiply, divide = map(_activated, (_add, _subtract, _multiply, _divide))
extreme = pairwise(_extreme, np.float32, settings_type=tuple[bool, bool])
prelu = pairwise(_prelu, np.float32)
squared_difference = pairwise(_squared_difference, np.float32)
floor_divide = pairwise(_floor_divide, np.float32)
floor_modulo = pairwise(_floor_modulo, np.float32)
