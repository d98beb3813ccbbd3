"""Activation functions of float32."""

import math
from typing import NamedTuple

import numpy as np

from core_ops.kernels.elementwise.adjustable import adjustable
from core_ops.kernels.elementwise.maps import elementwise
from core_ops.kernels.jit import inline
from core_ops.kernels.math import sigmoid
from core_ops.kernels.math.elementary import exp
from core_ops.kernels.vector import Vector, absolute, fma, maximum, minimum, select


class Bounds(NamedTuple):
    low: float
    high: float
    keeps_nan: bool  # otherwise NaN becomes `low`


@inline
def _clamp(x: Vector, bounds: Bounds) -> Vector:
    raised = maximum(bounds.low, x) if bounds.keeps_nan else maximum(x, bounds.low)
    return minimum(bounds.high, raised)


@inline
def _hard_swish(x: Vector) -> Vector:
    return x * minimum(maximum(x + 3.0, 0.0), 6.0) / 6.0


@inline
def _swish(x: Vector) -> Vector:
    return x * sigmoid.logistic(x)


@inline
def _elu(x: Vector, settings: tuple[float, bool]) -> Vector:
    alpha, keeps_nan = settings
    above = maximum(0.0, x) if keeps_nan else maximum(x, 0.0)
    return above + minimum((exp(x) - 1.0) * alpha, 0.0)


@inline
def _leaky_relu(x: Vector, alpha: float) -> Vector:
    return select(x > 0.0, x, x * alpha)


@inline
def _gelu(x: Vector) -> Vector:
    # The normal distribution's tail is exp(-x * x / 2) times a function that is smooth in t.
    t = 1.0 / fma(absolute(x), 0.25, 1.0)
    p = fma(t, 0.02839643, -0.16552784)
    p = fma(fma(fma(p, t, 0.3217734), t, -0.23434307), t, 0.22090082)
    p = fma(fma(fma(p, t, 0.025041018), t, 0.105692394), t, 0.098254554)
    tail = fma(p, t, 0.09981226) * t * exp(x * x * -0.5)
    return x * select(x < 0.0, tail, 1.0 - tail)


@inline
def _approximate_gelu(x: Vector) -> Vector:
    # (1 + tanh(u)) / 2 is the logistic function of 2u.
    return x * sigmoid.logistic(fma(x * x, 0.044715, 1.0) * x * math.sqrt(8 / math.pi))


clamp = adjustable(_clamp, np.float32, np.float32, Bounds)
elu = adjustable(_elu, np.float32, np.float32, tuple[float, bool])
leaky_relu = adjustable(_leaky_relu, np.float32, np.float32, float)
logistic, tanh = elementwise(sigmoid.logistic, np.float32), elementwise(sigmoid.tanh, np.float32)
swish, hard_swish = elementwise(_swish, np.float32), elementwise(_hard_swish, np.float32)
gelu, approximate_gelu = elementwise(_gelu, np.float32), elementwise(_approximate_gelu, np.float32)
