"""Activation functions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from core_ops.blocks import transcendental
from core_ops.blocks.broadcasting import Broadcasting, pair_step, pairing
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.quantization.conversion import FLOAT32_MAX, Activation
from core_ops.blocks.quantization.positions import by_position
from core_ops.blocks.quantization.rescaling import (
    byte_output,
    factor,
    product_ratio,
    rescale,
    scale_ratio,
    steps,
    stored,
    unsigned_zero_point,
)
from core_ops.blocks.quantization.words import power_of_two
from core_ops.blocks.steps import mapping
from core_ops.blocks.unary import Pointwise
from core_ops.kernels.elementwise import activations, binary, quantized_binary
from core_ops.kernels.math import fixed_tables
from core_ops.model import Array, Operand
from core_ops.model.types import F16, F32, FLOAT32, QS8, QU8, SYMM16
from core_ops.ops.elementwise import tables
from core_ops.ops.elementwise.steps import adjusted, byte_step, tabulated
from core_ops.ops.elementwise.word_arithmetic import word_prelu_step
from core_ops.profiles import rules
from core_ops.schema import (
    Bool,
    Clamping,
    Elementwise,
    Example,
    Float,
    Output,
    Prepare,
    Proportional,
    Row,
    Step,
    Tensor,
    nnapi_rule,
    require,
    rule,
    sample,
)

_INPUT = sample(F32, [[-7.0, -0.5, 0.0], [0.5, 2.0, 7.0]])


def _rows(floats: Prepare, quantized: Prepare, *levels: int | None) -> list[Row]:
    """`levels` are those of float32, float16, uint8 and int8; without them, none is NNAPI's."""
    prepares = floats, via_float32(floats), quantized, quantized
    rows = zip((F32, F16, QU8, QS8), levels or [None] * 4, prepares, strict=True)
    return [Row(T=type, level=level, prepare=prepare) for type, level, prepare in rows]


def _words(table: Callable[[Any], Array]) -> Row:
    return Row(T=SYMM16, level=None, prepare=tabulated(table))


def _float_clamping(call: "_Relu") -> Clamping:
    low, high = call.activation.bounds
    if call.profile.relu is rules.Relu.NAN_TO_BOUND:
        return Clamping(low, min(high, FLOAT32_MAX), keeps_nan=False)
    return Clamping(low, high)


def _clamp_floats(call: "_Relu") -> Step:
    low, high, _, keeps_nan = _float_clamping(call)
    return adjusted(activations.clamp, activations.Bounds(low, high, keeps_nan))


def _clamp_table(call: "_Relu") -> Array:
    x = steps(tables.every_element(call.input), call.input)
    if call.activation is Activation.RELU6 and call.profile.relu6 is rules.Relu6.STORED:
        return stored(x, call.input, call.activation)
    rescaled = rescale(x, factor(call.input.scale / call.output.scale))
    return stored(rescaled, call.output, call.activation)


_CLAMP = """The rule for `relu` says what NaN and an infinity give.

    For a quantized tensor, the bounds are divided by the scale in float32 and rounded half away
    from zero. NNAPI gives the output the input's quantization. Outside it they may differ: elements
    are then rescaled in fixed point first, with two roundings."""


class _Relu(Pointwise):
    activation: ClassVar[Activation]

    input = Tensor("T", "A tensor.", nnapi_rank=4)
    output = Output("T", "The clamped tensor.", like="input")

    nnapi_empty = True
    types = (*_rows(_clamp_floats, tabulated(_clamp_table), 1, 3, 1, 4), _words(_clamp_table))
    profile_fields: ClassVar[tuple[str, ...]] = ("relu",)
    example = Example({"input": _INPUT})

    def clamping(self) -> Clamping | None:
        return _float_clamping(self) if self.input.type is F32 else None


class Relu(_Relu, name="RELU"):
    __doc__ = f"""Replaces each negative element with 0.

    {_CLAMP}
    """
    activation = Activation.RELU
    error = Proportional()


class Relu1(_Relu, name="RELU1"):
    __doc__ = f"""Clamps each element to lie from −1 to 1.

    {_CLAMP}
    """
    activation = Activation.RELU1
    error = Elementwise()


class Relu6(_Relu, name="RELU6"):
    __doc__ = f"""Clamps each element to lie from 0 to 6.

    {_CLAMP} The rule for `relu6` can leave that out.
    """
    activation = Activation.RELU6
    profile_fields = ("relu", "relu6")
    error = Elementwise()


