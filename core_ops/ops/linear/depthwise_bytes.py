"""Preparing a depthwise layer of 8-bit inputs. Its kernel explains units and blocks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core_ops.blocks.linear.lowering import (
    Convolution,
    FilterView,
    byte_biases,
    padded_width,
    pixel_grid,
    plan_bands,
    shared_rows,
    staged_pixels,
)
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.steps import bits
from core_ops.kernels.linear.bands import RUN, Bands
from core_ops.kernels.linear.depthwise_bytes import BLOCK, NARROW, ROWS, Units, quantized
from core_ops.kernels.linear.requantize import SPILL
from core_ops.kernels.vector import LANES
from core_ops.kernels.vector.dot import GROUP
from core_ops.kernels.vector.targets import TARGET
from core_ops.model import Array
from core_ops.model.limits import round_up
from core_ops.schema import Launches, Step

_BAND_BYTES = 64 * 1024  # of a band's padded input
_MOST_BLOCKS = 12  # in a unit of several pixels
_MOST_PHASES = 4
_WASTE = 1.08  # that a shorter unit, with its smaller tables, is worth


class _Blocks(NamedTuple):
    channels: int
    pixels: int  # in a unit

    @property
    def number(self) -> int:
        return -(-self.channels * self.pixels // BLOCK)

    @property
    def lanes(self) -> int:
        return self.number * BLOCK

    def lane_channels(self) -> Array:
        """The channel in each `[column, lane]`."""
        last = max(self.channels * self.pixels - BLOCK, 0)
        starts = np.minimum(np.arange(self.number) * BLOCK, last)
        order = np.arange(BLOCK).reshape(-1, 4, 4).swapaxes(0, 1).reshape(4, LANES)
        return np.reshape((starts[:, None, None] + order) % self.channels, (-1, LANES))


def _phases(conv: Convolution) -> int:
    stride = conv.columns.stride
    return stride if 1 < stride <= _MOST_PHASES and conv.channels <= NARROW else 0


def _blocks(conv: Convolution) -> _Blocks:
    width = conv.columns.outputs
    are_adjacent = conv.columns.stride == 1 or _phases(conv)
    most = min(_MOST_BLOCKS * BLOCK // conv.channels, width) if are_adjacent else 1
    pixels = np.arange(1, max(most, 1) + 1)
    costs = -(-width // pixels) * -(-conv.channels * pixels // BLOCK)
    return _Blocks(conv.channels, int(pixels[np.argmax(costs <= costs.min() * _WASTE)]))


def _pack_weights(
    filter: Array, view: FilterView, zero_point: int, blocks: _Blocks, out: Array
) -> None:
    group, out[...] = 4 // out.itemsize, 0
    filters = view(filter).reshape(blocks.channels, -1).astype(np.int16) - zero_point
    if not filters.size:
        return
    lanes = blocks.lane_channels().reshape(-1, 4, LANES)
    steps = out.reshape(blocks.number, -1, 4, LANES, group)
    for column in range(4):
        steps[:, 0, column, :, column * group // 4] = filters[lanes[:, column], 0]
    for place in range(group):
        own = np.moveaxis(filters[:, 1 + place :: group][lanes], -1, 1)
        steps[:, 1 : 1 + own.shape[1], ..., place] = own


def _walk(conv: Convolution, pixels: int, steps: int) -> tuple[Bands, Units]:
    down, phases, per_row = conv.rows, _phases(conv), -(-conv.columns.outputs // pixels)
    pitch, shared = round_up(padded_width(conv.columns), phases or 1), down.extent - down.stride
    fewest = max(2 * shared // down.stride, -(-4 * ROWS // per_row))
    rows = max((_BAND_BYTES // (pitch * conv.channels) - shared) // down.stride, fewest)
    bands = plan_bands(conv, rows, steps)._replace(pitch=pitch)
    bands = bands._replace(rows=shared_rows(conv, bands.rows))
    plane = staged_pixels(bands) // (phases or 1)
    return bands, Units(pixels * conv.channels, per_row, phases, plane)


def _offsets(conv: Convolution, bands: Bands, units: Units, group: int, half: int) -> list[Array]:
    """The kernel's `taps`, `sources` and `targets`. The phases lie `half` bytes into `staged`."""
    down, across, pixels = conv.rows, conv.columns, units.length // conv.channels
    columns = np.arange(across.taps) * across.dilation + bands.left - across.before
    window = pixel_grid(down.taps, down.dilation * bands.pitch, columns)
    taps = np.pad(window, (0, 1 + (bands.steps - 1) * group - window.size))
    lefts = np.minimum(np.arange(units.per_row) * pixels, across.outputs - pixels)
    sources = pixel_grid(bands.rows, down.stride * bands.pitch, lefts * across.stride)
    targets = pixel_grid(bands.rows, across.outputs, lefts)
    if phases := units.phases:
        taps, sources = taps % phases * units.plane + taps // phases, sources // phases
    depth = conv.channels
    return [taps * depth + half * bool(phases), sources * depth, targets * depth]


def byte_step(conv: Convolution) -> Step:
    """The step `(x, filter, bias, out)`, for as many input channels as output channels."""
    lowest, highest = (end - conv.filter.zero_point for end in conv.filter.type.range)
    group, blocks = GROUP if lowest >= -128 and highest <= 127 else 2, _blocks(conv)
    conv = replace(conv, dot_flip=TARGET.dot_flip(group))
    steps = 1 + max(-(-(conv.rows.taps * conv.columns.taps - 1) // group), 0)
    bands, units = _walk(conv, blocks.pixels, steps)
    staged = round_up(staged_pixels(bands) * conv.channels + RUN, BLOCK)
    offsets = _offsets(conv, bands, units, group, staged)
    size, dtype = blocks.lanes * steps * group, f"i{4 // group}"
    options = conv.view, conv.filter.zero_point, blocks
    weights = PackedArray(_pack_weights, size, dtype, *options)
    how, table = conv.requantization(blocks)
    plan = table, *offsets, bands, units, conv.flip, conv.zero_point, how
    spare = bands.rows * bands.out_width * conv.channels + BLOCK if units.length < BLOCK else 0
    memory = (staged * (2 if units.phases else 1), np.uint8), (spare, np.uint8), (SPILL, np.int32)

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        packed = (yield from weights(filter)), (yield from byte_biases(conv, blocks, filter, bias))
        spaces = [scratch(*request) for request in memory]
        arrays = bits(x).reshape(-1), *packed, *plan, *spaces, bits(out).reshape(-1)
        yield quantized.over(bands.number * blocks.number, out.size * (steps + 4) / LANES, *arrays)

    return step
