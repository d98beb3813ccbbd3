import numpy as np

from tests.oracle.fixed_point import multiplier_and_shift, rescale


def toward_zero(total, count):
    return np.where(total < 0, -(-total.astype(object) // count), total // count)


@np.errstate(all="ignore")
def reduce(op, x, axes, keep_dims, output):
    """Floats in float64. NNAPI's quantized mean, and the quantized sum of LiteRT's reference."""
    over = {"axis": tuple({axis % x.data.ndim for axis in axes}), "keepdims": keep_dims}
    is_float = x.data.dtype.kind == "f"
    data = x.data.astype(np.float64 if is_float else np.int64)
    limits = np.finfo if is_float else np.iinfo
    total = np.atleast_1d(data.sum(**over))
    count = data.size // total.size
    if op == "MEAN":
        result = total / count if is_float else toward_zero(total, count)
    elif op == "REDUCE_SUM" and x.is_quantized:
        steps = rescale(x.steps().sum(**over), *multiplier_and_shift(x.scale / output.scale))
        result = np.clip(steps + output.zero_point, *output.range)
    elif op == "REDUCE_SUM":
        result = total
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
