"""Packing matrices for the dense kernels on each run, where they are not constants."""

from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, Out1, inline, kernel
from core_ops.kernels.linear.bands import column_start
from core_ops.kernels.vector import LANES, Vector, bitcast, convert, load, load_upto, splat, store
from core_ops.kernels.vector.dot import GROUP
from core_ops.kernels.vector.tile import keep_rolled

_Group = np.dtype(f"u{GROUP}").type  # a lane's bytes
_STEP = GROUP * LANES


class Matrix(NamedTuple):
    """Each is `[depth, channels]`. Lanes to spare get whatever follows the row."""

    depth: int
    channels: int
    columns: int  # with the extra one
    flip: int  # what 8-bit weights are XORed with
    excess: int  # the weights of an extra first column, if not 0


@inline
def _row(x: Any, at: int) -> Vector:
    return load_upto(x, at, x.size - at, LANES)


@kernel
def pack_words(
    x: In1[np.uint32], starts: In1[np.intp], matrix: Matrix, out: Out1[np.uint32]
) -> None:
    """`starts` has the place of each set's matrix in `x`."""
    at = 0
    for start in starts:
        for column in range(matrix.columns):
            first = start + column_start(column, matrix.channels)
            for step in range(matrix.depth):
                keep_rolled()
                store(out, at, _row(x, first + step * matrix.channels))
                at += LANES


@kernel
def pack_bytes(x: In1[np.uint8], starts: In1[np.intp], matrix: Matrix, out: Out1[np.int8]) -> None:
    """As `pack_words`, with a group of rows in each lane."""
    at, extra = 0, int(matrix.excess != 0)
    for start in starts:
        for column in range(-extra, matrix.columns - extra):
            first = start + column_start(column, matrix.channels)
            for step in range(0, matrix.depth, GROUP):
                lanes = splat(_Group(0), LANES)
                for place in range(min(GROUP, matrix.depth - step)):
                    keep_rolled()
                    row = splat(np.uint8(matrix.excess), LANES)
                    if column >= 0:
                        row = _row(x, first + (step + place) * matrix.channels) ^ matrix.flip
                    lanes |= convert(row, _Group) << 8 * place
                store(out, at, bitcast(lanes, np.int8))
                at += _STEP


@kernel
def fold_zero_point(
    weights: In1[np.int8], biases: In1[np.int32], zero_point: int, excess: int, out: Out1[np.int32]
) -> None:
    """Each lane's bias, less the input's zero point times (its packed weights' sum − `excess`)."""
    steps = weights.size // (out.size * GROUP)
    for column in range(out.size // LANES):
        totals = splat(np.int32(-excess), LANES)
        for step in range(column * steps, (column + 1) * steps):
            keep_rolled()
            lanes = convert(bitcast(load(weights, step * _STEP, _STEP), _Group), np.int32)
            for place in range(GROUP):
                totals += lanes << 24 - 8 * place >> 24
        store(out, column * LANES, load(biases, column * LANES, LANES) - totals * zero_point)
