import numpy as np

from tests.oracle.tensors import I32, Tensor


def arg_extreme(op, x, axis, skips_nan):
    lines = np.moveaxis(x.data, axis, 0)
    best, found = lines[0], np.zeros(lines.shape[1:], int)
    for index, line in enumerate(lines):
        better = line > best if op == "ARGMAX" else line < best
        better |= skips_nan & np.isnan(best) & ~np.isnan(line)
        best, found = np.where(better, line, best), np.where(better, index, found)
    return np.atleast_1d(found)


def top_k(x, k, later_first):
    """NNAPI's order is an ascending stable sort, in which NaN is last, read backwards."""
    if later_first:
        indices = np.argsort(x.data, kind="stable")[..., ::-1][..., :k]
    else:
        indices = np.argsort(-x.data.astype(object), kind="stable")[..., :k]
    values = np.take_along_axis(x.data, indices, -1)
    return [x.holding(values), Tensor(I32, indices.astype(np.int32))]
