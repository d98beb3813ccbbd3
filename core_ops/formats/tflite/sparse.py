"""Constants stored sparsely: a level for each axis, then one for each axis of a block."""

import numpy as np

from core_ops.errors import Malformed
from core_ops.formats.tflite.records import Sparsity
from core_ops.model import Array, Shape
from core_ops.model.limits import allocate, check_bytes


def densify(values: Array, shape: Shape, sparsity: Sparsity) -> Array:
    sizes = _level_sizes(shape, sparsity)
    dense = allocate(shape, values.dtype, "a sparse tensor")
    check_bytes(dense.size * np.dtype(np.int64).itemsize, "a sparse tensor's positions")
    places = np.zeros(1, np.int64)  # of what is stored, counted in the order of traversal
    for size, level in zip(sizes, sparsity.levels, strict=True):
        if isinstance(level, int):
            _require(level == size, "a dense level's size is not that of its axis")
            places = (places[:, None] * size + np.arange(size)).reshape(-1)
            continue
        segments, indices = level
        counts = np.diff(segments)
        is_cut = len(counts) == len(places) and segments[0] == 0 and segments[-1] == len(indices)
        _require(is_cut and (counts >= 0).all(), "a level's segments do not divide its indices")
        _require(((indices >= 0) & (indices < size)).all(), "an index is out of range")
        _require((counts <= size).all(), "an index is repeated")
        places = np.repeat(places, counts) * size + indices
    _require(len(places) == len(values), f"it has {len(values)} values for {len(places)} places")
    traversed = np.zeros(sizes, values.dtype)
    traversed.reshape(-1)[places] = values
    axes = [*range(len(shape)), *sparsity.blocked_axes]  # the tensor's axis, for each of `order`
    levels = sorted(
        range(len(sizes)), key=lambda at: (axes[sparsity.order[at]], sparsity.order[at])
    )
    dense[...] = traversed.transpose(levels).reshape(shape)
    return dense


def _level_sizes(shape: Shape, sparsity: Sparsity) -> list[int]:
    order, blocked, rank = sparsity.order, sparsity.blocked_axes, len(shape)
    is_whole = sorted(order) == list(range(rank + len(blocked))) and 0 not in shape
    _require(is_whole and len(order) == len(sparsity.levels) <= 32, "its levels miss its axes")
    _require(len(set(blocked) & set(range(rank))) == len(blocked), "its blocks miss its axes")
    sizes = list(shape)
    for number, axis in enumerate(blocked):
        block = sparsity.levels[order.index(rank + number)]
        if not isinstance(block, int) or block < 1 or shape[axis] % block:
            raise Malformed("its sparse blocks do not tile its shape")
        sizes[axis] //= block
        sizes.append(block)
    return [sizes[axis] for axis in order]


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise Malformed(f"it is sparse, and {cause}")
