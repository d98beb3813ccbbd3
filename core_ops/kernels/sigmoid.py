"""The logistic function and tanh on float32 lanes."""

import numpy as np

from core_ops.kernels.elementary import exp
from core_ops.kernels.jit import inline
from core_ops.kernels.vector import Vector, absolute, bitcast, fma, select


@inline
def logistic(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(-x))


@inline
def tanh(x: Vector) -> Vector:
    size, square = absolute(x), x * x
    p = fma(square, -0.006096714, 0.02099718)
    p = fma(p, square, -0.053850908)
    p = fma(p, square, 0.1333277)
    p = fma(p, square, -0.33333328)
    near_zero = fma(p * square, size, size)  # where the quotient would cancel
    result = select(size < 0.625, near_zero, 1.0 - 2.0 / (exp(size + size) + 1.0))
    sign = bitcast(x, np.uint32) & 0x80000000
    return bitcast(bitcast(result, np.uint32) | sign, np.float32)
