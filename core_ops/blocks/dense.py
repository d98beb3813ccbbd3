"""Preparing a layer for the dense kernels: packing its weights and sizing its bands."""

from typing import NamedTuple

import numpy as np

from core_ops.blocks.layer import (
    FilterView,
    Layer,
    lane_channels,
    pack_biases,
    padded_width,
    plan_bands,
    plan_offsets,
    round_up,
    staged_pixels,
)
from core_ops.blocks.memory import Derived, scratch
from core_ops.blocks.steps import bits
from core_ops.kernels import dense
from core_ops.kernels.bands import Bands
from core_ops.kernels.dense import Groups
from core_ops.kernels.requantize import PIXELS
from core_ops.kernels.vector import LANES
from core_ops.kernels.vector.dot import GROUP, Widened
from core_ops.model import Array
from core_ops.schema import Launches, Step

_BAND_BYTES = 16 * 1024  # of input and output, which every column goes over again
_BAND_PIXELS = 48, 128  # enough to repay reading the weights; few enough to keep the sums near


class _Packing(NamedTuple):
    view: FilterView
    sets: int  # of filters: one for each group, or for each image
    channels: int  # in each set
    runs: int  # stretches of a window that lie together in the input
    length: int  # of each
    group: int  # products that one step adds to a lane
    flip: int  # what makes 8-bit weights signed when they are XORed with it
    excess: int  # the zero point that they then have

    @property
    def steps(self) -> int:
        return self.runs * -(-self.length // self.group)

    @property
    def extra_columns(self) -> int:
        return int(self.excess != 0)

    @property
    def columns(self) -> int:
        return -(-self.channels // LANES) + self.extra_columns

    def filters(self, filter: Array) -> Array:
        filters = self.view(filter).reshape(self.sets, self.channels, self.runs, self.length)
        return (filters ^ self.flip).view(np.int8) if self.flip else filters

    def lane_channels(self) -> Array:
        """`[column, lane]`. An extra column repeats its neighbour."""
        order = lane_channels(self.channels, self.sets)
        return np.concatenate([order[:, : self.extra_columns], order], axis=1).reshape(-1, LANES)


def _packing(layer: Layer) -> _Packing:
    down, across, depth = layer.rows.taps, layer.columns.taps, layer.image.depth // layer.groups
    is_joined = layer.groups == 1 and layer.columns.dilation == 1
    runs, length = (down, across * depth) if is_joined else (down * across, depth)
    sets = layer.image.batches if layer.per_image else layer.groups
    flip = 128 if layer.filter.type.dtype == np.uint8 else 0
    group, excess = (GROUP, layer.filter.zero_point - flip) if layer.is_quantized else (1, 0)
    channels = layer.channels // layer.groups
    return _Packing(layer.view, sets, channels, runs, length, group, flip, excess)


def _pack_weights(filter: Array, packing: _Packing, out: Array) -> None:
    if not out.size:
        return
    filters, channels = packing.filters(filter), packing.channels
    columns = out.reshape(packing.sets, packing.columns, packing.steps, -1)
    if packing.excess:
        zero_points = np.full((1, LANES, packing.runs, packing.length), packing.excess, np.int8)
        _interleave(zero_points, packing, columns[:, :1])
        columns = columns[:, 1:]
    if whole := channels // LANES:
        _interleave(filters[:, : whole * LANES], packing, columns[:, :whole])
    if channels % LANES:
        _interleave(filters[:, lane_channels(channels)[0, -1]], packing, columns[:, whole:])


def _interleave(filters: Array, packing: _Packing, columns: Array) -> None:
    if short := -packing.length % packing.group:
        filters = np.pad(filters, [(0, 0)] * 3 + [(0, short)])
    # A lane's group moves as one word.
    words = filters.reshape(len(filters), columns.shape[1], LANES, -1)
    if packing.group > 1:
        word = f"u{packing.group}"
        words, columns = np.ascontiguousarray(words).view(word), columns.view(word)
    columns[...] = words.swapaxes(2, 3)


def _fold_biases(
    filter: Array, bias: Array | None, packing: _Packing, zero_point: int, out: Array
) -> None:
    """The kernel multiplies the inputs with their zero point still in them."""
    order = packing.lane_channels().reshape(-1)
    totals = packing.filters(filter).sum(axis=(2, 3), dtype=np.int64).reshape(-1)
    totals -= packing.excess * packing.runs * packing.length
    given = 0 if bias is None else np.take(bias, order, mode="wrap")
    out[...] = given - zero_point * totals[order]


def _bands(layer: Layer, steps: int, input_size: int) -> Bands:
    down, width = layer.rows, layer.columns.outputs
    row_bytes = down.stride * padded_width(layer.columns) * layer.image.depth * input_size
    row_bytes += width * layer.channels * layer.output.type.dtype.itemsize
    fewest, most = (-(-pixels // width) for pixels in _BAND_PIXELS)
    # The rows that two bands share are copied twice.
    fewest = max(fewest, down.extent // down.stride)
    rows = max(min(_BAND_BYTES // row_bytes, most), fewest)
    bands = plan_bands(layer, rows, steps)
    whole_tiles = round_up(bands.rows, dense.ROWS // np.gcd(width, dense.ROWS).item())
    if whole_tiles <= 2 * bands.rows:
        return bands._replace(rows=min(whole_tiles, down.outputs))
    return bands


def dense_step(layer: Layer) -> Step:
    """The step `(x, filter, bias, out)`."""
    layer = layer.trimmed()
    packing, depth = _packing(layer), layer.image.depth
    dtype = layer.input.type.dtype
    staged_type, weight_type = (
        (np.dtype(Widened), np.dtype(np.int8)) if layer.is_quantized else (dtype, dtype)
    )
    bands = _bands(layer, packing.steps, staged_type.itemsize)
    groups = Groups(
        layer.groups, depth // layer.groups, packing.channels, packing.columns, layer.per_image
    )
    offsets = plan_offsets(layer, bands, depth, range(0, packing.length, packing.group))
    lanes = packing.sets * packing.columns * LANES
    weights = Derived(
        _pack_weights, [layer.filter], lanes * packing.steps * packing.group, weight_type, packing
    )
    staged_size = staged_pixels(bands) * depth + dense.RUN
    column_size = round_up(bands.rows * bands.out_width, PIXELS) * LANES
    constants = [layer.filter, layer.bias]

    if not layer.is_quantized:
        biases = Derived(pack_biases, constants, lanes, dtype, packing.channels, packing.sets)
        paddings = layer.rows.before, layer.rows.after, layer.columns.before, layer.columns.after
        staged_size *= max(paddings) > 0

        def plain(x: Array, filter: Array, bias: Array | None, out: Array) -> Launches:
            packed = (yield from weights(filter)), (yield from biases(filter, bias))
            memory = scratch(staged_size, dtype), scratch(column_size, dtype)
            plan = offsets, bands, groups, layer.bounds
            yield dense.plain.on(x.reshape(-1), *packed, *plan, *memory, out.reshape(-1))

        return plain

    zero_point = layer.input.zero_point + layer.flip
    biases = Derived(_fold_biases, constants, lanes, np.int32, packing, zero_point)
    how, table = layer.requantization(packing.lane_channels())

    def quantized(x: Array, filter: Array, bias: Array | None, out: Array) -> Launches:
        packed = (yield from weights(filter)), (yield from biases(filter, bias))
        memory = scratch(staged_size, staged_type), scratch(3 * column_size, np.int32)
        plan = table, offsets, bands, groups, layer.flip, zero_point, how
        yield dense.quantized.on(
            bits(x.reshape(-1)), *packed, *plan, *memory, bits(out.reshape(-1))
        )

    return quantized
