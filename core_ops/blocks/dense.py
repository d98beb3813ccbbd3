"""Preparing a layer for the dense kernels: packing its weights and sizing its bands."""

from typing import NamedTuple

import numpy as np

from core_ops.blocks.layer import (
    Columns,
    FilterView,
    Layer,
    filter_rows,
    layer_step,
    padded_width,
    plan_bands,
    plan_offsets,
    round_up,
    staged_pixels,
)
from core_ops.blocks.memory import Derived
from core_ops.kernels import dense
from core_ops.kernels.bands import RUN, Bands
from core_ops.kernels.dense import Groups
from core_ops.kernels.requantize import SPILL
from core_ops.kernels.transpose import swap_inner_axes
from core_ops.kernels.vector import LANES
from core_ops.kernels.vector.dot import GROUP, Widened
from core_ops.model import Array
from core_ops.schema import Step

_BAND_BYTES = 16 * 1024  # of input and output, which every column goes over again
_BAND_PIXELS = 48, 128  # enough to repay reading the weights; few enough to keep the sums near


class _Packing(NamedTuple):
    view: FilterView
    columns: Columns  # with a set for each group, or for each image
    runs: int  # stretches of a window that lie together in the input
    length: int  # of each
    group: int  # products that one step adds to a lane
    flip: int  # what makes 8-bit weights signed when they are XORed with it
    excess: int  # the zero point that they then have

    @property
    def steps(self) -> int:
        return self.runs * -(-self.length // self.group)


def _packing(layer: Layer) -> _Packing:
    down, across, depth = layer.rows.taps, layer.columns.taps, layer.image.depth // layer.groups
    is_joined = layer.groups == 1 and layer.columns.dilation == 1
    runs, length = (down, across * depth) if is_joined else (down * across, depth)
    sets = layer.image.batches if layer.per_image else layer.groups
    flip = 128 if layer.filter.type.dtype == np.uint8 else 0
    group, excess = (GROUP, layer.filter.zero_point - flip) if layer.is_quantized else (1, 0)
    columns = Columns(layer.channels // layer.groups, sets, extra=int(excess != 0))
    return _Packing(layer.view, columns, runs, length, group, flip, excess)


def _pack_weights(filter: Array, packing: _Packing, out: Array) -> None:
    if not out.size:
        return
    (channels, sets, extra), runs, length = packing.columns, packing.runs, packing.length
    filters = filter_rows(filter, packing.view).reshape(sets, channels, runs, length)
    if packing.flip:
        filters = (filters ^ packing.flip).view(np.int8)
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
    layer = layer.trimmed().stacked()
    packing, depth, dtype = _packing(layer), layer.image.depth, layer.input.type.dtype
    staged_type = np.dtype(Widened) if layer.is_quantized else dtype
    bands, columns = _bands(layer, packing.steps, staged_type.itemsize), packing.columns
    groups = Groups(
        layer.groups, depth // layer.groups, columns.channels, columns.per_set, layer.per_image
    )
    offsets = plan_offsets(layer, bands, depth, range(0, packing.length, packing.group))
    size, weight_type = (
        columns.lanes * packing.steps * packing.group,
        np.int8 if layer.is_quantized else dtype,
    )
    weights = Derived(_pack_weights, [layer.filter], size, weight_type, packing)
    staged = staged_pixels(bands) * depth + RUN
    column = bands.rows * bands.out_width * LANES
    if layer.is_quantized:
        how, table = layer.requantization(columns)
        plan = table, offsets, bands, groups, layer.flip, layer.zero_point, how
        sums = (column * columns.extra, np.int32), (SPILL, np.int32)
        memory = (staged, staged_type), (column, np.uint8), *sums
        return layer_step(layer, dense.quantized, weights, columns, plan, memory)
    if max(layer.rows.before, layer.rows.after, layer.columns.before, layer.columns.after) <= 0:
        staged = 0
    settings = offsets, bands, groups, layer.bounds
    return layer_step(
        layer, dense.plain, weights, columns, settings, [(staged, dtype), (column, dtype)]
    )
