import math

import numpy as np

from tests.oracle.fixed_point import multiplier_and_shift, rescale
from tests.oracle.tensors import SYMM16


def toward_zero(total, count):
    return np.where(total < 0, -(-total.astype(object) // count), total // count)


def _quantized_product(x, axes, output):
    first, *others = np.moveaxis(x.steps(), axes, range(len(axes))).reshape(
        math.prod(x.shape[axis] for axis in axes), -1
    )
    multiplier, shift = multiplier_and_shift(x.scale / output.scale ** (1 / (len(others) + 1)))
    short, unit = min((multiplier + 2**15) // 2**16, 2**15 - 1), 2 ** (15 - shift)
    for factor in *others, 1:
        first = ((first * factor * short + unit // 2) // unit).astype(np.int32).astype(np.int64)
    return np.clip(first + output.zero_point, *output.range)


@np.errstate(all="ignore")
def reduce(op, x, axes, keep_dims, output):
    """Floats in float64. NNAPI's quantized mean, and the quantized sum of LiteRT's reference."""
    over = {"axis": tuple({axis % x.data.ndim for axis in axes}), "keepdims": keep_dims}
    is_float = x.data.dtype.kind == "f"
    data = x.data.astype(np.float64 if is_float else np.int64)
    limits = np.finfo if is_float else np.iinfo
    total = np.atleast_1d(data.sum(**over))
    count = data.size // total.size
    if op == "MEAN" and x.type == SYMM16:  # the scales are equal, so the factor is 2**30 * 2**-30
        extra = count.bit_length() - 1
        result = rescale(total, 2 ** (30 + extra) // count, 1 - extra).clip(*x.range)
    elif op == "MEAN":
        result = total / count if is_float else toward_zero(total, count)
    elif op == "REDUCE_SUM" and x.is_quantized:
        steps = rescale(x.steps().sum(**over), *multiplier_and_shift(x.scale / output.scale))
        result = np.clip(steps + output.zero_point * (count > 0), *output.range)
    elif op == "REDUCE_SUM":
        result = total
    elif op == "REDUCE_PROD" and x.is_quantized:
        result = _quantized_product(x, sorted(over["axis"]), output).reshape(total.shape)
    elif op == "REDUCE_PROD":
        result = np.where((data == 0).any(**over), 0, data.prod(**over))
    elif op == "REDUCE_MAX":
        result = np.fmax.reduce(data, initial=limits(x.data.dtype).min, **over)
    elif op == "REDUCE_MIN":
        result = np.fmin.reduce(data, initial=limits(x.data.dtype).max, **over)
    else:
        result = data.any(**over) if op == "REDUCE_ANY" else data.all(**over)
    return output.holding(np.atleast_1d(result))


@np.errstate(all="ignore")
def cumsum(x, axis, exclusive, reverse):
    data = np.moveaxis(x.real() if x.data.dtype.kind == "f" else x.data, axis, 0)
    data = data[::-1] if reverse else data
    sums = np.cumsum(np.concatenate([np.zeros_like(data[:1]), data]), 0, data.dtype)
    sums = sums[:-1] if exclusive else sums[1:]
    return x.holding(np.moveaxis(sums[::-1] if reverse else sums, 0, axis))
