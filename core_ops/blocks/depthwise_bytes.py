"""Preparing a depthwise layer of 8-bit inputs. Its kernel explains units and blocks."""

from typing import NamedTuple

import numpy as np

from core_ops.blocks.layer import (
    FilterView,
    Layer,
    layer_step,
    padded_width,
    pixel_grid,
    plan_bands,
    round_up,
    staged_pixels,
)
from core_ops.blocks.memory import Derived
from core_ops.kernels.bands import RUN, Bands
from core_ops.kernels.depthwise_bytes import BLOCK, NARROW, ROWS, Units, quantized
from core_ops.kernels.requantize import SPILL
from core_ops.kernels.vector import LANES
from core_ops.kernels.vector.dot import GROUP
from core_ops.model import Array
from core_ops.schema import Step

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


def _phases(layer: Layer) -> int:
    stride = layer.columns.stride
    return stride if 1 < stride <= _MOST_PHASES and layer.channels <= NARROW else 0


def _blocks(layer: Layer) -> _Blocks:
    width = layer.columns.outputs
    are_adjacent = layer.columns.stride == 1 or _phases(layer)
    most = min(_MOST_BLOCKS * BLOCK // layer.channels, width) if are_adjacent else 1
    pixels = np.arange(1, max(most, 1) + 1)
    costs = -(-width // pixels) * -(-layer.channels * pixels // BLOCK)
    return _Blocks(layer.channels, int(pixels[np.argmax(costs <= costs.min() * _WASTE)]))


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


def _walk(layer: Layer, pixels: int, steps: int) -> tuple[Bands, Units]:
    down, phases, per_row = layer.rows, _phases(layer), -(-layer.columns.outputs // pixels)
    pitch, shared = round_up(padded_width(layer.columns), phases or 1), down.extent - down.stride
    fewest = max(2 * shared // down.stride, -(-4 * ROWS // per_row))
    rows = max((_BAND_BYTES // (pitch * layer.channels) - shared) // down.stride, fewest)
    bands = plan_bands(layer, rows, steps)._replace(pitch=pitch)
    plane = staged_pixels(bands) // (phases or 1)
    return bands, Units(pixels * layer.channels, per_row, phases, plane)


def _offsets(layer: Layer, bands: Bands, units: Units, group: int, half: int) -> list[Array]:
    """The kernel's `taps`, `sources` and `targets`. The phases lie `half` bytes into `staged`."""
    down, across, pixels = layer.rows, layer.columns, units.length // layer.channels
    columns = np.arange(across.taps) * across.dilation + bands.left - across.before
    window = pixel_grid(down.taps, down.dilation * bands.pitch, columns)
    taps = np.pad(window, (0, 1 + (bands.steps - 1) * group - window.size))
    lefts = np.minimum(np.arange(units.per_row) * pixels, across.outputs - pixels)
    sources = pixel_grid(bands.rows, down.stride * bands.pitch, lefts * across.stride)
    targets = pixel_grid(bands.rows, across.outputs, lefts)
    if phases := units.phases:
        taps, sources = taps % phases * units.plane + taps // phases, sources // phases
    depth = layer.channels
    return [taps * depth + half * bool(phases), sources * depth, targets * depth]


def byte_step(layer: Layer) -> Step:
    """The step `(x, filter, bias, out)`, for as many input channels as output channels."""
    lowest, highest = (end - layer.filter.zero_point for end in layer.filter.type.range)
    group, blocks = GROUP if lowest >= -128 and highest <= 127 else 2, _blocks(layer)
    steps = 1 + max(-(-(layer.rows.taps * layer.columns.taps - 1) // group), 0)
    bands, units = _walk(layer, blocks.pixels, steps)
    staged = round_up(staged_pixels(bands) * layer.channels + RUN, BLOCK)
    offsets = _offsets(layer, bands, units, group, staged)
    size, dtype = blocks.lanes * steps * group, f"i{4 // group}"
    options = layer.view, layer.filter.zero_point, blocks
    weights = Derived(_pack_weights, [layer.filter], size, dtype, *options)
    how, table = layer.requantization(blocks)
    plan = table, *offsets, bands, units, layer.flip, layer.zero_point, how
    spare = bands.rows * bands.out_width * layer.channels + BLOCK if units.length < BLOCK else 0
    memory = (staged * (2 if units.phases else 1), np.uint8), (spare, np.uint8), (SPILL, np.int32)
    return layer_step(layer, quantized, weights, blocks, plan, memory)
