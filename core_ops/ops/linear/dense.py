"""Preparing a layer for the dense kernels: packing its weights and sizing its bands."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core_ops.blocks.memory import PackedArray
from core_ops.kernels.linear import dense
from core_ops.kernels.linear.bands import RUN, Bands
from core_ops.kernels.linear.dense import Groups
from core_ops.kernels.linear.requantize import SPILL
from core_ops.kernels.movement.transpose import swap_inner_axes
from core_ops.kernels.vector import LANES
from core_ops.kernels.vector.dot import GROUP, DotInput
from core_ops.kernels.vector.targets import TARGET
from core_ops.model import Array
from core_ops.model.limits import round_up
from core_ops.ops.linear.lowering import (
    Columns,
    Convolution,
    FilterView,
    convolution_step,
    filter_rows,
    padded_width,
    plan_bands,
    plan_offsets,
    staged_pixels,
)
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


def _packing(conv: Convolution) -> _Packing:
    down, across, depth = conv.rows.taps, conv.columns.taps, conv.image.depth // conv.groups
    is_joined = conv.groups == 1 and conv.columns.dilation == 1
    runs, length = (down, across * depth) if is_joined else (down * across, depth)
    sets = conv.image.batches if conv.per_image else conv.groups
    flip = 128 if conv.filter.type.dtype == np.uint8 else 0
    group, excess = (GROUP, conv.filter.zero_point - flip) if conv.is_quantized else (1, 0)
    columns = Columns(conv.channels // conv.groups, sets, extra=int(excess != 0))
    return _Packing(conv.view, columns, runs, length, group, flip, excess)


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


def _bands(conv: Convolution, steps: int, input_size: int) -> Bands:
    down, width = conv.rows, conv.columns.outputs
    row_bytes = down.stride * padded_width(conv.columns) * conv.image.depth * input_size
    row_bytes += width * conv.channels * conv.output.type.dtype.itemsize
    fewest, most = (-(-pixels // width) for pixels in _BAND_PIXELS)
    # The rows that two bands share are copied twice.
    fewest = max(fewest, down.extent // down.stride)
    rows = max(min(_BAND_BYTES // row_bytes, most), fewest)
    bands = plan_bands(conv, rows, steps)
    whole_tiles = round_up(bands.rows, dense.ROWS // np.gcd(width, dense.ROWS).item())
    if whole_tiles <= 2 * bands.rows:
        return bands._replace(rows=min(whole_tiles, down.outputs))
    return bands


def dense_step(conv: Convolution) -> Step:
    """The step `(x, filter, bias, out)`."""
    conv = replace(conv.trimmed().stacked(), dot_flip=TARGET.dot_flip(GROUP))
    packing, depth, dtype = _packing(conv), conv.image.depth, conv.input.type.dtype
    staged_type = np.dtype(DotInput) if conv.is_quantized else dtype
    bands, columns = _bands(conv, packing.steps, staged_type.itemsize), packing.columns
    groups = Groups(
        conv.groups, depth // conv.groups, columns.channels, columns.per_set, conv.per_image
    )
    offsets = plan_offsets(conv, bands, depth, range(0, packing.length, packing.group))
    size, weight_type = (
        columns.lanes * packing.steps * packing.group,
        np.int8 if conv.is_quantized else dtype,
    )
    weights = PackedArray(_pack_weights, size, weight_type, packing)
    staged = staged_pixels(bands) * depth + RUN
    column = bands.rows * bands.out_width * LANES
    if conv.is_quantized:
        how, table = conv.requantization(columns)
        plan = table, offsets, bands, groups, conv.flip, conv.zero_point, how
        sums = (column * columns.extra, np.int32), (SPILL, np.int32)
        memory = (staged, staged_type), (column, np.uint8), *sums
        return convolution_step(conv, dense.quantized, weights, columns, plan, memory)
    if max(conv.rows.before, conv.rows.after, conv.columns.before, conv.columns.after) <= 0:
        staged = 0
    settings = offsets, bands, groups, conv.bounds
    return convolution_step(
        conv, dense.plain, weights, columns, settings, [(staged, dtype), (column, dtype)]
    )
