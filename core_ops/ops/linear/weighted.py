"""What operations with a filter and a bias share: types, the rules on scales, and their layer."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.linear.dense import dense_step
from core_ops.blocks.linear.dynamic import dynamic_range, dynamic_step, in_floats
from core_ops.blocks.linear.kernel_choice import rounding_for_shape
from core_ops.blocks.linear.lowering import Convolution, DynamicRange, FilterView, unpacking
from core_ops.blocks.linear.winograd import suits_winograd, winograd_step
from core_ops.blocks.quantization.positions import by_position
from core_ops.blocks.quantization.requantization import scale_products
from core_ops.kernels.linear import dynamic
from core_ops.model import Operand, OperandType
from core_ops.model.quantization import PerAxis
from core_ops.model.types import F16, F32, I32, I64, PER_CHANNEL, QS8, QU8, SYMM16
from core_ops.ops.linear.depthwise import depthwise_step
from core_ops.ops.linear.wide import wide_step
from core_ops.profiles import Profile, rules
from core_ops.profiles.rules import Rounding
from core_ops.schema import Prepare, Row, Step, require, require_equal

SIGNED_8 = QS8, PER_CHANNEL
SIGNED_4 = (
    OperandType.TENSOR_QUANT4_ASYMM_SIGNED,
    OperandType.TENSOR_QUANT4_ASYMM_SIGNED_PER_CHANNEL,
)
DYNAMIC_FIELDS = "dynamic_range", "dynamic_scaling"

_LITERT_RUN = 16  # results that LiteRT's optimized transposed convolution rounds at a time

BIAS_DOC = (
    "One for each output channel. Quantized, its scale is that of the input times that of the"
    " {0}, or 0 beside per-channel scales."
)


def weighted_rows(prepare: Prepare, level: int, *, per_channel: bool = True) -> tuple[Row, ...]:
    """Over T (input and output), W (filter) and B (bias). `per_channel` is whether NNAPI has it."""
    return (
        Row(T=F32, W=F32, B=F32, level=level, prepare=prepare),
        Row(T=F16, W=F16, B=F16, level=3, prepare=via_float32(prepare)),
        Row(T=QU8, W=QU8, B=I32, level=level, prepare=prepare),
        Row(T=QS8, W=QS8, B=I32, level=4, prepare=prepare),
        Row(T=QU8, W=PER_CHANNEL, B=I32, level=3 if per_channel else None, prepare=prepare),
        Row(T=QS8, W=PER_CHANNEL, B=I32, level=4 if per_channel else None, prepare=prepare),
        Row(T=QS8, W=SIGNED_4, B=I32, level=None, prepare=prepare),
        Row(T=SYMM16, W=SIGNED_8 + SIGNED_4, B=(I64, I32), level=None, prepare=prepare),
        Row(T=F32, W=SIGNED_8 + SIGNED_4, B=F32, level=None, prepare=prepare),
    )


def is_dynamic(call: Any) -> bool:
    """By its row, since a graph may hand a float row its weights still quantized."""
    types = call.row.types
    return bool(types["T"][0].is_float and not types["W"][0].is_float)


def can_dequantize(weights: Operand, channel_axis: int) -> bool:
    """Whether the dense float kernel's weights can be made from these, a column at a time."""
    along = weights.quantization
    if not isinstance(along, PerAxis):
        return weights.type.storage.bits <= 8
    if along.block_size:
        return weights.rank == 2 and along.dim != channel_axis
    return along.dim == channel_axis


def require_symmetric(name: str, input: Operand, filter: Operand) -> None:
    if filter.type.storage.is_packed or input.type.is_float:
        zero_points = getattr(filter.quantization, "zero_points", None)
        cause = f"has a zero point; as {filter.type} beside {input.type}, it must have none"
        require(not filter.zero_point and zero_points is None, name, cause)


def require_channels(name: str, filter: Operand, axis: int, bias: Operand) -> None:
    """The bias and any per-channel scales go along that axis of the filter."""
    if filter.type.scheme.per == "channel":
        require_equal(name, "channel_dim", filter.channel_dim, axis, "that of its output channels")
    why = f"the output channels of `{name}`"
    require_equal("bias", "length", bias.shape[0], filter.shape[axis], why)


