"""Attention, a few queries at a time, so that their scores never leave the cache.

Each sum and each rounding is that of `dense`, of the elementwise kernels and of `softmax`.
A unit is one block of queries in one head.
"""

from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Own1, Share, inline, kernel
from core_ops.kernels.jit.shares import inner, outer
from core_ops.kernels.linear.dense import columns_to, store_clamped
from core_ops.kernels.reduction.softmax import exponentials, row_top
from core_ops.kernels.vector import (
    LANES,
    load,
    load_upto,
    maximum,
    minimum,
    splat,
    store,
    store_upto,
)
from core_ops.kernels.vector.tile import keep_rolled

BLOCK = 24  # queries: whole tiles on any CPU
PADDED = 32  # rows of working memory are a multiple of this, and so whole pairs of columns

_PAIR = 2 * LANES
_multiply = columns_to(store_clamped)


class Head(NamedTuple):
    queries: int
    depth: int  # of a query or a key
    keys: int
    channels: int  # of a value


class Adjustment(NamedTuple):
    """From a score to the softmax's logit. A scale and a mask are each followed by a clamp."""

    divides: bool  # by the scale, and not multiplies
    mask_pitch: int  # from one query's mask to the next
    limit: np.float32  # of the clamp, to either side
    beta: np.float32


@inline
def _pack(x: Any, at: int, steps: int, channels: int, out: Any, to: int) -> None:
    """A matrix as pairs of columns. Lanes to spare get whatever follows the row."""
    for first in range(at, at + -(-channels // _PAIR) * _PAIR, LANES):
        for step in range(steps):
            keep_rolled()
            source = min(first + step * channels, x.size)
            store(out, to, load_upto(x, source, x.size - source, LANES))
            to += LANES


@inline
def _adjust(scores: Any, at: int, keys: int, scale: Any, mask: Any, start: int, how: Any) -> None:
    for key in range(0, keys, LANES):
        keep_rolled()
        x = load(scores, at + key, LANES)
        if scale.size:
            x = x / scale[0] if how.divides else x * scale[0]
            x = minimum(how.limit, maximum(-how.limit, x))
        if mask.size:
            x += load_upto(mask, start + key, mask.size - start - key, LANES)
            x = minimum(how.limit, maximum(-how.limit, x))
        store(scores, at + key, x)


@inline
def _softmax(scores: Any, rows: int, pitch: int, keys: int, beta: Any, numbers: Any) -> None:
    """One stage at a time for all the rows, so that none waits for its own maximum or sum."""
    for row in range(rows):
        numbers[row] = row_top(scores, row * pitch, keys)
    for row in range(rows):
        total = exponentials(scores, row * pitch, keys, numbers[row], beta, scores)
        numbers[row] = np.float32(1) / total
    for row in range(rows):
        factor = numbers[row]
        for at in range(row * pitch, row * pitch + keys, LANES):
            keep_rolled()
            store(scores, at, load(scores, at, LANES) * factor)


@kernel
def attend(
    share: Share, q: In1[np.float32], k: In1[np.float32], v: In1[np.float32],
    scale: In1[np.float32], mask: In1[np.float32], starts: In2[np.intp], offsets: In1[np.intp],
    head: Head, how: Adjustment, packed: Own1[np.float32], scores: Own1[np.float32],
    mixed: Own1[np.float32], out: Out1[np.float32],
) -> None:  # fmt: skip
    """`scale` and `mask` may be empty. `starts` has each head's place in q, k, v and the mask.

    `offsets` are those of `dense` for the first product, and then for the second.
    """
    queries, depth, keys, channels = head
    pitch, width, zeros = scores.size // BLOCK, mixed.size // BLOCK, splat(np.float32(0), LANES)
    blocks = -(-queries // BLOCK)
    for index in outer(share, blocks):
        _pack(k, starts[index, 1], depth, keys, packed, 0)
        _pack(v, starts[index, 2], keys, channels, packed, depth * pitch)
        own = inner(share, index, blocks)
        for first in range(own.first * BLOCK, own.end * BLOCK, BLOCK):
            rows = min(BLOCK, queries - first)
            for is_second in range(2):  # a loop, so that the tiles are compiled once
                keep_rolled()
                if is_second:
                    for row in range(rows):
                        start = starts[index, 3] + (first + row) * how.mask_pitch
                        _adjust(scores, row * pitch, keys, scale, mask, start, how)
                    _softmax(scores, rows, pitch, keys, how.beta, mixed)
                    x, base, table = scores, 0, offsets[depth + BLOCK :]
                    weights, steps, count, sums = packed[depth * pitch :], keys, channels, mixed
                else:
                    x, base, table = q, starts[index, 0] + first * depth, offsets
                    weights, steps, count, sums = packed, depth, keys, scores
                for at in range(0, count, _PAIR):
                    _multiply(
                        (zeros, zeros), x, base, table, steps, rows, weights, at // LANES, None,
                        sums, at, sums.size // BLOCK, LANES,
                    )  # fmt: skip
            for row in range(rows):
                to = (index * queries + first + row) * channels
                for at in range(0, channels, LANES):
                    keep_rolled()
                    y = load(mixed, row * width + at, LANES) + 0.0  # as a bias of 0 ends a -0
                    store_upto(out, to + at, channels - at, y)
