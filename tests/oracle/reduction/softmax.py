import numpy as np

from tests.oracle.elementwise.words import interpolate
from tests.oracle.fixed_functions import bit_length, exp_of_negative, one_over_one_plus
from tests.oracle.fixed_point import (
    divide_by_power_of_two,
    doubling_high_multiply,
    multiplier_and_shift,
    rescale,
)
from tests.oracle.tensors import SYMM16, Tensor


@np.errstate(all="ignore")
def log_softmax(x, beta, axis):
    """The logits are float32; the rest is float64."""
    real = x.real()
    logits = ((real - real.max(axis, keepdims=True)) * np.float32(beta)).astype(np.float64)
    return logits - np.log(np.exp(logits).sum(axis, keepdims=True))


def _word_softmax(x, beta, axis):
    below = x.steps() - x.steps().max(axis, keepdims=True)
    logits = rescale(below, *multiplier_and_shift(x.scale * beta / (10 / 65535))) + 32767
    logits = logits.clip(*x.range)
    powers = interpolate(np.exp, logits, 10 / 65535, 2 / 65535, 32767, np.float64)
    total = powers.sum(axis, keepdims=True)
    length = bit_length(total)
    fraction = ((total << 31 - length) + 2**13) // 2**14 - 3 * 2**15
    ends = 1 / 65535, 2 / 65535, -32768
    scale = interpolate(lambda y: 1 / (1 + y), fraction.clip(*x.range), *ends, np.float64)
    levels = divide_by_power_of_two(powers * scale, length - 1)
    return Tensor(x.type, x.data, 2.0**-15).holding(np.minimum(levels, 32767))


def softmax(x, beta, axis):
    if x.type == SYMM16:
        return _word_softmax(x, beta, axis)
    if not x.is_quantized:
        return x.holding(np.exp(log_softmax(x, beta, axis)))
    return quantized_softmax(x, beta, axis, Tensor(x.type, x.data, 1 / 256, x.range[0]))


def quantized_softmax(x, beta, axis, output):
    multiplier, shift = multiplier_and_shift(min(beta * x.scale * 2**26, 2**31 - 1))
    below = x.steps() - x.steps().max(axis, keepdims=True)
    counts = -below <= 31 * 2**26 // 2**shift
    powers = counts * exp_of_negative(rescale(below * counts, multiplier, shift), 5)
    total = divide_by_power_of_two(powers, 12).sum(axis, keepdims=True)
    length = bit_length(total)
    scale = one_over_one_plus((total << (32 - length)) - 2**31)
    low, high = output.range
    shift = length + 11 - (high - low).bit_length()
    levels = divide_by_power_of_two(doubling_high_multiply(scale, powers), shift)
    return output.holding(np.minimum(levels + low, high))


def quantized_log_softmax(x, axis):
    """LiteRT's optimized kernel. Its reference kernel is compared with LiteRT itself."""
    scale, stored = np.float32(x.scale), x.data.astype(np.float32)
    top = stored.max(axis, keepdims=True)
    powers = np.exp(((stored - top) * scale).astype(np.float64)).astype(np.float32)
    total = np.cumsum(powers, axis).take([-1], axis)
    offset = (scale * top + np.log(total.astype(np.float64)).astype(np.float32)) * 16
    high = x.range[1]
    levels = np.clip(np.rint(scale * 16 * stored - offset) + high, *x.range)
    return Tensor(x.type, x.data, 1 / 16, high).holding(levels)