def require_taps(filter: Operand) -> None:
    cause = "has a height or a width of 0; a window needs a tap"
    require(filter.shape[1] * filter.shape[2] > 0, "filter", cause)


def require_groups(depth: int, filter: Operand, groups: int) -> None:
    why = "that of `filter` times `groups`"
    require_equal("input", "depth", depth, filter.shape[3] * groups, why)
    cause = f"is {groups}; it must divide the {filter.shape[0]} output channels"
    require(filter.shape[0] % groups == 0, "groups", cause)


def require_bias_scale(name: str, input: Operand, filter: Operand, bias: Operand) -> None:
    """NNAPI checks this as it computes, so not for an empty input."""
    if not input.type.is_quantized:
        return
    product, is_empty = float(scale_products(input, filter, np.float32).max()), input.size == 0
    cause = "has a scale whose product with that of `input` overflows float32; use smaller scales"
    require(math.isfinite(product) | is_empty, name, cause)
    if filter.type.is_quantized:
        agrees = abs(product - bias.scale) <= 1e-6 * min(product, bias.scale)
        cause = f"has scale {bias.scale:.9g}; it must be {product:.9g}, `input`'s times `{name}`'s"
        require(agrees | is_empty, "bias", cause)


def level_for_scales(input: Operand, filter: Operand, ceiling: float) -> int:
    """Before feature level 3, the product of the scales had to stay below another scale."""
    return 3 if input.type is QU8 and scale_products(input, filter, np.float32)[0] >= ceiling else 1


def rounded_step(output: Operand, rounding: Rounding, prepare: Callable[[Rounding], Step]) -> Step:
    """The kernels round by channel, so rounding by position takes two of their steps."""
    if rounding is not Rounding.TWICE_BY_POSITION or not output.type.is_quantized:
        return prepare(rounding)
    upward, away = prepare(Rounding.TWICE_UPWARD), prepare(Rounding.TWICE_AWAY)
    return by_position(upward, away, output.size, _LITERT_RUN)


def layer_step(conv: Convolution) -> Step:
    """The step `(x, filter, bias, out)`, on the kernels that suit the layer's types and groups."""
    conv = replace(conv, rounding=rounding_for_shape(conv))
    if conv.input.type is SYMM16:
        return wide_step(conv, is_depthwise=conv.is_depthwise)
    if conv.dynamic and conv.is_depthwise:
        scales = conv.filter.channel_scales or (conv.filter.scale,)
        return in_floats(conv, conv.dynamic, depthwise_step, scales)
    if conv.dynamic:
        return dynamic_step(conv, conv.dynamic)
    if suits_winograd(conv):
        return winograd_step(conv)
    return depthwise_step(conv) if conv.is_depthwise else dense_step(conv)


def rounded_layer(conv: Convolution) -> Step:
    return rounded_step(conv.output, conv.rounding, lambda x: layer_step(replace(conv, rounding=x)))


def rounding_profile(call: Any, is_declined: bool = False) -> Profile:
    """A delegate takes no 16-bit input."""
    profile: Profile = call.profile.declining(is_declined or call.input.type is SYMM16)
    return profile


def convolution_range(profile: Profile, *, asymmetric: bool, per_pixel: bool) -> DynamicRange:
    how = dynamic_range(profile, asymmetric=asymmetric, per_pixel=per_pixel)
    if asymmetric and profile.dynamic_scaling is rules.DynamicScaling.FILTER_FIRST:
        return how._replace(order=dynamic.FILTER_FIRST)
    return how


def weighted_convolution(
    call: Any, filter: Operand, rounding: Rounding, view: FilterView = np.asarray, **shapes: Any
) -> Convolution:
    """For a call with `input`, `bias`, `activation` and `output`."""
    return Convolution(
        call.input,
        filter,
        call.bias,
        call.output,
        activation=call.activation,
        bounds=call.activation.float_bounds(call.profile.clamp),
        rounding=rounding,
        view=unpacking(filter, view),
        **shapes,
    )
