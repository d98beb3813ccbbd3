"""Between real numbers and quantized ones."""

import math

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.quantization.conversion import every_byte
from core_ops.blocks.quantization.positions import by_position
from core_ops.blocks.quantization.rescaling import (
    byte_output,
    factor,
    float32_product,
    float32_quotient,
    rescale,
    steps,
    stored,
)
from core_ops.blocks.quantization.words import rescaling_step
from core_ops.blocks.unary import Pointwise
from core_ops.kernels.elementwise import quantizing
from core_ops.kernels.elementwise.quantizing import Line
from core_ops.kernels.jit import Kernel
from core_ops.model import Array, Operand
from core_ops.model.limits import allocate
from core_ops.model.quantization import PerAxis
from core_ops.model.types import (
    F16,
    F32,
    I32,
    PER_CHANNEL,
    QS8,
    QS16,
    QU8,
    SYMM8,
    SYMM16,
    WEIGHT_TYPES,
)
from core_ops.ops.elementwise.steps import adjusted, byte_step
from core_ops.profiles import rules
from core_ops.schema import (
    Elementwise,
    Example,
    Launches,
    Output,
    Proportional,
    Row,
    Step,
    Tensor,
    require,
    rule,
    sample,
)

_WORDS = SYMM16, QS16


def _from_floats(call: Pointwise) -> Step:
    output, profile = call.output, call.profile.declining(call.output.type in _WORDS)
    reach, beyond = math.inf, quantizing.FAR
    if profile.quantize_overflow is rules.QuantizeOverflow.WRAPS:
        reach, beyond = 2.0**31 - 128, beyond if output.zero_point < 0 else -beyond
    elif profile.quantize_overflow is rules.QuantizeOverflow.NAN_TO_LOWEST:
        beyond = -beyond

    def by(kernels: dict[int, Kernel], scale: float) -> Step:
        settings = quantizing.Scaled(scale, reach, beyond, byte_output(output))
        return adjusted(kernels[output.type.dtype.itemsize], settings)

    if profile.quantize is rules.Quantize.QUOTIENT:
        return by(quantizing.by_quotient, output.scale)
    if profile.quantize is rules.Quantize.QUOTIENT_EVEN:
        return by(quantizing.by_quotient_to_even, output.scale)
    by_reciprocal = by(quantizing.by_reciprocal, float32_quotient(1, output.scale))
    if profile.quantize is rules.Quantize.RECIPROCAL:
        return by_reciprocal
    rest = by(quantizing.by_float64_quotient, output.scale)
    return by_position(by_reciprocal, rest, call.input.size, 8)


def _requantize_wide(call: Pointwise) -> Step:
    by = factor(call.input.scale / call.output.scale)
    return rescaling_step(call.input.zero_point, by, call.output)


def _requantize(call: Pointwise) -> Step:
    input, output = call.input, call.output
    x = steps(every_byte(input), input)
    ratio, by = float32_quotient(input.scale, output.scale), factor(input.scale / output.scale)

    def giving(results: Array) -> Step:
        return byte_step(stored(results, output), input)

    if (
        call.profile.requantize is rules.Requantize.IN_256THS
        and input.type is output.type
        and 2**-8 <= ratio <= 128
    ):
        return giving((x * round(256 * ratio) + 128) >> 8)
    reference = giving(rescale(x, by))
    if call.profile.declining().requantize is not rules.Requantize.UPWARD_IN_BLOCKS:
        return reference
    return by_position(giving(rescale(x, by, ties_upward=True)), reference, input.size, 16)


class Quantize(Pointwise, name="QUANTIZE"):
    """Quantizes each element to the scale and zero point declared for the output.

    A float is scaled and rounded by the rule for `quantize`, offset by the zero point and clamped.
    The elements that `RECIPROCAL_IN_BLOCKS` divides in float64 have ties away from zero. The rule
    for `quantize_overflow` says what NaN gives. The delegate declines a 16-bit output.

    Outside NNAPI, a quantized input is rescaled by the ratio of the two scales, by the rule for
    `requantize`. With `IN_256THS`, the delegate declines a call between two types, or with a ratio
    outside 2⁻⁸ to 2⁷. Where a side has more than 8 bits, the rule is always `TWICE_AWAY`. A
    `TENSOR_INT32` needs a scale.
    """

    output = Output("Q", "The quantized tensor.")

    nnapi_empty = True
    types = (
        Row(T=F32, Q=QU8, level=3, prepare=_from_floats),
        Row(T=F16, Q=QU8, level=3, prepare=via_float32(_from_floats)),
        Row(T=F32, Q=QS8, level=4, prepare=_from_floats),
        Row(T=F16, Q=QS8, level=4, prepare=via_float32(_from_floats)),
        Row(T=(QU8, QS8), Q=(QU8, QS8), level=None, prepare=_requantize),
        Row(T=F32, Q=_WORDS, level=None, prepare=_from_floats),
        Row(T=(QU8, QS8, *_WORDS, I32), Q=_WORDS, level=None, prepare=_requantize_wide),
        Row(T=(*_WORDS, I32), Q=QS8, level=None, prepare=_requantize_wide),
        Row(T=_WORDS, Q=I32, level=None, prepare=_requantize_wide),
    )
    profile_fields = ("quantize", "quantize_overflow", "requantize")
    error = Elementwise()
    example = Example(
        {"input": sample(F32, [-1.0, 0.25, 0.8, 100.0])}, [sample(QU8, scale=0.5, zero_point=128)]
    )

    @rule
    def integers_have_a_scale(self) -> None:
        for name, x in ("input", self.input), ("output", self.output):
            require(x.type is not I32 or x.scale > 0, name, f"is {I32}, so it needs a scale")


