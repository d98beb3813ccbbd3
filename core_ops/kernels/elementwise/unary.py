"""Functions of one number."""

from typing import TypeVar

import numpy as np

from core_ops.kernels import vector
from core_ops.kernels.elementwise.maps import elementwise, on_halves
from core_ops.kernels.jit import inline
from core_ops.kernels.math import elementary
from core_ops.kernels.vector import Vector, bitcast, convert, fma, select
from core_ops.kernels.vector.targets import TARGET

Number = TypeVar("Number", np.float32, np.int32, np.int64)
Word = TypeVar("Word", np.float32, np.int32)


@inline
def _absolute(x: Vector) -> Vector:
    return vector.absolute(x)


@inline
def _clear_sign(bits: Vector) -> Vector:
    return bits & 0x7FFF


@inline
def _floor(x: Vector) -> Vector:
    return vector.floor(x)


@inline
def _floor_of_widened(x: Vector) -> Vector:
    # Restating the sign stops LLVM from folding this into a slow floor of float16.
    sign = bitcast(x, np.uint32) & 0x80000000
    return bitcast(bitcast(vector.floor(x), np.uint32) | sign, np.float32)


@inline
def _sqrt(x: Vector) -> Vector:
    return vector.sqrt(x)


@inline
def _rsqrt_by_division(x: Vector) -> Vector:
    return 1.0 / vector.sqrt(x)


@inline
def _rsqrt_by_iteration(x: Vector) -> Vector:
    """The very same quotient by Newton's method, which leaves the divider free for the roots."""
    root = vector.sqrt(x)
    if not elementary.are_ordinary(x):
        return 1.0 / root
    bits = bitcast(root, np.int32)
    y = bitcast(0x7EF311C7 - bits, np.float32)  # within 6%
    error = fma(-root, y, 1.0)
    y = fma(y, fma(error, error, error), y)
    for _ in range(2):
        y = fma(y, fma(-root, y, 1.0), y)
    # That rounds correctly, but for a mantissa of all ones, where it stays one value short.
    return bitcast(bitcast(y, np.int32) + convert(~bits << 9 == 0, np.int32), np.float32)


_rsqrt = _rsqrt_by_iteration if TARGET.iterates_reciprocals else _rsqrt_by_division


@inline
def _negate(x: Vector) -> Vector:
    return -x


@inline
def _sign(x: Vector) -> Vector:
    return select(x > 0, 1, select(x < 0, -1, x + 0))  # adding 0 turns -0 into +0


@inline
def _square(x: Vector) -> Vector:
    return x * x


@inline
def _ceil(x: Vector) -> Vector:
    return vector.ceil(x)


@inline
def _round(x: Vector) -> Vector:
    return select(x < 0.0, vector.rint(x) + 0.0, vector.rint(x))


abs_f32, abs_f16 = elementwise(_absolute, np.float32), elementwise(_clear_sign, np.uint16)
abs_i32 = elementwise(_absolute, np.int32)
floor_f32, floor_f16 = elementwise(_floor, np.float32), on_halves(_floor_of_widened)
sqrt_f32, sqrt_f16 = elementwise(_sqrt, np.float32), on_halves(_sqrt)
rsqrt_f32, rsqrt_f16 = elementwise(_rsqrt, np.float32), on_halves(_rsqrt)
exp_f32, exp_f16 = elementwise(elementary.exp, np.float32), on_halves(elementary.exp)
log_f32, log_f16 = (
    elementwise(elementary.log, np.float32),
    elementwise(elementary.log_of_halves, np.uint16),
)
sin_f32, sin_f16 = elementwise(elementary.sin, np.float32), on_halves(elementary.sin)
negate, sign = elementwise(_negate, Number), elementwise(_sign, Word)
square, cos = elementwise(_square, np.float32), elementwise(elementary.cos, np.float32)
ceil, round_to_even = elementwise(_ceil, np.float32), elementwise(_round, np.float32)
