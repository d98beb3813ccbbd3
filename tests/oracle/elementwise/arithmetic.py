"""Operations on two tensors that broadcast."""

import operator

import numpy as np

from tests.oracle.fixed_functions import bit_length, one_over_one_plus
from tests.oracle.fixed_point import (
    ACTIVATION_BOUNDS,
    activation_range,
    multiplier_and_shift,
    rescale,
)
from tests.oracle.tensors import BOOL8, SYMM16, Tensor, half_away

OPERATORS = {"ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul, "DIV": operator.truediv}
COMPARISONS = {
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
}


def times(x, real):
    return rescale(x, *multiplier_and_shift(real))


def wrapped(function, a, b):
    """A function of Python's unbounded integers, cut to the element type."""
    exact = np.frompyfunc(function, 2, 1)(a.data.astype(object), b.data.astype(object))
    return np.asarray(exact % 2**64, object).astype(np.uint64).astype(a.data.dtype)


def _quotient(a, b, output):
    x, y = a.steps() * np.sign(b.steps()), np.maximum(np.abs(b.steps()), 1)
    y_bits, x_bits = bit_length(y), bit_length(np.maximum(x, -1 - x))
    reciprocal = one_over_one_plus(y * 2 ** (32 - y_bits) - 2**31)
    multiplier, shift = multiplier_and_shift(a.scale / (b.scale * output.scale))
    unscaled = rescale(x, reciprocal, 31 - x_bits)
    return rescale(unscaled, multiplier, shift - (y_bits - 1) - (31 - x_bits))


def _quantized(op, a, b, output):
    if op == "DIV":
        return _quotient(a, b, output)
    if op == "MUL":
        product = a.scale * b.scale
        product = product if a.type == SYMM16 else float(np.float32(product))
        return times(a.steps() * b.steps(), product / output.scale)
    common, gain = 2 * max(a.scale, b.scale), 2**15 if a.type == SYMM16 else 2**20
    x, y = (times(t.steps() * gain, t.scale / common) for t in (a, b))
    return times(OPERATORS[op](x, y), common / (gain * output.scale))


def _floored(x, y):
    return x // y if y else 0


def _truncated(x, y):
    return _floored(abs(x), abs(y)) * (1 if (x < 0) == (y < 0) else -1)


@np.errstate(all="ignore")
def arithmetic(op, a, b, activation, output, *, truncating=False):
    low, high = ACTIVATION_BOUNDS[activation]
    if a.data.dtype.kind == "c":
        (p, q), (r, s) = ((x.data.real, x.data.imag) for x in (a, b))
        return output.holding(np.stack([p * r - q * s, p * s + q * r], -1).view("c8")[..., 0])
    if a.is_quantized:
        levels = _quantized(op, a, b, output) + output.zero_point
        return output.holding(np.clip(levels, *activation_range(activation, output)))
    if a.data.dtype.kind in "iu":
        function = (_truncated if truncating else _floored) if op == "DIV" else OPERATORS[op]
        bounds = max(low, a.range[0]), min(high, a.range[1])
        return output.holding(np.clip(wrapped(function, a, b), *bounds))
    result, largest = OPERATORS[op](a.real(), b.real()), np.finfo(np.float32).max
    low, high = max(low, -largest), min(high, largest)
    return output.holding(np.where(result < low, low, np.where(result > high, high, result)))


def comparison(op, a, b):
    x, y = (t.real() if t.is_quantized else t.data for t in (a, b))
    if a.type == SYMM16:
        x, y = (
            times(t.steps() * 256, t.scale) if op in ("EQUAL", "NOT_EQUAL") else t.data
            for t in (a, b)
        )
    return Tensor(BOOL8, COMPARISONS[op](x, y))


def requantized(x, output):
    if not x.is_quantized or x.type == SYMM16:
        return x.data
    levels = half_away(x.real().astype(np.float64) / output.scale + output.zero_point)
    return np.clip(levels, *output.range)


def extreme(op, a, b, output):
    x, y = requantized(a, output), requantized(b, output)
    return output.holding(np.where(x < y if op == "MAXIMUM" else y < x, y, x))


def select(condition, a, b, output):
    return output.holding(np.where(condition.data, requantized(a, output), requantized(b, output)))


def _integer_power(x, n):
    if n < 0:
        return x ** (n % 2) if abs(x) == 1 else 0
    return pow(x, n, 2**64)


ON_INTEGERS = {
    "POW": _integer_power,
    "SQUARED_DIFFERENCE": lambda x, y: (x - y) ** 2,
    "FLOOR_DIV": _floored,
    "BITWISE_AND": operator.and_,
    "BITWISE_XOR": operator.xor,
    "FLOOR_MOD": lambda x, y: x % y if y else 0,
}
ON_FLOAT32 = {
    "POW": lambda x, y: np.power(x.astype(np.float64), y.astype(np.float64)),
    "SQUARED_DIFFERENCE": lambda x, y: np.square(x - y),
    "FLOOR_DIV": lambda x, y: np.floor(x.astype(np.float64) / y),
    "FLOOR_MOD": lambda x, y: np.where(np.fmod(x, y) == 0, np.fmod(x, y), np.mod(x, y)),
    "ATAN2": lambda y, x: np.arctan2(y.astype(np.float64), x),
    "PRELU": lambda x, alpha: np.where(x >= 0, x, x * alpha),
}


def shift(op, a, b):
    width = 8 * a.data.itemsize
    if op == "LEFT_SHIFT":
        return a.holding(wrapped(lambda x, n: x << n if 0 <= n < width else 0, a, b))
    return a.holding(wrapped(lambda x, n: x >> min(max(n, 0), width - 1), a, b))


def _squared_difference(a, b, output):
    common = 2 * max(a.scale, b.scale)
    x, y = (times(t.steps() * 2**7, t.scale / common) for t in (a, b))
    return times((x - y) ** 2, common**2 / (2**14 * output.scale))


def _prelu(x, alpha, output):
    ratio = x.scale / output.scale
    positive = times(x.steps(), ratio if x.type == SYMM16 else np.float32(ratio))
    return np.where(x.steps() >= 0, positive, _quantized("MUL", x, alpha, output))


@np.errstate(all="ignore")
def binary(op, a, b, output):
    if a.is_quantized:
        steps = (_prelu if op == "PRELU" else _squared_difference)(a, b, output)
        return output.holding(np.clip(steps + output.zero_point, *output.range))
    if a.data.dtype.kind in "iu":
        return output.holding(wrapped(ON_INTEGERS[op], a, b))
    return output.holding(ON_FLOAT32[op](a.real(), b.real()).astype(np.float32))
