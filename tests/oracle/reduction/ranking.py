import numpy as np

from tests.oracle.tensors import I32, Tensor


def arg_extreme(op, x, axis):
    lines = np.moveaxis(x.data, axis, 0)
    best, found = lines[0], np.zeros(lines.shape[1:], int)
    for index, line in enumerate(lines):
        better = line > best if op == "ARGMAX" else line < best
        best, found = np.where(better, line, best), np.where(better, index, found)
    return np.atleast_1d(found)


def top_k(x, k):
    """NNAPI's order: an ascending stable sort, in which NaN is last, read backwards."""
    indices = np.argsort(x.data, kind="stable")[..., ::-1][..., :k]
    values = np.take_along_axis(x.data, indices, -1)
    return [x.holding(values), Tensor(I32, indices.astype(np.int32))]
