"""The error function, a clamp, and the logarithm and exponential that stay accurate near 0."""

import math

import numpy as np

from core_ops.kernels.elementwise.adjustable import adjustable
from core_ops.kernels.elementwise.maps import elementwise
from core_ops.kernels.jit import inline
from core_ops.kernels.math.elementary import exp, log
from core_ops.kernels.math.precise import polynomial
from core_ops.kernels.vector import Vector, absolute, maximum, minimum, select

# erf(x) / x up to 4 as a minimax quotient in x**2, highest power first.
_ERF_ABOVE = 1.9867707e-06, 0.00028456433, 0.0038833243, 0.053101685, 0.19354478, 1.1283791
_ERF_BELOW = 3.741997e-05, 0.0011855642, 0.015207213, 0.11534986, 0.5048571, 1.0
_ERF_IS_ONE = 3.8325069  # from here on, erf(x) rounds to 1
_EXPM1 = tuple(1 / math.factorial(n) for n in range(11, 0, -1))  # Taylor series of expm1(x) / x


@inline
def _erf(x: Vector) -> Vector:
    square = x * x
    near = x * (polynomial(square, _ERF_ABOVE) / polynomial(square, _ERF_BELOW))
    return minimum(1.0, maximum(-1.0, select(absolute(x) < _ERF_IS_ONE, near, x)))


@inline
def _log1p(x: Vector) -> Vector:
    total = 1.0 + x
    rough = log(total)
    corrected = rough + (x - (total - 1.0)) / total  # by what the sum lost
    return select(total == 1.0, x, select(absolute(rough) < math.inf, corrected, rough))


@inline
def _expm1(x: Vector) -> Vector:
    return select(absolute(x) < 1.0, x * polynomial(x, _EXPM1), exp(x) - 1.0)


@inline
def _clamp(x: Vector, settings: tuple[float, float, float, float]) -> Vector:
    low, high, slope, offset = settings
    return minimum(high, maximum(low, x * slope + offset))  # in this order, NaN passes through


clamp = adjustable(_clamp, np.float32, np.float32, tuple[float, float, float, float])
erf, log1p, expm1 = (elementwise(function, np.float32) for function in (_erf, _log1p, _expm1))