class _Sigmoid(Pointwise):
    output_scale: ClassVar[float]
    zero_above_lowest: ClassVar[int]

    input = Tensor("T", "A tensor.", nnapi_rank=4)

    nnapi_empty = True
    profile_fields = ("sigmoid", "word_sigmoid")
    error = Elementwise(absolute=True)
    example = Example({"input": _INPUT})

    def implied_output(self, index: int) -> Operand | None:
        type = self.input.type
        if not type.is_quantized:
            return None
        if type is SYMM16:
            return Operand(type, scale=2**-15)
        zero_point = type.range[0] + self.zero_above_lowest
        return Operand(type, scale=self.output_scale, zero_point=zero_point)

    @rule
    def words_are_fractions(self) -> None:
        if self.input.type is SYMM16:
            cause = f"has scale {self.output.scale:.9g}; it must have scale 2^-15"
            require(power_of_two(self.output.scale) == -15, "output", cause)

    @nnapi_rule
    def quantization_suits_fixed_point(self) -> None:
        if wanted := self.implied_output(0):
            cause = (
                f"has scale {self.output.scale:.9g} and zero_point {self.output.zero_point};"
                f" it must have scale {wanted.scale:.9g} and zero_point {wanted.zero_point}"
            )
            require(self.output.quantization == wanted.quantization, "output", cause)
            cause = f"has scale {self.input.scale:.9g}; it must be above 2^-27"
            require(self.input.scale > 2**-27, "input", cause)


def _is_fixed_point(call: _Sigmoid) -> bool:
    wanted = call.implied_output(0)
    is_usual = wanted is not None and call.output.quantization == wanted.quantization
    return is_usual and call.profile.sigmoid is rules.Sigmoid.FIXED_POINT


def _logistic_table(call: _Sigmoid) -> Array:
    if _is_fixed_point(call):
        return tables.through_fixed_point(call, fixed_tables.logistic, 8)
    if call.profile.sigmoid is rules.Sigmoid.ROUNDED_ONCE:
        return tables.through_floats(
            call,
            lambda x: tables.rounded(lambda y: 1 / (1 + transcendental.exp(-y)), x),
            rules.Table.HALF_EVEN,
        )
    return tables.through_floats(call, lambda x: 1 / (1 + tables.rounded(transcendental.exp, -x)))


def _tanh_table(call: _Sigmoid) -> Array:
    if _is_fixed_point(call):
        return tables.through_fixed_point(call, fixed_tables.tanh, 7)
    is_even = call.profile.sigmoid is rules.Sigmoid.ROUNDED_ONCE
    rounding = rules.Table.HALF_EVEN if is_even else rules.Table.HALF_AWAY
    return tables.through_floats(call, lambda x: tables.rounded(transcendental.tanh, x), rounding)


_SIGMOID = """- `FIXED_POINT`: inputs that might not fit into 4 integer bits saturate. NNAPI needs
      the input's scale to be above 2⁻²⁷.
    - Outside NNAPI the output may have any quantization; `FIXED_POINT` then gives way to
      `FLOAT32`.

    A 16-bit output has scale 2⁻¹⁵, and follows `word_sigmoid`."""


class Logistic(_Sigmoid, name="LOGISTIC"):
    __doc__ = f"""Computes 1 / (1 + exp(−x)) for each element.

    Within 3 ULP in float32, but results below 2⁻¹²⁸ are 0. float16 is computed in float32 and
    rounded once.

    A quantized output has scale 1/256 and zero point 0 (−128 if signed), and follows `sigmoid`:

    {_SIGMOID}
    """
    output_scale, zero_above_lowest = 1 / 256, 0
    types = (
        *_rows(mapping(activations.logistic), tabulated(_logistic_table), 1, 3, 1, 4),
        _words(partial(tables.word_sigmoid, is_tanh=False)),
    )


class Tanh(_Sigmoid, name="TANH"):
    __doc__ = f"""Computes the hyperbolic tangent of each element.

    Within 2 ULP in float32. float16 is computed in float32 and rounded once.

    A quantized output has scale 1/128 and zero point 128 (0 if signed), and follows `sigmoid`:

    {_SIGMOID}
    """
    output_scale, zero_above_lowest = 1 / 128, 128
    types = (
        *_rows(mapping(activations.tanh), tabulated(_tanh_table), 1, 3, 3, 4),
        _words(partial(tables.word_sigmoid, is_tanh=True)),
    )


def _hard_swish_bytes(call: "HardSwish") -> Step:
    truncated = byte_step(tables.hard_swish(call), call.input)
    if call.profile.hard_swish is rules.HardSwish.TRUNCATED:
        return truncated
    floored = byte_step(tables.hard_swish(call, in_vectors=True), call.input)
    return by_position(floored, truncated, call.input.size, 8)


class HardSwish(Pointwise, name="HARD_SWISH"):
    """Computes x × clamp(x + 3, 0, 6) / 6 for each element.

    Floats are computed in that order, in float32.

    Quantized tensors are computed in 16-bit fixed point, and the output's scale must be above 1/128
    of the input's. The ratios of the scales have the precision of `scales`, and the roundings
    follow `hard_swish`.
    """

    nnapi_empty = True
    types = _rows(mapping(activations.hard_swish), _hard_swish_bytes, 4, 4, 4, 4)
    profile_fields = ("scales", "hard_swish")
    error = Elementwise(steps=2, absolute=True)
    example = Example({"input": _INPUT})

    @rule
    def output_scale_is_in_reach(self) -> None:
        if self.input.type.is_quantized:
            cause = (
                f"has scale {self.output.scale:.9g}; it must be above"
                f" {self.input.scale / 128:.9g}, the input's scale divided by 128"
            )
            require(tables.hard_swish_factor(self)[1] <= 0, "output", cause)


