"""Operations on two tensors that broadcast."""

import operator

import numpy as np

from tests.oracle.fixed_point import (
    ACTIVATION_BOUNDS,
    activation_range,
    multiplier_and_shift,
    rescale,
)
from tests.oracle.tensors import BOOL8, Tensor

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
    return (exact % 2**64).astype(np.uint64).astype(a.data.dtype)


def _quantized(op, a, b, output):
    if op == "MUL":
        product = float(np.float32(a.scale) * np.float32(b.scale))
        return times(a.steps() * b.steps(), product / output.scale)
    common = 2 * max(a.scale, b.scale)
    x, y = (times(t.steps() * 2**20, t.scale / common) for t in (a, b))
    return times(OPERATORS[op](x, y), common / (2**20 * output.scale))


def _floored(x, y):
    return x // y if y else 0


def _truncated(x, y):
    return _floored(abs(x), abs(y)) * (1 if (x < 0) == (y < 0) else -1)


@np.errstate(all="ignore")
def arithmetic(op, a, b, activation, output, *, truncating=False):
    low, high = ACTIVATION_BOUNDS[activation]
    if a.is_quantized:
        levels = _quantized(op, a, b, output) + output.zero_point
        return output.holding(np.clip(levels, *activation_range(activation, output)))
    if a.data.dtype.kind == "i":
        function = (_truncated if truncating else _floored) if op == "DIV" else OPERATORS[op]
        bounds = max(low, a.range[0]), min(high, a.range[1])
        return output.holding(np.clip(wrapped(function, a, b), *bounds))
    result, largest = OPERATORS[op](a.real(), b.real()), np.finfo(np.float32).max
    low, high = max(low, -largest), min(high, largest)
    return output.holding(np.where(result < low, low, np.where(result > high, high, result)))


def comparison(op, a, b):
    x, y = (t.real() if t.is_quantized else t.data for t in (a, b))
    return Tensor(BOOL8, COMPARISONS[op](x, y))
