"""Fixed-point functions of whole arrays, for filling tables. Fractions are in Q0.31."""

import numpy as np

from core_ops.kernels.jit import In1, Out1, kernel
from core_ops.kernels.math.fixed_point import (
    exp_of_negative,
    inverse_sqrt,
    one_over_one_plus,
    saturating_shift,
    two_over_one_plus,
)
from core_ops.kernels.math.rounding import INT32_MAX, rescale


@kernel
def logistic(x: In1[np.int64], out: Out1[np.int64]) -> None:
    """Of Q4.27."""
    for i in range(out.size):
        upper = one_over_one_plus(exp_of_negative(-abs(x[i]), 4))
        out[i] = 2**30 if x[i] == 0 else upper if x[i] > 0 else INT32_MAX - upper


@kernel
def tanh(x: In1[np.int64], out: Out1[np.int64]) -> None:
    """Of Q4.27, which read as Q5.26 is already doubled."""
    for i in range(out.size):
        size = saturating_shift(two_over_one_plus(exp_of_negative(-abs(x[i]), 5)) - 2**29, 2)
        out[i] = np.sign(x[i]) * size


@kernel
def reciprocal_of_one_plus(x: In1[np.int64], out: Out1[np.int64]) -> None:
    """Of Q0.31."""
    for i in range(out.size):
        out[i] = one_over_one_plus(x[i])


@kernel
def reciprocal_root(x: In1[np.int64], out: Out1[np.int64]) -> None:
    """Of whole numbers, with 20 fraction bits."""
    for i in range(out.size):
        multiplier, shift = inverse_sqrt(x[i])
        out[i] = rescale(1, multiplier, shift + 20)
