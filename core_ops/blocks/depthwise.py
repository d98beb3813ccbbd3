"""Preparing a layer whose groups have one input channel each."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from core_ops.blocks.depthwise_bytes import byte_step
from core_ops.blocks.layer import (
    Columns,
    FilterView,
    Layer,
    layer_step,
)
from core_ops.blocks.memory import Derived, scratch
from core_ops.blocks.steps import bits, copying
from core_ops.kernels import depthwise
from core_ops.kernels.depthwise import Part
from core_ops.kernels.vector import LANES
from core_ops.model import Array
from core_ops.schema import Launches, Step


def _pack_weights(filter: Array, view: FilterView, out: Array) -> None:
    filters = view(filter)
    out[...] = np.moveaxis(filters[Columns(len(filters)).lane_channels()], 1, -1).reshape(-1)


def _tail(layer: Layer) -> Part:
    """The last rows, from the first whose whole vectors could reach past the end of a tensor."""
    down, images = layer.rows, layer.image.batches
    pitch, line = layer.image.width * layer.channels, layer.columns.outputs * layer.channels

    def input_row(index: int, offset: int) -> int:
        image, row = divmod(index, down.outputs)
        return image * down.size + min(max(down.start(row) + offset, 0), down.size)

    def overruns(index: int) -> bool:
        unread = (images * down.size - input_row(index, down.extent)) * pitch
        return min(unread, (end - index - 1) * line) < LANES

    end = images * down.outputs
    first = bisect_left(range(end), True, key=overruns)
    return Part(first, end, input_row(first, 0) * pitch, first * line)


def _float_step(layer: Layer) -> Step:
    axes = [depthwise.Axis(*sweep[:-1], sweep.outputs) for sweep in (layer.rows, layer.columns)]
    columns = Columns(layer.channels)
    size = columns.lanes * layer.rows.taps * layer.columns.taps
    weights = Derived(_pack_weights, [layer.filter], size, np.float32, layer.view)

    def part_step(part: Part) -> Step:
        settings = part, *axes, layer.channels, layer.bounds
        return layer_step(layer, depthwise.plain, weights, columns, settings, [])

    if layer.channels >= LANES:
        return part_step(Part(0, layer.image.batches * layer.rows.outputs, 0, 0))
    tail = _tail(layer)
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


def depthwise_step(layer: Layer) -> Step:
    """The step `(x, filter, bias, out)`. A depth multiplier first repeats the input's channels."""
    times = layer.channels // layer.image.depth
    image = layer.image._replace(depth=layer.channels)
    prepare = byte_step if layer.is_quantized else _float_step
    channelwise = prepare(replace(layer, image=image, groups=layer.channels).trimmed().laid_flat())

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        repeated = scratch(x.size * times, x.dtype)
        yield depthwise.repeat_elements.on(bits(x.reshape(-1)), times, bits(repeated))
        yield from channelwise(repeated, filter, bias, out)

    return step if times > 1 else channelwise
