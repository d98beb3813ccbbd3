"""Functions of one float, on float32 and float16."""

import numpy as np

from core_ops.kernels import elementary, vector
from core_ops.kernels.jit import inline
from core_ops.kernels.maps import elementwise, on_halves
from core_ops.kernels.vector import Vector, bitcast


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
def _rsqrt(x: Vector) -> Vector:
    return 1.0 / vector.sqrt(x)


abs_f32, abs_f16 = elementwise(_absolute, np.float32), elementwise(_clear_sign, np.uint16)
abs_i32 = elementwise(_absolute, np.int32)
floor_f32, floor_f16 = elementwise(_floor, np.float32), on_halves(_floor_of_widened)
sqrt_f32, sqrt_f16 = elementwise(_sqrt, np.float32), on_halves(_sqrt)
rsqrt_f32, rsqrt_f16 = elementwise(_rsqrt, np.float32), on_halves(_rsqrt)
exp_f32, exp_f16 = elementwise(elementary.exp, np.float32), on_halves(elementary.exp)
log_f32, log_f16 = elementwise(elementary.log, np.float32), on_halves(elementary.log)
sin_f32, sin_f16 = elementwise(elementary.sin, np.float32), on_halves(elementary.sin)
