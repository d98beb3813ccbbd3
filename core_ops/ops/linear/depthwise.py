"""Preparing a layer whose groups have one input channel each."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from core_ops.blocks.linear.lowering import Columns, Convolution, FilterView, in_lanes
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.steps import bits, copying
from core_ops.kernels.linear import depthwise
from core_ops.kernels.linear.depthwise import Part
from core_ops.kernels.vector import LANES
from core_ops.model import Array
from core_ops.ops.linear.depthwise_bytes import byte_step
from core_ops.schema import Launches, Step


def _pack_weights(filter: Array, view: FilterView, out: Array) -> None:
    filters = view(filter)
    out[...] = np.moveaxis(filters[Columns(len(filters)).lane_channels()], 1, -1).reshape(-1)


def _tail(conv: Convolution) -> Part:
    """The last rows, from the first whose whole vectors could reach past the end of a tensor."""
    down, images = conv.rows, conv.image.batches
    pitch, line = conv.image.width * conv.channels, conv.columns.outputs * conv.channels

    def input_row(index: int, offset: int) -> int:
        image, row = divmod(index, down.outputs)
        return image * down.size + min(max(down.start(row) + offset, 0), down.size)

    def overruns(index: int) -> bool:
        unread = (images * down.size - input_row(index, down.extent)) * pitch
        return min(unread, (end - index - 1) * line) < LANES

    end = images * down.outputs
    first = bisect_left(range(end), True, key=overruns)
    return Part(first, end, input_row(first, 0) * pitch, first * line)


def _float_step(conv: Convolution) -> Step:
    axes = [depthwise.Axis(*axis[:-1], axis.outputs) for axis in (conv.rows, conv.columns)]
    columns = Columns(conv.channels)
    size = columns.lanes * conv.rows.taps * conv.columns.taps
    weights = PackedArray(_pack_weights, size, np.float32, conv.view)

    def part_step(part: Part) -> Step:
        rows = part.end - part.first
        cycles = rows * conv.columns.outputs * size / LANES
        work = rows * columns.per_set, cycles * (conv.channels >= LANES)

        def step(x: Array, filter: Array, bias: Array | None, out: Array) -> Launches:
            packed = (yield from weights(filter)), (yield from in_lanes(bias, columns, np.float32))
            settings = part, *axes, conv.channels, conv.bounds, conv.multiplies_padding
            yield depthwise.plain.over(*work, x.reshape(-1), *packed, *settings, out.reshape(-1))

        return step

    if conv.channels >= LANES:
        return part_step(Part(0, conv.image.batches * conv.rows.outputs, 0, 0))
    tail = _tail(conv)
    head_step, tail_step = part_step(Part(0, tail.first, 0, 0)), part_step(tail)

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        if tail.first:
            yield from head_step(x, filter, bias, out)
        x, out = x.reshape(-1)[tail.inputs_before :], out.reshape(-1)[tail.outputs_before :]
        source, target = (scratch(array.size + LANES, np.float32) for array in (x, out))
        yield copying(x, source[: x.size])
        yield from tail_step(source, filter, bias, target)
        yield copying(target[: out.size], out)

    return step


def depthwise_step(conv: Convolution) -> Step:
    """The step `(x, filter, bias, out)`. A depth multiplier first repeats the input's channels."""
    times = conv.channels // conv.image.depth
    image = conv.image._replace(depth=conv.channels)
    prepare = byte_step if conv.takes_bytes else _float_step
    channelwise = prepare(replace(conv, image=image, groups=conv.channels).trimmed().laid_flat())

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        repeated = scratch(x.size * times, x.dtype)
        yield depthwise.repeat_elements.on(bits(x.reshape(-1)), times, bits(repeated))
        yield from channelwise(repeated, filter, bias, out)

    return step if times > 1 else channelwise
