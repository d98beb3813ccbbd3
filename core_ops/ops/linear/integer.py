"""Layers of plain 8-bit integers, whose zero points and scales are inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from core_ops.blocks.broadcasting import broadcast_shape
from core_ops.blocks.linear.dense import integer_step
from core_ops.blocks.linear.dynamic import scaling_sums
from core_ops.blocks.linear.lowering import Convolution, FilterView, MatrixFilters, repeat_into
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.quantization.conversion import Activation
from core_ops.blocks.steps import bits, copying
from core_ops.blocks.window import EXPLICIT, Windowed
from core_ops.kernels.elementwise import cast
from core_ops.kernels.linear import dynamic
from core_ops.kernels.vector import LANES
from core_ops.kernels.vector.dot import REDUCED_LIMIT
from core_ops.model import Array, Operand, OperandType, Shape
from core_ops.model.limits import round_up
from core_ops.model.types import F32, I32
from core_ops.ops.linear.depthwise import depthwise_step
from core_ops.ops.linear.matrix import product_shapes
from core_ops.ops.linear.weighted import require_groups, require_taps
from core_ops.profiles.rules import Rounding
from core_ops.schema import (
    Bool,
    Example,
    Int,
    Launches,
    Operation,
    OptionalTensor,
    Output,
    Prepare,
    Row,
    Step,
    SumOfProducts,
    Tensor,
    require,
    require_equal,
    require_rank,
    rule,
    sample,
)

_U8, _I8 = _BYTES = OperandType.TENSOR_UINT8, OperandType.TENSOR_INT8
_TENSORS = "input filter input_zero_point filter_zero_point input_scale filter_scale bias"


def _rows(prepare: Prepare) -> tuple[Row, ...]:
    return (
        Row(T=_BYTES, W=_BYTES, R=I32, level=None, prepare=prepare),
        Row(T=_BYTES, W=_BYTES, S=F32, R=F32, level=None, prepare=prepare),
    )


class _IntegerLayer(Operation):
    input = Tensor("T", "`[..., rows, depth]`, or `[depth]`.")
    filter = Tensor("W", "`[..., depth, channels]`, or `[depth]`.")
    input_zero_point = OptionalTensor("T", "One number; 0 if it is omitted.", rank=(0, 1))
    filter_zero_point = OptionalTensor("W", "One, or one for each channel.", rank=(0, 1))
    input_scale = OptionalTensor("S", "One number. It makes the output floats.", rank=(0, 1))
    filter_scale = OptionalTensor("S", "One, or one for each channel.", rank=(0, 1))
    bias = OptionalTensor("S", "One, or one for each channel.", rank=(0, 1))
    output = Output("R", "The sums, or with `input_scale` the floats that they stand for.")

    error = SumOfProducts()

    def channels(self) -> int:
        raise NotImplementedError

    def implied_output(self, index: int) -> Operand:
        return Operand(F32 if self.input_scale else I32)

    @rule
    def scales_come_together(self) -> None:
        for name in "filter_scale", "bias":
            require(self.input_scale or not getattr(self, name), name, "needs an `input_scale`")

    @rule
    def only_scaled_sums_are_floats(self) -> None:
        wanted = self.implied_output(0).type
        require(self.output.type is wanted, "output", f"is {self.output.type}; it must be {wanted}")

    @rule
    def numbers_are_one_or_for_each_channel(self) -> None:
        for name in "input_zero_point", "input_scale":
            if numbers := getattr(self, name):
                require_equal(name, "size", numbers.size, 1)
        for name in "filter_zero_point", "filter_scale", "bias":
            if numbers := getattr(self, name):
                cause = f"has size {numbers.size}; it must be 1 or {self.channels()}, the channels"
                require((numbers.size == 1) | (numbers.size == self.channels()), name, cause)


def _pack_steps(filter: Array, zero_points: Array | None, out: Array) -> None:
    out[...] = filter
    if zero_points is not None:
        out -= zero_points.reshape(-1, 1, 1, 1)


def _depthwise_step(conv: Convolution) -> Step:
    """As `integer_step`, on the float kernel, whose sums of whole numbers are exact up to 2**24."""
    real, unbounded = Operand(F32), Activation.NONE.bounds
    sums = depthwise_step(replace(conv, input=real, filter=real, output=real, bounds=unbounded))
    weights = PackedArray(_pack_steps, conv.filter.shape, np.float32)
    in_lanes = PackedArray(repeat_into, round_up(conv.channels, LANES), np.float32)
    flip, how = -conv.input.type.range[0], dynamic.Scaling(dynamic.JOINT, *conv.bounds)
    no_bias = np.zeros(round_up(conv.channels, LANES), np.float32)

    def step(
        x: Array, scale: Array | None, zero_point: Array, filter: Array, bias: Array | None,
        out: Array, filter_zero: Array | None, filter_scale: Array | None,
    ) -> Launches:  # fmt: skip
        steps, results = scratch(x.size, np.float32), out.view(np.float32)
        yield dynamic.subtract_zero_point.on(bits(x.reshape(-1)), flip, zero_point, steps)
        yield from sums(steps, (yield from weights(filter, filter_zero)), None, results)
        if scale is None:
            yield dynamic.to_integers.on(out)
            return
        factors = no_bias + 1 if filter_scale is None else (yield from in_lanes(filter_scale))
        biases = no_bias if bias is None else (yield from in_lanes(bias))
        yield scaling_sums(scale, factors, biases, how, out.reshape(1, -1, conv.channels))

    return step


def _layer_step(call: _IntegerLayer, activation: Activation, **shapes: Any) -> Step:
    operands = call.input, replace(call.filter, scale=1.0), call.bias, call.output
    conv = Convolution(
        *operands,
        activation=activation,
        bounds=activation.bounds,
        rounding=Rounding.FLOAT32,
        **shapes,
    )
    is_depthwise = 1 < conv.groups == conv.image.depth and call.input.size
    if is_depthwise and conv.rows.taps * conv.columns.taps * 255**2 <= 2**24:
        sums = _depthwise_step(conv)
    else:
        sums = integer_step(conv, has_filter_zero_points=bool(call.filter_zero_point))
    widen = cast.between_integers[call.input.type.dtype.type, np.uint32]

    def step(x: Array, filter: Array, *others: Array) -> Launches:
        x_zero, filter_zero, scale, filter_scale, bias, out = (
            None if array is None else array.reshape(-1) for array in others
        )
        wide = np.zeros(1, np.int32)
        if x_zero is not None:
            wide = scratch(1, np.int32)
            yield widen.on(x_zero, call.input.type.range, bits(wide))
        yield from sums(x, scale, wide, filter, bias, out, filter_zero, filter_scale)

    return step


@dataclass(frozen=True)
class _Reduced:
    view: FilterView

    def __call__(self, filter: Array) -> Array:
        return self.view(np.clip(filter, -REDUCED_LIMIT, REDUCED_LIMIT))


def _prepare_matmul(call: "IntegerMatmul") -> Step:
    (*own, rows, depth), (*stack, _, channels) = call.matrices()
    batches = call.batches()
    count, per_image = math.prod(batches), math.prod(stack) > 1
    view = MatrixFilters(batches if per_image else (), by_column=True)
    layer = _layer_step(
        call,
        Activation.NONE,
        view=_Reduced(view) if call.reduced_range else view,
        is_reduced=call.reduced_range,
        per_image=per_image,
        **product_shapes(*((count, rows) if per_image else (1, count * rows)), depth, channels),
    )

    def step(x: Array, filter: Array, *others: Array) -> Launches:
        if x.size < count * rows * depth:
            stored, x = x.reshape(*own, rows, depth), scratch((*batches, rows, depth), x.dtype)
            yield copying(stored, x)
        yield from layer(x, filter.reshape(*stack, depth, channels), *others)

    return step


class IntegerMatmul(_IntegerLayer, name="INTEGER_MATMUL"):
    """Multiplies matrices of 8-bit integers whose zero points may change from run to run.

    Shapes are as in NumPy's `matmul`. Each side has its zero point subtracted, and the products are
    summed in an int32 that wraps; no partial sum saturates, on any CPU.

    With `input_scale`, a result is sum × (`input_scale` × `filter_scale`) + `bias`, rounded to
    float32 at each step.
    """

    reduced_range = Bool(
        "Whether the filter, which must be signed, is clamped to ±64. That is faster on some CPUs.",
        default=False,
    )

    types = _rows(_prepare_matmul)
    example = Example(
        {
            "input": sample(_U8, [[11, 7, 3], [10, 6, 2]]),
            "filter": sample(_I8, [[1, 4], [2, 5], [3, -6]]),
            "input_zero_point": sample(_U8, [12]),
            "input_scale": sample(F32, [0.5]),
        }
    )

    def matrices(self) -> tuple[Shape, Shape]:
        """The two shapes, with a vector as a row on the left and as a column on the right."""
        first, second = tuple(self.input.shape), tuple(self.filter.shape)
        return (first if first[1:] else (1, *first)), (second if second[1:] else (*second, 1))

    def batches(self) -> Shape:
        first, second = self.matrices()
        return broadcast_shape(first[:-2], second[:-2], "filter", "`input`")

    def channels(self) -> int:
        return self.filter.shape[-1] if self.filter.rank > 1 else 1

    @rule
    def depths_agree(self) -> None:
        require_rank("input", self.input, 1)
        require_rank("filter", self.filter, 1)
        first, second = self.matrices()
        require_equal("filter", "depth", second[-2], first[-1], "that of `input`")

    @rule
    def only_signed_filters_are_reduced(self) -> None:
        cause = f"is true, so `filter` must be {_I8}"
        require(self.filter.type is _I8 or not self.reduced_range, "reduced_range", cause)

    def shapes(self) -> list[Shape]:
        columns: Sequence[int] = self.filter.shape[-1:] if self.filter.rank > 1 else ()
        return [(*self.batches(), *self.input.shape[-2:-1], *columns)]


def _prepare_convolution(call: "IntegerConv2d") -> Step:
    rows, columns = call.window_axes()
    shapes = {"image": call.image, "rows": rows, "columns": columns, "channels": call.channels()}
    return _layer_step(call, call.activation, groups=call.groups, **shapes)


class IntegerConv2d(_IntegerLayer, Windowed, name="INTEGER_CONV_2D"):
    """Convolves images of 8-bit integers whose zero points may change from run to run.

    Windows and groups are as in GROUPED_CONV_2D, and padding counts as the input's zero point. The
    arithmetic is that of INTEGER_MATMUL. Only floats can have an activation.
    """

    input = Tensor("T", "Images: `[batches, height, width, depth]`.", rank=4)
    filter = Tensor("W", "`[output channels, height, width, depth ÷ groups]`.", rank=4)
    groups = Int("The number of groups.", minimum=1)
    dilation_width = Int("Columns from one tap to the next.", minimum=1, default=1)
    dilation_height = Int("Rows from one tap to the next.", minimum=1, default=1)
    padding, nchw = None, False  # type: ignore[assignment]

    types = _rows(_prepare_convolution)
    forms = (f"{_TENSORS} {EXPLICIT} groups activation [dilation_width dilation_height]",)
    example = Example(
        {
            "input": sample(_U8, [[[[2], [3], [4]], [[5], [6], [7]]]]),
            "filter": sample(_I8, [[[[1], [1]], [[1], [-1]]]]),
            "input_zero_point": sample(_U8, [1]),
            "input_scale": sample(F32, [0.5]),
            **dict.fromkeys(EXPLICIT.split()[:4], 0),
            "stride_width": 1,
            "stride_height": 1,
            "groups": 1,
            "activation": 0,
        }
    )

    def window(self) -> tuple[int, int]:
        return self.filter.shape[1], self.filter.shape[2]

    def dilations(self) -> tuple[int, int]:
        return self.dilation_height, self.dilation_width

    def channels(self) -> int:
        return self.filter.shape[0]

    @rule
    def groups_share_the_channels(self) -> None:
        require_taps(self.filter)
        require_groups(self.image.depth, self.filter, self.groups)

    @rule
    def sums_have_no_activation(self) -> None:
        require(self.input_scale or not self.activation, "activation", "needs an `input_scale`")

    def shapes(self) -> list[Shape]:
        return [self.output_shape(self.channels())]
