"""What operations with a filter and a bias share: types, the rules on scales, and their layer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.quantization.positions import by_position
from core_ops.blocks.quantization.requantization import scale_products
from core_ops.model import Operand
from core_ops.model.types import F16, F32, I32, PER_CHANNEL, QS8, QU8
from core_ops.ops.linear.lowering import Convolution
from core_ops.profiles.rules import Rounding
from core_ops.schema import Prepare, Row, Step, require, require_equal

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
    )


def require_channels(name: str, filter: Operand, axis: int, bias: Operand) -> None:
    """The bias and any per-channel scales go along that axis of the filter."""
    if filter.type is PER_CHANNEL:
        require_equal(name, "channel_dim", filter.channel_dim, axis, "that of its output channels")
    why = f"the output channels of `{name}`"
    require_equal("bias", "length", bias.shape[0], filter.shape[axis], why)


def require_taps(filter: Operand) -> None:
    cause = "has a height or a width of 0; a window needs a tap"
    require(filter.shape[1] * filter.shape[2] > 0, "filter", cause)


def require_bias_scale(name: str, input: Operand, filter: Operand, bias: Operand) -> None:
    """NNAPI checks this as it computes, so not for an empty input."""
    if not input.type.is_quantized:
        return
    product, is_empty = float(scale_products(input, filter, np.float32).max()), input.size == 0
    cause = "has a scale whose product with that of `input` overflows float32; use smaller scales"
    require(math.isfinite(product) | is_empty, name, cause)
    if filter.type is not PER_CHANNEL:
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


def weighted_convolution(
    call: Any, filter: Operand, rounding: Rounding, **shapes: Any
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
        **shapes,
    )
