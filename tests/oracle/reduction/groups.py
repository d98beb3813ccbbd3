"""Segments and windows. A reducer is 0 to 3: sum, product, maximum, minimum."""

from functools import reduce

import numpy as np


@np.errstate(all="ignore")
def segments(x, ids, count, reducer):
    limits = (np.finfo if x.dtype.kind == "f" else np.iinfo)(x.dtype)
    result = np.full(
        (count, *x.shape[ids.ndim :]), (0, 1, limits.min, limits.max)[reducer], x.dtype
    )
    (np.add, np.multiply, np.fmax, np.fmin)[reducer].at(result, ids[ids >= 0], x[ids >= 0])
    return result


@np.errstate(all="ignore")
def windows(x, initial, window, strides, dilations, reducer):
    combine = (
        np.add,
        np.multiply,
        lambda a, b: a if a >= b else b,
        lambda a, b: a if a <= b else b,
    )[reducer]
    extents = (window - 1) * dilations + 1
    result = np.empty(np.maximum((x.shape - extents) // strides + 1, 0), x.dtype)
    for index in np.ndindex(result.shape):
        starts = index * strides
        taps = x[tuple(map(slice, starts, starts + extents, dilations))]
        result[index] = reduce(combine, taps.flat, initial.flat[0])
    return result
