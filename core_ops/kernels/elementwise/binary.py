"""Functions of two floats."""

import math

import numpy as np

from core_ops.kernels.elementwise.maps import WIDTH
from core_ops.kernels.elementwise.pairs import NoSettings, Pairwise, pairwise
from core_ops.kernels.jit import Kernel, inline
from core_ops.kernels.vector import (
    Vector,
    absolute,
    bitcast,
    convert,
    floor,
    lane,
    maximum,
    minimum,
    select,
    sqrt,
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
def _extreme(a: Vector, b: Vector, settings: tuple[bool, bool, bool]) -> Vector:
    is_maximum, prefers_a, passes_nan = settings  # the preference is for a tie or a NaN
    other, preferred = (b, a) if prefers_a else (a, b)
    result = maximum(other, preferred) if is_maximum else minimum(other, preferred)
    return select(other != other, other, result) if passes_nan else result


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


@inline
def _parts(bits: Vector) -> tuple[Vector, Vector]:
    real, imaginary = convert(bits, np.uint32), convert(bits >> 32, np.uint32)
    return bitcast(real, np.float32), bitcast(imaginary, np.float32)


@inline
def _multiply_complex(a: Vector, b: Vector, _: NoSettings) -> Vector:
    """Of the bits of complex64."""
    (p, q), (r, s) = _parts(a), _parts(b)
    real, imaginary = bitcast(p * r - q * s, np.uint32), bitcast(p * s + q * r, np.uint32)
    return convert(real, np.uint64) | (convert(imaginary, np.uint64) << 32)


@inline
def _is_negative(x: Vector) -> Vector:
    return bitcast(x, np.int32) < 0


@inline
def _arctangent(y: Vector, x: Vector, _: NoSettings) -> Vector:
    """In float64: folded into the first octant, halved twice, and then a Taylor series."""
    rise, run = convert(absolute(y), np.float64), convert(absolute(x), np.float64)
    t = select(rise > run, run / rise, rise / run)
    t = select(rise == run, select(rise == 0.0, rise, 1.0), t)
    for _halving in range(2):
        t = t / (1.0 + sqrt(1.0 + t * t))
    series = t * 0.0
    for power in range(15, 0, -2):
        series = 1 / power - t * t * series
    angle = select(rise > run, math.pi / 2 - 4.0 * t * series, 4.0 * t * series)
    size = convert(select(_is_negative(x), math.pi - angle, angle), np.float32)
    return select(_is_negative(y), -size, size)


multiply_complex = pairwise(_multiply_complex, np.uint64)
arctangent = pairwise(_arctangent, np.float32)
add, subtract, multiply, divide = map(_activated, (_add, _subtract, _multiply, _divide))
extreme = pairwise(_extreme, np.float32, settings_type=tuple[bool, bool, bool])
prelu = pairwise(_prelu, np.float32)
squared_difference = pairwise(_squared_difference, np.float32)
floor_divide = pairwise(_floor_divide, np.float32)
floor_modulo = pairwise(_floor_modulo, np.float32)