def _elu(call: "Elu") -> Step:
    return adjusted(activations.elu, (call.alpha, call.profile.relu is rules.Relu.NAN_PASSES))


def _elu_table(call: "Elu") -> Array:
    def elu(x: Array) -> Array:
        return np.where(x < 0, tables.rounded(transcendental.expm1, x) * call.alpha, x)

    return tables.through_floats(call, elu, call.profile.elu)


class Elu(Pointwise, name="ELU"):
    """Computes max(0, x) + min(0, alpha × (exp(x) − 1)) for each element.

    It is computed as written, in float32. NaN gives 0, unless the rule for `relu` lets it pass.
    float16 is rounded once.

    Outside NNAPI, a quantized input is dequantized, and negative elements become
    `alpha × (exp(x) − 1)`. The rule for `elu` rounds the result.
    """

    alpha = Float("How far below 0 the result can fall.", type="S")

    types = (
        *float_rows(_elu, level=4, scalars=True),
        Row(T=(QU8, QS8), S=FLOAT32, level=None, prepare=tabulated(_elu_table)),
    )
    profile_fields = ("elu", "relu")
    error = Elementwise(absolute=True)
    example = Example({"input": _INPUT, "alpha": 1.0})


def _leaky_relu(call: "LeakyRelu") -> Step:
    return adjusted(activations.leaky_relu, call.alpha)


class LeakyRelu(Pointwise, name="LEAKY_RELU"):
    """Multiplies the elements that are not positive by `alpha`.

    float16 is computed in float32 and rounded once. Quantized elements are rescaled by one factor
    for each side of zero. `IN_256THS` holds for 8-bit tensors if the factors' sizes lie from 2⁻⁸ to
    2⁷; the delegate declines the rest.
    """

    alpha = Float("The slope below 0.")

    types = (*_rows(_leaky_relu, tabulated(tables.leaky_relu)), _words(tables.leaky_relu))
    profile_fields = ("leaky_relu",)
    error = Elementwise()
    example = Example({"input": _INPUT, "alpha": 0.25})

    @rule
    def alpha_is_finite(self) -> None:
        require(abs(self.alpha) < math.inf, "alpha", f"is {self.alpha}; it must be finite")


def _gelu(call: "Gelu") -> Any:
    return mapping(activations.approximate_gelu if call.approximate else activations.gelu)(call)


def _gelu_table(call: "Gelu") -> Array:
    return tables.through_floats(call, lambda x: tables.gelu(x, call.approximate))


class Gelu(Pointwise, name="GELU"):
    """Multiplies each element by the standard normal distribution function at it.

    With `approximate`, that function is `(1 + tanh(√(2/π) × (x + 0.044715 x³))) / 2`. A float32
    result is within 4 ULP or 2 × 10⁻⁷. float16 is computed in float32 and rounded once.

    A quantized input is dequantized, and the result is rounded half away from zero, as in LiteRT's
    reference kernel. A 16-bit result is interpolated between 513 such breakpoints.
    """

    approximate = Bool("Whether to use the approximation by tanh.")

    types = (*_rows(_gelu, tabulated(_gelu_table)), _words(_gelu_table))
    error = Elementwise(absolute=True)
    example = Example({"input": _INPUT, "approximate": False})


def _quantized_prelu(call: "Prelu") -> Step:
    input, alpha, output = call.input, call.alpha, call.output
    positive = scale_ratio(call.profile.scales, [input.scale], output.scale)
    negative = product_ratio(call.profile.scales, input, alpha, output)
    plan = quantized_binary.Slopes(
        unsigned_zero_point(input),
        unsigned_zero_point(alpha),
        factor(positive),
        factor(negative),
        byte_output(output),
    )
    return pair_step(quantized_binary.prelu, input, alpha, plan)


class Prelu(Broadcasting, name="PRELU"):
    """Multiplies the negative elements by their `alpha`.

    The inputs broadcast. float16 is computed in float32 and rounded once.

    Quantized elements lose their zero points. Those of 0 or more are rescaled by
    `input.scale / output.scale`; the others are multiplied by `alpha` and rescaled by
    `input.scale × alpha.scale / output.scale`. Both are in fixed point, with two roundings. The
    first factor and the product of the scales have the precision of `scales`.
    """

    input = Tensor("T", "A tensor of any rank.")
    alpha = Tensor("A", "The slopes below 0; it broadcasts with `input`.")

    types = (
        Row(T=F32, A=F32, level=3, prepare=pairing(binary.prelu)),
        Row(T=F16, A=F16, level=3, prepare=via_float32(pairing(binary.prelu))),
        Row(T=QU8, A=QU8, level=3, prepare=_quantized_prelu),
        Row(T=QS8, A=QS8, level=4, prepare=_quantized_prelu),
        Row(T=SYMM16, A=QS8, level=None, prepare=word_prelu_step),
    )
    profile_fields = ("scales",)
    error = Elementwise()
    example = Example({"input": _INPUT, "alpha": sample(F32, [0.5, 0.25, 0.0])})