def _dequantize(call: Pointwise) -> Step:
    input = call.input
    if isinstance(input.quantization, PerAxis):
        return _dequantize_per_axis(input, input.quantization)
    exact = _scaled(input, input.zero_point, input.scale)
    if call.profile.dequantize is rules.Dequantize.DIFFERENCE or input.type.storage.is_packed:
        return exact
    line = Line(0, input.scale, float32_product(-input.zero_point, input.scale))
    is_fused = call.profile.dequantize is rules.Dequantize.FUSED_IN_BLOCKS
    kernel = quantizing.dequantize_fused if is_fused else quantizing.dequantize
    return by_position(adjusted(kernel, line), exact, input.size, 8)


def _scaled(input: Operand, zero_point: int, scale: float) -> Step:
    if not input.type.storage.is_packed:
        return adjusted(quantizing.dequantize, Line(zero_point, scale))
    settings = -input.type.range[0], zero_point, scale
    return lambda x, out: (quantizing.dequantize_packed.on(x, *settings, out.reshape(-1)),)


def _dequantize_per_axis(input: Operand, along: PerAxis) -> Step:
    outer, length = math.prod(input.shape[: along.dim]), input.shape[along.dim]
    inner = math.prod(input.shape[along.dim + 1 :])
    # A channel is a block too: a run of elements, or in the last dimension a column of all rows.
    rows = 1
    if along.block_size:
        shape, size, blocks = (outer, length, inner), along.block_size, (outer, -1, inner)
    elif inner > 1:
        shape, size, blocks = (outer, length * inner, 1), inner, (1, length, 1)
    else:
        rows = math.gcd(outer, 32) if length < 32 else 1  # short rows are joined, to fill vectors
        shape, size, blocks = (1, outer // rows, rows * length), outer, (1, 1, length)
    scales = np.tile(along.scales.reshape(blocks), rows)
    zero_points = allocate(scales.shape, np.int16)
    given = along.zero_points
    zero_points[...] = 0 if given is None else np.tile(given.reshape(blocks), rows)
    widen = _scaled(input, 0, 1.0)

    def step(x: Array, out: Array) -> Launches:
        yield from widen(x, out)
        yield quantizing.scale_blocks.on(scales, zero_points, size, out.reshape(shape))

    return step


class Dequantize(Pointwise, name="DEQUANTIZE"):
    """Computes the real number that each quantized element stands for.

    The result is `(q − zero_point) × scale` in float32, with the scale and zero point of the
    element's channel or block where the type has those. It is `TENSOR_FLOAT32` unless the output
    is declared as `TENSOR_FLOAT16`, which rounds once more.

    The rules with blocks hold only for a tensor of 8 or 16 bits with one scale.
    """

    input = Tensor("Q", "A quantized tensor.", nnapi_rank=4)

    nnapi_empty = True
    types = (
        Row(Q=QU8, T=F32, level=1, prepare=_dequantize),
        Row(Q=(SYMM8, PER_CHANNEL), T=F32, level=3, prepare=_dequantize),
        Row(Q=(QU8, SYMM8, PER_CHANNEL), T=F16, level=3, prepare=via_float32(_dequantize)),
        Row(Q=QS8, T=F32, level=4, prepare=_dequantize),
        Row(Q=QS8, T=F16, level=4, prepare=via_float32(_dequantize)),
        Row(Q=_WORDS, T=F32, level=None, prepare=_dequantize),
        Row(Q=WEIGHT_TYPES, T=F32, level=None, prepare=_dequantize),
        Row(Q=WEIGHT_TYPES, T=F16, level=None, prepare=via_float32(_dequantize)),
    )
    profile_fields = ("dequantize",)
    error = Proportional()
    example = Example({"input": sample(QU8, [0, 127, 128, 255], scale=0.5, zero_point=128)})

    def implied_output(self, index: int) -> Operand:
        return Operand(F32)

    def dequantizes(self) -> bool:
        is_exact = self.profile.dequantize is rules.Dequantize.DIFFERENCE
        return self.output.type is F32 and (is_exact or not self.input.zero_point)
