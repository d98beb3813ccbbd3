"""Preparing a layer for the dense kernels."""

from dataclasses import replace

import numpy as np

from core_ops.blocks.linear.lowering import (
    Columns,
    Convolution,
    FilterView,
    in_lanes,
    lane_numbers,
    padded_width,
    plan_bands,
    plan_offsets,
    residual_and_output,
    shared_rows,
    staged_pixels,
    weight_totals,
)
from core_ops.blocks.linear.weights import Weights, sign_flip
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.steps import bits
from core_ops.kernels.jit import Launch
from core_ops.kernels.linear import dense, dynamic, integer
from core_ops.kernels.linear.bands import RUN, Bands
from core_ops.kernels.linear.dense import Groups
from core_ops.kernels.linear.requantize import SPILL, TABLE_ROWS
from core_ops.kernels.vector import LANES
from core_ops.kernels.vector.dot import GROUP
from core_ops.kernels.vector.targets import TARGET
from core_ops.model import Array
from core_ops.model.limits import LIMITS, round_up
from core_ops.schema import Launches, Step

_BAND_BYTES = 16 * 1024  # of input and output, which every column goes over again
_BAND_PIXELS = 48, 128  # enough to repay reading the weights; few enough to keep the sums near
_THREAD_PIXELS = 16  # with fewer each, threads share a layer by columns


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
        bands = bands._replace(rows=min(whole_tiles, down.outputs))
    if down.outputs * width < _THREAD_PIXELS * LIMITS.get().threads:
        return bands
    return bands._replace(rows=shared_rows(conv, bands.rows))


