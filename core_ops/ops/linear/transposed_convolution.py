"""Transposed convolution, as ordinary convolutions whose results are woven together.

Along an axis, output q × stride + p (before cropping) is the sum over t of input q − t times tap
p + t × stride. So each phase p is a convolution with stride 1 over the cells q. Phases have one of
two numbers of taps, and those with the same number are computed together, as more channels.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from core_ops.blocks.layout import Image, nchw_flag, via_nhwc
from core_ops.blocks.linear.lowering import FilterView
from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import copying
from core_ops.blocks.window import EXPLICIT, IMPLICIT, Padding, WindowAxis, Windowed
from core_ops.kernels.linear.phases import Weave, weave
from core_ops.model import Array, Operand, Shape
from core_ops.model.types import F32, I32, QU8
from core_ops.ops.linear.weighted import (
    BIAS_DOC,
    DYNAMIC_FIELDS,
    can_dequantize,
    convolution_range,
    is_dynamic,
    layer_step,
    require_bias_scale,
    require_channels,
    require_symmetric,
    require_taps,
    rounded_step,
    rounding_profile,
    weighted_convolution,
    weighted_rows,
)
from core_ops.profiles.rules import Rounding
from core_ops.schema import (
    Example,
    Int,
    Ints,
    Launches,
    Output,
    Step,
    SumOfProducts,
    Tensor,
    Weighted,
    nnapi_rule,
    require,
    require_elements,
    require_equal,
    rule,
    sample,
)


class Spread(NamedTuple):
    """One axis."""

    size: int  # of the input
    taps: int
    stride: int
    cropped: int  # outputs dropped at the start
    outputs: int


class _Phases(NamedTuple):
    first: int
    number: int
    taps: int
    stride: int

    @classmethod
    def of(cls, axis: Spread) -> list["_Phases"]:
        taps, longer = divmod(axis.taps, axis.stride)
        kinds = (0, longer, taps + 1), (longer, axis.stride - longer, taps)
        return [cls(*kind, axis.stride) for kind in kinds if kind[1] and kind[2]]

    def filter_taps(self) -> Array:
        """`[phase, tap]`, in the order that an ordinary convolution meets them."""
        phases = np.arange(self.first, self.first + self.number)
        return phases[:, None] + self.stride * np.arange(self.taps)[::-1]

    def plan(self, axis: Spread) -> tuple[WindowAxis, Weave]:
        first = axis.cropped // self.stride
        cells = (axis.cropped + axis.outputs - 1) // self.stride + 1 - first
        window = WindowAxis(
            axis.size, self.taps, 1, 1, self.taps - 1 - first, first + cells - axis.size
        )
        start = first * self.stride + self.first - axis.cropped
        return window, Weave(cells, self.number, start, self.stride)


@dataclass(frozen=True)
class _PhaseFilters:
    view: FilterView
    down: _Phases
    across: _Phases

    def __call__(self, filter: Array) -> Array:
        rows, columns = self.down.filter_taps(), self.across.filter_taps()
        taps = self.view(filter)[:, rows[:, None, :, None], columns[None, :, None, :]]
        return np.moveaxis(taps, 0, 2).reshape(math.prod(taps.shape[:3]), *taps.shape[3:])


def woven_step(
    convolution: Callable[..., Step],
    view: FilterView,
    image: Image,
    channels: int,
    down: Spread,
    across: Spread,
) -> Step:
    """`convolution` prepares an ordinary one, given a `Convolution`'s view and shapes by name."""
    bias_alone = None
    if down.taps < down.stride or across.taps < across.stride:
        # One window for each image, in the padding.
        above, beside = (WindowAxis(x.size, 1, 1, 1, 1, -x.size) for x in (down, across))
        bias_alone = convolution(
            image=image, rows=above, columns=beside, channels=channels, view=view
        )
    parts = []
    for kinds in itertools.product(_Phases.of(down), _Phases.of(across)):
        (rows, vertical), (columns, horizontal) = kinds[0].plan(down), kinds[1].plan(across)
        depth, own = vertical.phases * horizontal.phases * channels, _PhaseFilters(view, *kinds)
        part = convolution(image=image, rows=rows, columns=columns, channels=depth, view=own)
        size = image.batches * vertical.cells * horizontal.cells * depth
        parts.append((part, size, vertical, horizontal))

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        if bias_alone:
            pixel = scratch((image.batches, 1, 1, channels), out.dtype)
            yield from bias_alone(x, filter, bias, pixel)
            yield copying(pixel, out)
        for part, size, vertical, horizontal in parts:
            cells = scratch(size, out.dtype)
            yield from part(x, filter, bias, cells)
            yield weave.on(cells.view(np.uint8), vertical, horizontal, out.view(np.uint8))

    return step


@via_nhwc
def _prepare(call: "TransposeConv2d") -> Step:
    is_sparse = any(axis.taps < axis.stride for axis in call.spreads(call.output.shape))
    profile = rounding_profile(call, is_sparse and call.padding == Padding.SAME)
    how = convolution_range(profile, asymmetric=True, per_pixel=False) if is_dynamic(call) else None
    rounding = profile.transposed_convolution.of(call.input.type is not QU8)

    def convolution(rounding: Rounding, **shapes: Any) -> Step:
        return layer_step(weighted_convolution(call, call.filter, rounding, dynamic=how, **shapes))

    down, across = call.spreads(call.output.shape)
    shapes = np.asarray, call.image, call.filter.shape[0], down, across
    return rounded_step(
        call.output, rounding, lambda x: woven_step(partial(convolution, x), *shapes)
    )


