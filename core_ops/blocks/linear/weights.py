"""How the dense kernels' weights are packed, and widened if they are kept narrower."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from core_ops.blocks.linear.lowering import (
    Columns,
    Convolution,
    FilterView,
    MatrixFilters,
    Packed,
    byte_biases,
    filter_rows,
    in_lanes,
)
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.recording import RECORDER
from core_ops.blocks.steps import bits
from core_ops.kernels.jit import Launch
from core_ops.kernels.linear import narrow
from core_ops.kernels.linear.dense import Groups, strips_in
from core_ops.kernels.linear.packing import Matrix, fold_zero_point, pack_bytes, pack_words
from core_ops.kernels.movement.transpose import swap_inner_axes, swapping
from core_ops.kernels.vector import LANES
from core_ops.model import Array, Operand
from core_ops.model.limits import allocate, round_up
from core_ops.model.quantization import PerAxis
from core_ops.model.storage import INT4
from core_ops.schema import Launches

_PIECE_BYTES = 64 * 1024  # of widened weights, which stay in the cache until they are used
_PIECE_COLUMNS = 4  # at least, as the input is read again for each piece


class Packing(NamedTuple):
    view: FilterView
    columns: Columns  # with a set for each group, or for each image
    runs: int  # stretches of a window that lie together in the input
    length: int  # of each
    group: int  # products that one step adds to a lane
    flip: int  # what makes unsigned weights signed when it is subtracted
    excess: int  # the weights of the extra column

    @property
    def steps(self) -> int:
        return self.runs * -(-self.length // self.group)

    @property
    def column_size(self) -> int:
        return self.steps * self.group * LANES


def sign_flip(filter: Operand) -> int:
    storage = filter.type.storage
    return 2 ** (storage.bits - 1) if storage.element == np.uint8 else 0


def _packing(conv: Convolution, excess: int) -> Packing:
    down, across, depth = conv.rows.taps, conv.columns.taps, conv.image.depth // conv.groups
    is_joined = conv.groups == 1 and conv.columns.dilation == 1
    runs, length = (down, across * depth) if is_joined else (down * across, depth)
    sets = conv.image.batches if conv.per_image else conv.groups
    columns = Columns(conv.channels // conv.groups, sets, extra=int(excess != 0))
    group = 4 // conv.staged_type.itemsize if conv.takes_bytes else 1
    return Packing(conv.view, columns, runs, length, group, sign_flip(conv.filter), excess)


def _pack(filter: Array, packing: Packing, out: Array) -> None:
    if not out.size:
        return
    (channels, sets, extra), runs, length = packing.columns, packing.runs, packing.length
    filters = filter_rows(filter, packing.view).reshape(sets, channels, runs, length)
    if packing.flip:
        filters = (filters - packing.flip).view(np.int8)
    if extra or channels % LANES or length % packing.group:
        given, shape = filters, (sets, packing.columns.per_set * LANES, runs)
        filters = np.zeros((*shape, round_up(length, packing.group)), out.dtype)
        lanes, last = filters[..., :length], min(channels, LANES)
        lanes[:, : extra * LANES] = packing.excess
        whole = (channels - 1) // LANES * LANES  # the last column moves back
        lanes[:, extra * LANES :][:, :whole] = given[:, :whole]
        lanes[:, -LANES:][:, :last] = given[:, -last:]
    word = f"u{packing.group * out.itemsize}"  # a lane's group moves as one
    columns = filters.reshape(-1).view(word).reshape(-1, LANES, packing.steps)
    swap_inner_axes(columns, out.view(word).reshape(-1, packing.steps, LANES))


def _pack_halves(filter: Array, packing: Packing, out: Array) -> None:
    elements = np.empty(2 * out.size, np.int8)
    _pack(filter, packing, elements)
    out[...] = INT4.pack(elements)


def scales_and_zero_points(filter: Operand) -> tuple[Array, Array | None, int | None]:
    """Both as `[channels or 1, blocks]`, and the size of a block. Only a matrix has blocks.

    The zero points are those of the weights made signed, or None if all are 0.
    """
    along, block = filter.quantization, None
    scales, zero_points = np.array([filter.scale], np.float32), np.array([filter.zero_point])
    if isinstance(along, PerAxis):
        scales, block = along.scales, along.block_size
        zero_points = np.array(0) if along.zero_points is None else along.zero_points

    def as_rows(numbers: Array) -> Array:
        if isinstance(along, PerAxis) and block:
            return np.ascontiguousarray(np.moveaxis(numbers, along.dim, -1))
        return numbers.reshape(-1, 1)

    signed = (zero_points.astype(np.int16) - sign_flip(filter)).astype(np.int8)
    origins = as_rows(np.resize(signed, scales.shape)) if signed.any() else None
    return as_rows(scales), origins, block


def _by_block(rows: Array, columns: Columns) -> Array:
    """`[column, block, lane]`"""
    lanes = columns.lane_channels()
    table = allocate((len(lanes), rows.shape[1], LANES), rows.dtype)
    table[...] = np.take(rows, lanes, axis=0, mode="wrap").swapaxes(1, 2)
    return table


def _dequantizing(filter: Operand, packing: Packing) -> Callable[[Array, slice, Array], Launch]:
    scales, zero_points, size = scales_and_zero_points(filter)
    scale_table, block = _by_block(scales, packing.columns), size or packing.steps
    origins = np.empty((0, 0, 0), np.int8)
    if zero_points is not None:
        origins = _by_block(zero_points, packing.columns)
    return lambda weights, columns, out: narrow.dequantize_columns.on(
        weights, scale_table[columns], origins[columns], packing.steps, block, out
    )


class Weights:
    """4-bit weights, and quantized ones beside a float input, stay as narrow as they came.

    Each run widens them a piece at a time, and launches the kernel on that piece's channels.
    """

    def __init__(self, conv: Convolution, excess: int = 0) -> None:
        self._conv = conv
        self.packing = packing = _packing(conv, excess)
        columns, type = packing.columns, conv.filter.type
        depth = conv.image.depth // conv.groups
        channels, strips = columns.channels, strips_in(columns.channels)
        self._groups = Groups(conv.groups, depth, channels, columns.per_set, conv.per_image, strips)
        size = columns.sets * columns.per_set * packing.column_size
        self._is_halves = type.storage.is_packed
        if self._is_halves:
            self._packed = PackedArray(_pack_halves, size // 2, np.uint8, packing)
        else:
            dtype = np.int8 if type.dtype.itemsize == 1 else type.dtype
            self._packed = PackedArray(_pack, size, dtype, packing)
        is_weight_only = conv.input.type.is_float and not type.is_float
        self._dequantize = _dequantizing(conv.filter, packing) if is_weight_only else None

    def _pieces(self) -> list[tuple[slice, Groups]]:
        columns, groups = self.packing.columns, self._groups
        if columns.sets > 1 or columns.extra:
            return [(slice(0, columns.sets * columns.per_set), groups)]
        nbytes = self.packing.column_size * (4 if self._dequantize else 1)
        count = max(_PIECE_BYTES // max(nbytes, 1) // 2 * 2, _PIECE_COLUMNS)
        # The last column moves back into the one before it, so those two are never parted.
        edges = [*range(0, max(columns.per_set - 1, 1), count), columns.per_set]
        pieces = []
        for a, b in pairwise(edges):
            channels = min(b * LANES, columns.channels) - a * LANES
            own = groups._replace(channels=channels, strips=strips_in(channels))
            pieces.append((slice(a, b), own))
        return pieces

    def computed_matrices(self, filter: Array) -> MatrixFilters | None:
        """Attention's are computed, so packing them in Python would cost more than the product."""
        view = self.packing.view
        return (
            view
            if isinstance(view, MatrixFilters) and not RECORDER.get().is_constant(filter)
            else None
        )

    def packed(self, filter: Array) -> Packed:
        view, packing = self.computed_matrices(filter), self.packing
        if view is None:
            return (yield from self._packed(filter))
        depth, columns, x = packing.length, packing.columns, bits(filter)
        if not view.by_column:
            stored, x = x, scratch(x.size, x.dtype)
            shapes = (-1, columns.channels, depth), (-1, depth, columns.channels)
            yield swapping(stored.reshape(shapes[0]), x.reshape(shapes[1]))
        starts = np.arange(0, x.size, depth * columns.channels, dtype=np.intp)
        if view.batches:
            starts = np.broadcast_to(starts.reshape(filter.shape[:-2]), view.batches).flatten()
        matrix = Matrix(
            depth, columns.channels, columns.per_set, packing.flip, packing.excess % 256
        )
        size = columns.sets * columns.per_set * packing.column_size
        out = scratch(size, np.int8 if x.itemsize == 1 else filter.dtype)
        if x.itemsize == 1:
            yield pack_bytes.on(x.reshape(-1), starts, matrix, out)
        else:
            yield pack_words.on(x.reshape(-1), starts, matrix, bits(out))
        return out

    def byte_biases(self, filter: Array, packed: Array, bias: Array | None) -> Packed:
        conv, columns = self._conv, self.packing.columns
        if self.computed_matrices(filter) is None:
            return (yield from byte_biases(conv, columns, filter, bias))
        return (yield from self.less_totals(bias, conv.zero_point, packed))

    def less_totals(self, bias: Array | None, times: int, packed: Array) -> Packed:
        """Each lane's bias, less so many times the sum of its weights without their zero point."""
        packing = self.packing
        biases = yield from in_lanes(bias, packing.columns, np.int32)
        excess = (self._conv.filter.zero_point - packing.flip) * packing.length
        out = scratch(packing.columns.lanes, np.int32)
        yield fold_zero_point.on(packed, biases, times, excess, out)
        return out

    def launches(self, packed: Array, launch: Callable[[Array, int, Groups], Launch]) -> Launches:
        """`launch(weights, first channel, groups)` computes the channels of those weights."""
        if not self._is_halves and not self._dequantize:
            yield launch(packed, 0, self._groups)
            return
        pieces, size = self._pieces(), self.packing.column_size
        most = max(piece.stop - piece.start for piece, _ in pieces) * size
        unpacked = scratch(most * self._is_halves, np.int8)
        floats = scratch(most * bool(self._dequantize), np.float32)
        for piece, groups in pieces:
            start, stop = piece.start * size, piece.stop * size
            weights = unpacked[: stop - start] if self._is_halves else packed[start:stop]
            if self._is_halves:
                yield narrow.unpack_halves.on(packed[start // 2 : stop // 2], weights)
            if self._dequantize:
                yield self._dequantize(weights, piece, floats)
                weights = floats
            yield launch(weights, piece.start * LANES, groups)