class _Layer:
    """What the dense kernels share. `excess` is the weight in an extra column, if not 0."""

    def __init__(self, conv: Convolution, excess: int = 0, *, may_stack: bool = True) -> None:
        conv = conv.trimmed().stacked() if may_stack else conv.trimmed()
        self.conv = conv = replace(conv, dot_flip=TARGET.dot_flip(GROUP))
        self.weights = Weights(conv, excess)
        packing, depth = self.weights.packing, conv.image.depth
        self.columns = packing.columns
        self.staged_type = conv.staged_type
        self.bands = bands = _bands(conv, packing.steps, self.staged_type.itemsize)
        self.offsets = plan_offsets(conv, bands, depth, range(0, packing.length, packing.group))
        self.staged_size = staged_pixels(bands) * depth + RUN
        self.column_size = bands.rows * bands.out_width * LANES

    def work(self, groups: Groups) -> tuple[int, float]:
        """A launch's units and cycles."""
        bands = self.bands
        pixels = bands.images * bands.out_height * bands.out_width
        vectors = groups.number * -(-groups.channels // LANES)
        # Reading the weights costs as much as a few pixels, and storing a result as a few steps.
        cycles = (pixels + 3 * bands.number) * vectors * (bands.steps + 4)
        return bands.number * groups.number * groups.strips, cycles

    def byte_memory(self, result_type: type) -> tuple[Array, ...]:
        """An 8-bit kernel's `staged`, `spare`, `excess` and `spill`."""
        return (
            scratch(self.staged_size, self.staged_type),
            scratch(self.column_size, result_type),
            scratch(self.column_size * self.columns.extra, np.int32),
            scratch(SPILL, np.int32),
        )


def _plain_step(layer: _Layer) -> Step:
    conv, dtype = layer.conv, layer.staged_type
    padding = max(conv.rows.before, conv.rows.after, conv.columns.before, conv.columns.after)

    def step(x: Array, filter: Array, bias: Array | None, *ends: Array) -> Launches:
        residual, out = residual_and_output(ends)
        packed = yield from layer.weights.packed(filter)
        initial = yield from in_lanes(bias, layer.columns, dtype)
        staged = scratch(layer.staged_size * (padding > 0), dtype)
        spare = scratch(layer.column_size, dtype)

        def launch(weights: Array, first: int, groups: Groups) -> Launch:
            plan = layer.offsets, layer.bands, groups, conv.bounds, conv.tail, residual[first:]
            arrays = x.reshape(-1), weights, initial[first:]
            return dense.plain.over(*layer.work(groups), *arrays, *plan, staged, spare, out[first:])

        yield from layer.weights.launches(packed, launch)

    return step


def _quantized_step(layer: _Layer) -> Step:
    conv = layer.conv
    how, table = conv.requantization(layer.columns)

    def step(x: Array, filter: Array, bias: Array | None, out: Array) -> Launches:
        packed, memory = (yield from layer.weights.packed(filter)), layer.byte_memory(np.uint8)
        initial = yield from layer.weights.byte_biases(filter, packed, bias)

        def launch(weights: Array, first: int, groups: Groups) -> Launch:
            arrays = bits(x).reshape(-1), weights, initial[first:], table[first * TABLE_ROWS :]
            plan = layer.offsets, layer.bands, groups, conv.flip, conv.zero_point, how
            results = bits(out).reshape(-1)[first:]
            return dense.quantized.over(*layer.work(groups), *arrays, *plan, *memory, results)

        yield from layer.weights.launches(packed, launch)

    return step


def dense_step(conv: Convolution) -> Step:
    """The step `(x, filter, bias, out)`. Beside a float input, a filter may be quantized."""
    if not conv.takes_bytes:
        return _plain_step(_Layer(conv))
    return _quantized_step(_Layer(conv, conv.filter.zero_point - sign_flip(conv.filter)))


def _pack_totals(
    filter: Array, zero_points: Array, view: FilterView, columns: Columns, flip: int, out: Array
) -> None:
    """`out` gets the kernel's `totals` and `filter_zeros`."""
    zero_points = zero_points.astype(np.int32)
    out[0] = lane_numbers(weight_totals(filter, view, zero_points), columns)
    out[1] = lane_numbers(zero_points - flip, columns)


def _pack_own_totals(
    filter: Array, zero_point: int, view: FilterView, columns: Columns, flip: int, out: Array
) -> None:
    _pack_totals(filter, np.array([zero_point]), view, columns, flip, out)


def integer_step(
    conv: Convolution,
    *,
    per_image: bool = False,
    per_pixel: bool = False,
    order: int = dynamic.JOINT,
    has_filter_zero_points: bool = False,
) -> Step:
    """The step `(x, scales, zero_points, filter, bias, out)`, for bytes whose quantization comes
    with each run. `zero_points` are int32: one, or one for each image, or for each pixel.

    With `scales` of None, `out` gets the int32 sums and there is no bias. With
    `has_filter_zero_points` the step takes those next, and last it may take the filter's scales:
    one, or one for each output channel.
    """
    flip = sign_flip(conv.filter)
    excess = has_filter_zero_points or conv.filter.zero_point != flip
    layer = _Layer(conv, int(excess), may_stack=not per_image)
    conv, columns = layer.conv, layer.columns
    lift = conv.zero_point - conv.input.zero_point
    ranges = integer.Ranges(per_image, per_pixel, conv.flip, lift)
    how = dynamic.Scaling(order, *conv.bounds)
    own_scales = np.array(conv.filter.channel_scales or [conv.filter.scale], np.float32)
    factors = lane_numbers(own_scales, columns)
    shape, options = (2, columns.lanes), (conv.view, columns, flip)
    totals = PackedArray(_pack_own_totals, shape, np.int32, conv.filter.zero_point, *options)
    if has_filter_zero_points:
        totals = PackedArray(_pack_totals, shape, np.int32, *options)

    def step(
        x: Array, scales: Array | None, zero_points: Array, filter: Array, bias: Array | None,
        out: Array, filter_zeros: Array | None = None, filter_scales: Array | None = None,
    ) -> Launches:  # fmt: skip
        zeros = [filter_zeros] if has_filter_zero_points else []
        packed = yield from layer.weights.packed(filter)
        if not zeros and layer.weights.computed_matrices(filter):
            own_zeros = np.full(columns.lanes, conv.filter.zero_point - flip, np.int32)
            tables = [(yield from layer.weights.less_totals(None, -1, packed)), own_zeros]
        else:
            tables = [*(yield from totals(filter, *zeros))]
        tables.append(
            factors
            if filter_scales is None
            else (yield from in_lanes(filter_scales, columns, np.float32))
        )
        tables.append((yield from in_lanes(bias, columns, np.float32)))
        given = bits(x).reshape(-1), factors[:0] if scales is None else scales, zero_points
        memory, results = layer.byte_memory(np.float32), out.reshape(-1).view(np.float32)

        def launch(weights: Array, first: int, groups: Groups) -> Launch:
            plan = layer.offsets, layer.bands, groups, ranges, how
            own = [table[first:] for table in tables]
            arguments = *given, weights, *own, *plan, *memory, results[first:]
            return integer.sums.over(*layer.work(groups), *arguments)

        yield from layer.weights.launches(packed, launch)

    return step
