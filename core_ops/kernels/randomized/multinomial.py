"""Drawing classes by their logits, from the Philox 4x32-10 stream that TensorFlow uses."""

import math

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Out2, inline, kernel
from core_ops.kernels.math.precise import exp
from core_ops.kernels.randomized.streams import philox
from core_ops.kernels.vector import absolute, convert, load_upto, select, store_upto


@inline
def _fraction(high: int, low: int) -> float:
    """From 0 up to 1, out of the low 52 of these 64 bits."""
    return (((high & 0xFFFFF) << 32) | low) * 2.0**-52


@kernel
def draw(
    logits: In2[np.float32],
    seeds: In1[np.int64],
    start: In1[np.int64],
    sums: Out1[np.float64],
    out: Out2[np.int32],
) -> None:
    """`sums` has room for a row of logits. One stream runs through all rows, from block `start`."""
    drawn, spare = 0, 0.0
    for row in range(len(logits)):
        highest, total = -math.inf, 0.0
        for logit in logits[row]:
            if math.isfinite(logit):
                highest = max(highest, logit)
        for i in range(0, sums.size, 8):
            some = convert(load_upto(logits[row], i, sums.size - i, 8), np.float64)
            powers = select(absolute(some) < math.inf, exp(some - highest), 0.0)
            store_upto(sums, i, sums.size - i, powers)
        for i in range(sums.size):
            total += sums[i]
            sums[i] = total
        for sample in range(out.shape[1]):
            fraction = spare
            if drawn & 1 == 0:
                a, b, c, d = philox(start[0] + (drawn >> 1), seeds[0], seeds[1])
                fraction, spare = _fraction(a, b), _fraction(c, d)
            drawn += 1
            # The first sum above the target, without a branch that the draws would mispredict.
            target, first, left = fraction * total, 0, sums.size
            while left > 1:
                half = left >> 1
                first += half * (sums[np.uintp(first + half - 1)] <= target)
                left -= half
            out[row, sample] = first + (sums[first] <= target)
