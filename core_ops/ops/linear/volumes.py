"""Convolutions over volumes, as ones over images whose channels hold each window's frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from core_ops.blocks.layout import Image
from core_ops.blocks.linear.dense import dense_step
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import ACTIVATION_DOC, Activation
from core_ops.blocks.steps import clearing, copying
from core_ops.blocks.window import Padding, WindowAxis
from core_ops.model import Array, Shape
from core_ops.model.limits import allocate
from core_ops.model.types import F32, I32
from core_ops.ops.linear.transposed_convolution import Spread, woven_step
from core_ops.ops.linear.weighted import weighted_convolution
from core_ops.profiles.rules import Rounding
from core_ops.schema import (
    Choice,
    Example,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    SumOfProducts,
    Tensor,
    Weighted,
    require,
    require_elements,
    require_equal,
    rule,
    sample,
)

_AXES = "number of frames", "height", "width"
_ANY_DILATION = 16  # a larger one must lie within a transposed convolution's output
_ONES = sample(I32, [1, 1, 1])
_EXAMPLE = {
    "input": sample(F32, [[[[[1], [2]]], [[[3], [4]]]]]),
    "filter": sample(F32, [[[[[1.0]]]], [[[[0.5]]]]]),
    "bias": sample(F32, [0]),
    "padding": 2,
    "strides": _ONES,
    "dilations": _ONES,
    "activation": 0,
}


@dataclass(frozen=True)
class _Filters:
    channel_axis: int
    dilations: Shape = (1, 1)  # as zeros between the taps

    def __call__(self, filter: Array) -> Array:
        taps = np.moveaxis(filter, (self.channel_axis, 0), (0, 3))
        (channels, height, width, *_), (down, across) = taps.shape, self.dilations
        size = (height - 1) * down + 1, (width - 1) * across + 1
        spread = allocate((channels, *size, *taps.shape[3:]), filter.dtype)
        spread[...] = 0
        spread[:, ::down, ::across] = taps
        return spread.reshape(channels, *size, -1)


def _met_by_tap(frames: WindowAxis, tap: int) -> tuple[slice, slice] | None:
    """The windows in which a tap is not over padding, and the frames that it meets there."""
    offset = tap * frames.dilation - frames.before
    first = max(-(offset // frames.stride), 0)
    end = min((frames.size - 1 - offset) // frames.stride + 1, frames.outputs)
    met = slice(
        first * frames.stride + offset, (end - 1) * frames.stride + offset + 1, frames.stride
    )
    return (slice(first, end), met) if first < end else None


def _stacking(call: "_Volumes", frames: WindowAxis, layer: Step, *, is_transposed: bool) -> Step:
    batches, count = call.output.shape[:2]
    height, width, depth = call.input.shape[2:]

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        stack = scratch((batches, count, height, width, frames.taps, depth), x.dtype)
        yield clearing(stack)
        for tap in range(frames.taps):
            if slices := _met_by_tap(frames, tap):
                target, source = slices[::-1] if is_transposed else slices
                yield copying(x[:, source], stack[:, target, :, :, tap])
        yield from layer(stack, filter, bias, out.reshape(-1, *out.shape[2:]))

    return step


def _layer(call: "_Volumes", **shapes: Any) -> Step:
    return dense_step(weighted_convolution(call, call.filter, Rounding.FLOAT32, **shapes))


def _prepare(call: "Conv3d") -> Step:
    frames, rows, columns = call.window_axes(call.input.shape)
    shapes = {"image": call.stacked(), "rows": rows, "columns": columns}
    layer = _layer(call, channels=call.bias.size, view=_Filters(4), **shapes)
    return _stacking(call, frames, layer, is_transposed=False)


def _prepare_transposed(call: "TransposeConv3d") -> Step:
    frames, *others = call.window_axes(call.output.shape)
    down, across = (Spread(x.outputs, x.extent, x.stride, x.before, x.size) for x in others)
    view = _Filters(3, call.dilations[1:])
    layer = woven_step(
        lambda **shapes: _layer(call, **shapes), view, call.stacked(), call.bias.size, down, across
    )
    return _stacking(call, frames, layer, is_transposed=True)


class _Volumes(Operation):
    input = Tensor("T", "`[batches, frames, height, width, depth]`.", rank=5)
    filter = Tensor("T", "`[frames, height, width, depth, output channels]`.", rank=5)
    bias = Tensor("T", "One for each output channel.", rank=1)
    padding = Choice(Padding, "SAME pads so that ceil(size / stride) windows fit; VALID does not.")
    strides = Ints("Frames, rows and columns from one window to the next.")
    dilations = Ints("Frames, rows and columns from one tap to the next.")
    activation = Choice(Activation, ACTIVATION_DOC)
    output = Output("T", "`[batches, frames, height, width, output channels]`.")

    profile_fields = ("clamp",)
    error = SumOfProducts()
    weighted = Weighted("input", "filter", "bias")

    def window_axes(self, shape: Shape) -> list[WindowAxis]:
        """Over a volume of that shape."""
        parts = shape[1:4], self.filter.shape[:3], self.strides, self.dilations
        axes = [WindowAxis(*axis, before=0, after=0) for axis in zip(*parts, strict=True)]
        return [x.padded_to_same() for x in axes] if self.padding == Padding.SAME else axes

    def stacked(self) -> Image:
        batches, frames = self.output.shape[:2]
        height, width, depth = self.input.shape[2:]
        return Image(batches * frames, height, width, self.filter.shape[0] * depth)

    def require_filter(self, depth_axis: int, channel_axis: int) -> None:
        require_elements("filter", self.filter)
        shape = self.filter.shape
        require_equal("filter", "depth", shape[depth_axis], self.input.shape[4], "that of `input`")
        why = "the output channels of `filter`"
        require_equal("bias", "length", self.bias.shape[0], shape[channel_axis], why)

    @rule
    def steps_are_positive(self) -> None:
        for name in "strides", "dilations":
            require_equal(name, "length", self.length_of(name), 3)
        for name, steps in ("strides", self.strides), ("dilations", self.dilations):
            require(min(steps) >= 1, name, f"holds {min(steps)}; each must be 1 or more")


class Conv3d(_Volumes, name="CONV_3D"):
    """Convolves volumes, such as the frames of a video, with filters that span their channels.

    NNAPI has no such operation; it is LiteRT's. Padding and arithmetic are those of CONV_2D.
    """

    types = (Row(T=F32, level=None, prepare=_prepare),)
    example = Example(_EXAMPLE)

    @rule
    def filter_and_bias_agree(self) -> None:
        self.require_filter(depth_axis=3, channel_axis=4)

    def shapes(self) -> list[Shape]:
        axes = self.window_axes(self.input.shape)
        for name, axis in zip(_AXES, axes, strict=True):
            cause = f"has {name} {axis.size}; the window needs {axis.extent} or more"
            require(self.padding == Padding.SAME or axis.size >= axis.extent, "input", cause)
        return [(self.input.shape[0], *(x.outputs for x in axes), self.filter.shape[4])]


class TransposeConv3d(_Volumes, name="TRANSPOSE_CONV_3D"):
    """Spreads each element of a volume over a window of the output: the gradient of CONV_3D.

    NNAPI has no such operation; it is LiteRT's CONV_3D_TRANSPOSE. A CONV_3D over `shape`, with this
    padding and these steps, must give the input's frames, height and width. A dilation above 16
    must not exceed the output's size. The arithmetic is that of CONV_2D.
    """

    filter = Tensor("T", "`[frames, height, width, output channels, depth]`.", rank=5)
    shape = Ints("The output's shape.")

    types = (Row(T=F32, level=None, prepare=_prepare_transposed),)
    example = Example(_EXAMPLE | {"shape": sample(I32, [1, 3, 1, 2, 1])})

    @rule
    def filter_and_bias_agree(self) -> None:
        self.require_filter(depth_axis=4, channel_axis=3)
        require_equal("shape", "length", self.length_of("shape"), 5)

    def shapes(self) -> list[Shape]:
        ends = self.input.shape[0], self.filter.shape[3]
        require_equal("shape", "batches and channels", (self.shape[0], self.shape[4]), ends)
        axes = self.window_axes(self.shape)
        for name, axis, size in zip(_AXES, axes, self.input.shape[1:4], strict=True):
            cause = (
                f"has {name} {axis.size}, in which {axis.outputs} windows fit; `input` has {size}"
            )
            require((axis.outputs == size) & (axis.outputs > 0), "shape", cause)
            most = max(axis.size, _ANY_DILATION)
            cause = f"holds {axis.dilation}; for this output it may be {most} at most"
            require(axis.dilation <= most, "dilations", cause)
        return [tuple(self.shape)]
