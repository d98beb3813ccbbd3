from functools import reduce

import numpy as np

from tests.oracle.fixed_point import ACTIVATION_BOUNDS, activation_range
from tests.oracle.tensors import half_away

HIGHEST = np.finfo(np.float32).max


def _spans(size, taps, stride, before, after):
    starts = range(-before, size + after - taps + 1, stride)
    return [slice(max(start, 0), start + taps) for start in starts]


def _pooled(op, taps, is_quantized):
    """Over the first axis, in its order."""
    if op == "MAX_POOL_2D":
        return reduce(lambda best, tap: np.where(tap > best, tap, best), taps, -HIGHEST)
    if op == "L2_POOL_2D":
        return np.sqrt(np.cumsum(taps * taps, 0)[-1] / np.float32(len(taps)))
    if is_quantized:
        return half_away(taps.sum(0, np.float64) / len(taps))
    return (np.cumsum(taps, 0)[-1] + 0) / np.float32(len(taps))


@np.errstate(all="ignore")
def pool(op, x, rows, columns, activation):
    """NHWC. `rows` and `columns` are each (taps, stride, padding before, padding after)."""
    batches, height, width, depth = x.shape
    data = x.data.astype(np.float32).transpose(1, 2, 0, 3)
    downs, alongs = _spans(height, *rows), _spans(width, *columns)
    result = np.empty((batches, len(downs), len(alongs), depth), np.float32)
    for i, j in np.ndindex(len(downs), len(alongs)):
        taps = np.concatenate(data[downs[i], alongs[j]])
        result[:, i, j] = _pooled(op, taps, x.is_quantized)
    if x.is_quantized:
        return x.holding(np.clip(result, *activation_range(activation, x)))
    low, high = np.clip(ACTIVATION_BOUNDS[activation], -HIGHEST, HIGHEST)
    return x.holding(np.where(result < low, low, np.where(result > high, high, result)))