class TransposeConv2d(Windowed, name="TRANSPOSE_CONV_2D"):
    """Spreads each pixel over a window of the output: the gradient of CONV_2D.

    The pixel at (y, x) adds itself times the filter to the window that starts at
    (y × `stride_height` − `padding_top`, x × `stride_width` − `padding_left`). So padding crops the
    output, whose height is (height − 1) × stride + filter height − top − bottom. A negative
    padding at the right or the bottom extends it. In NNAPI, only the number of batches may be 0.

    With implicit padding, the height and width in `shape` decide the padding, as they would
    for a CONV_2D over that shape; its other two elements are ignored. They must be the size that
    this padding then gives, as NNAPI would return another size than the one asked for. Outside
    NNAPI any size is cropped or extended to, as in LiteRT.

    The arithmetic is that of CONV_2D, with the rule for `transposed_convolution`. The delegate
    declines SAME padding with a filter smaller than the stride. With dynamic range, the input
    always has a zero point.
    """

    filter = Tensor("W", "`[output channels, height, width, depth]`.", rank=4)
    bias = Tensor("B", BIAS_DOC.format("filter"), rank=1)
    shape = Ints("The output's shape, in the input's layout.")
    padding_right = Int("Columns cropped on the right; fewer than 0 extend the output.")
    padding_bottom = Int("Rows cropped at the bottom; fewer than 0 extend the output.")
    nchw = nchw_flag("input", "shape")
    output = Output("T", "The spread images, in the input's layout.")

    types = weighted_rows(_prepare, level=3)
    nnapi_empty = True
    forms = tuple(f"input filter bias {p} activation nchw" for p in (EXPLICIT, f"shape {IMPLICIT}"))
    profile_fields = ("transposed_convolution", "clamp", *DYNAMIC_FIELDS)
    error = SumOfProducts()
    weighted = Weighted("input", "filter", "bias")
    example = Example(
        {
            "input": sample(F32, [[[[1], [2]], [[3], [4]]]]),
            "filter": sample(F32, [[[[1.0], [0.5]], [[0.5], [0.0]]]]),
            "bias": sample(F32, [0]),
            "shape": sample(I32, [1, 4, 4, 1]),
            "padding": 1,
            "stride_width": 2,
            "stride_height": 2,
            "activation": 0,
            "nchw": False,
        }
    )

    def spreads(self, shape: Shape) -> list[Spread]:
        """Down and across. Only implicit padding reads the output's `shape`."""
        axes = (
            (self.image.height, self.filter.shape[1], self.stride_height),
            (self.image.width, self.filter.shape[2], self.stride_width),
        )
        if self.padding is None:
            crops = (self.padding_top, self.padding_bottom), (self.padding_left, self.padding_right)
            return [
                Spread(size, taps, stride, before, (size - 1) * stride + taps - before - after)
                for (size, taps, stride), (before, after) in zip(axes, crops, strict=True)
            ]
        spreads = []
        for (size, taps, stride), asked in zip(axes, Image.of(shape, self.nchw)[1:3], strict=True):
            window = WindowAxis(asked, taps, stride, 1, 0, 0)
            cropped = window.padded_to_same().before if self.padding == Padding.SAME else 0
            spreads.append(Spread(size, taps, stride, cropped, asked))
        return spreads

    @nnapi_rule
    def filter_has_elements(self) -> None:
        require_elements("filter", self.filter)

    @rule
    def has_pixels(self) -> None:
        cause = "has a height or a width of 0; there is no pixel to spread"
        require(self.image.height * self.image.width > 0, "input", cause)

    @rule
    def filter_and_bias_agree(self) -> None:
        require_taps(self.filter)
        require_equal("filter", "depth", self.filter.shape[3], self.image.depth, "that of `input`")
        require_channels("filter", self.filter, 0, self.bias)
        require_symmetric("filter", self.input, self.filter)

    @nnapi_rule
    def scales_agree(self) -> None:
        require_bias_scale("filter", self.input, self.filter, self.bias)

    @rule
    def something_is_left(self) -> None:
        if self.shape is not None:
            require_equal("shape", "length", self.length_of("shape"), 4)
        for axis, name, side in zip(
            self.spreads(self.shape), ("height", "width"), ("bottom", "right"), strict=True
        ):
            culprit = f"padding_{side}" if self.shape is None else "shape"
            require(
                axis.outputs > 0, culprit, f"gives the {name} {axis.outputs}; it must be 1 or more"
            )

    @nnapi_rule
    def shape_follows_from_the_padding(self) -> None:
        if self.padding is None:
            return
        for axis, name in zip(self.spreads(self.shape), ("height", "width"), strict=True):
            low = high = (axis.size - 1) * axis.stride + axis.taps
            if self.padding == Padding.SAME:
                low, high = (axis.size - 1) * axis.stride + 1, axis.size * axis.stride
            wanted = f"be {low}" if low == high else f"lie from {low} to {high}"
            cause = (
                f"has {name} {axis.outputs}; with this input, stride and padding it must {wanted}"
            )
            require(low <= axis.outputs <= high, "shape", cause)

    def takes_quantized_weights(self, weights: Operand) -> bool:
        return can_dequantize(weights, 0)

    def shapes(self) -> list[Shape]:
        height, width = (axis.outputs for axis in self.spreads(self.shape))
        return [Image(self.image.batches, height, width, self.filter.shape[0]).shape(self.nchw)]
