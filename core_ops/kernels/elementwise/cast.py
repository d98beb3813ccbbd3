"""Conversions between element types. A kernel is `(x, (low, high), out)` on flat arrays.

`low` and `high` bound the integer side, so that one kernel serves both policies, and targets of
either sign: those are written as unsigned bits.
"""

from typing import Any

import numpy as np

from core_ops.kernels.elementwise.adjustable import adjustable
from core_ops.kernels.elementwise.maps import Lanewise, elementwise, unchanged
from core_ops.kernels.jit import Kernel, inline
from core_ops.kernels.vector import (
    Vector,
    absolute,
    bitcast,
    convert,
    float_to_half,
    half_to_float,
    maximum,
    minimum,
    select,
)

UNSIGNED = np.uint8, np.uint16, np.uint32, np.uint64
INTEGERS = *UNSIGNED, np.int8, np.int16, np.int32, np.int64


def _bounded(function: Any, source: Any, bound: Any, target: Any) -> Kernel:
    return adjustable(function, source, target, tuple[bound, bound])


@inline
def _from_bfloat(bits: Vector) -> Vector:
    return bitcast(convert(bits, np.uint32) << 16, np.float32)


@inline
def _to_bfloat(x: Vector) -> Vector:
    bits = bitcast(x, np.uint32)
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    return convert(select(x != x, bits | 0x400000, rounded) >> 16, np.uint16)


# By name: how kernels store it, and its way to and from float32.
FLOATS = {
    "float32": (np.float32, unchanged, unchanged),
    "float16": (np.uint16, half_to_float, float_to_half),
    "bfloat16": (np.uint16, _from_bfloat, _to_bfloat),
}


def _between_integers(source: Any, target: Any) -> Kernel:
    @inline
    def clamped(x: Vector, bounds: tuple[int, int]) -> Vector:
        low, high = bounds
        return convert(minimum(maximum(x, low), high), target)

    return _bounded(clamped, source, source, target)


def _to_boolean(source: Any) -> Kernel:
    @inline
    def is_nonzero(bits: Vector, bounds: tuple[int, int]) -> Vector:
        _, mask = bounds
        return convert((bits & mask) != 0, np.uint8)

    return _bounded(is_nonzero, source, source, np.uint8)


def _between_floats(source: str, target: str) -> Kernel:
    (stored, widen, _), (written, _, narrow) = FLOATS[source], FLOATS[target]

    @inline
    def through_float32(x: Vector) -> Vector:
        return narrow(widen(x))

    return elementwise(through_float32, stored, written)


def _to_short_integer(stored: Any, widen: Lanewise, target: Any) -> Kernel:
    @inline
    def truncated(bits: Vector, bounds: tuple[float, float]) -> Vector:
        x, (low, high) = widen(bits), bounds
        bounded = minimum(maximum(select(x == x, x, 0.0), low), high)
        return convert(convert(bounded, np.int32), target)

    return _bounded(truncated, stored, np.float32, target)


def _to_long_integer(stored: Any, widen: Lanewise, target: Any) -> Kernel:
    """The highest integer is no float32, so `high` is the first float beyond it."""
    highest = target(np.iinfo(target).max)

    @inline
    def truncated(bits: Vector, bounds: tuple[float, float]) -> Vector:
        x, (low, high) = widen(bits), bounds
        return select(x >= high, highest, convert(select(x < high, maximum(x, low), 0.0), target))

    return _bounded(truncated, stored, np.float32, target)


@inline
def _nearest_float32(x: Vector) -> Vector:
    # Going on to float16 rounds only once: what float32 rounds, float16 overflows on.
    return convert(x, np.float32)


@inline
def _nearest_bfloat(x: Vector) -> Vector:
    """As a float32. Bits that float64 would drop are first folded into one sticky bit."""
    is_long = absolute(convert(x, np.float64)) >= 2.0**53
    exact = convert(select(is_long, (x | ((x & 0x7FF) + 0x7FF)) >> 11 << 11, x), np.float64)
    bits = bitcast(exact, np.uint64)
    rounded = (bits + (2**44 - 1) + ((bits >> 45) & 1)) >> 45 << 45
    return convert(bitcast(rounded, np.float64), np.float32)


def _to_float(source: Any, target: str) -> Kernel:
    written, _, narrow = FLOATS[target]
    rounds_twice = target == "bfloat16" and np.dtype(source).itemsize > 2
    nearest = _nearest_bfloat if rounds_twice else _nearest_float32

    @inline
    def rounded(x: Vector, bounds: tuple[int, int]) -> Vector:
        return narrow(nearest(minimum(x, bounds[1])))

    return _bounded(rounded, source, source, written)


between_integers = {(s, t): _between_integers(s, t) for s in INTEGERS for t in UNSIGNED}
to_boolean = {source: _to_boolean(source) for source in UNSIGNED}
between_floats = {(s, t): _between_floats(s, t) for s in FLOATS for t in FLOATS if s != t}
to_float = {(source, name): _to_float(source, name) for source in INTEGERS for name in FLOATS}
to_short_integer = {
    (name, target): _to_short_integer(stored, widen, target)
    for name, (stored, widen, _) in FLOATS.items()
    for target in (np.uint8, np.uint16)
}
to_long_integer = {
    (name, target): _to_long_integer(stored, widen, target)
    for name, (stored, widen, _) in FLOATS.items()
    for target in (np.int32, np.uint32, np.int64, np.uint64)
}


@inline
def _replace_nan(x: Vector, replacement: float) -> Vector:
    return select(x == x, x, replacement)


replace_nan = adjustable(_replace_nan, np.float32, np.float32, float)
