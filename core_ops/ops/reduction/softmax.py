"""Softmax and its logarithm."""

from functools import cache
from typing import Any

import numpy as np

from core_ops.blocks import transcendental
from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.quantization.conversion import fixed_point, half_away
from core_ops.blocks.quantization.rescaling import float32_product, unsigned_zero_point
from core_ops.blocks.quantization.words import breakpoints, interpolated
from core_ops.blocks.steps import bits, run_now
from core_ops.blocks.unary import Unary
from core_ops.kernels.jit import Kernel
from core_ops.kernels.reduction import softmax
from core_ops.model import Array
from core_ops.model.limits import allocate
from core_ops.model.types import F32, FLOAT32, QS8, QS16, QU8, SYMM16
from core_ops.ops.reduction.axes import order_flip, via_rows
from core_ops.profiles import rules
from core_ops.schema import (
    Axis,
    Compound,
    Example,
    Float,
    Launches,
    Output,
    Prepare,
    Row,
    Step,
    Tensor,
    nnapi_rule,
    require,
    rule,
    sample,
)

_LOGITS = sample(F32, [[1, 2, 3], [0, 0, 0]])


def _on_floats(*, logarithm: bool) -> Prepare:
    def prepare(call: Any) -> Step:
        return lambda x, out: (softmax.floats.over(len(x), x.size, x, call.beta, logarithm, out),)

    return via_rows(prepare)


def _fixed_tables(call: Any) -> tuple[Array, Array]:
    logits, powers = allocate(256, np.int32), allocate(256, np.int32)
    real = min(call.beta * call.input.scale * 2**26, 2**31 - 1)
    softmax.fill_tables(*fixed_point(real), logits, powers)
    return logits, powers


def _float_step(call: Any) -> float:
    """What one step of the input adds to a logit. Beyond the cap, no result changes."""
    return min(float32_product(call.input.scale, call.beta), 2.0**16)


def _float_powers(call: Any) -> Array:
    logits = np.arange(256, dtype=np.float32) * np.float32(-_float_step(call))
    return np.asarray(transcendental.exp(logits.astype(np.float64)), np.float32)


def _on_bytes(kernel: Kernel, *settings: Any) -> Step:
    return lambda x, out: (
        kernel.over(len(x), 3 * x.size, bits(x), order_flip(x), *settings, bits(out)),
    )


def _prepare_bytes(call: "Softmax") -> Step:
    by_rows = _rows_of_bytes(call)
    if call.input.shape[call.axis] != 2:
        return by_rows
    # Masks have two classes and many rows. Only the difference of the two counts.
    differences = np.arange(-255, 256)[:, None] * [1, -1]
    rows = (np.maximum(differences, 0) + call.input.type.range[0]).astype(call.input.type.dtype)
    results = allocate(rows.shape, rows.dtype)
    run_now(by_rows(rows, results))

    def step(x: Array, out: Array) -> Launches:
        table, pairs = (array.reshape(-1).view(np.uint16) for array in (results, out))
        yield softmax.pairs_by_table.over(len(x), x.size, bits(x), order_flip(x), table, pairs)

    return step


def _rows_of_bytes(call: "Softmax | QuantizedSoftmax") -> Step:
    output, flip = call.output, -call.output.type.range[0]
    if call.profile.softmax is rules.Softmax.FIXED_POINT:
        return _on_bytes(softmax.fixed_bytes, _fixed_tables(call)[1], flip)
    scale = np.float32(max(output.scale, 2**-100))
    if call.profile.softmax is rules.Softmax.IN_16_BITS and output.type.dtype.itemsize == 1:
        powers = half_away(_float_powers(call) * np.float32(65535)).astype(np.int32)
        levels = softmax.Levels(scale, np.float32(0), unsigned_zero_point(output), flip)
        return _on_bytes(softmax.integer_bytes, powers, levels)
    # LiteRT adds 0.5 for uint8. It rounds the rest properly, as adding the float below 0.5 does.
    half, zero_point = (0.5 - 2**-25, unsigned_zero_point(output)) if flip else (0.5, 0)
    levels = softmax.Levels(scale, np.float32(half), zero_point, flip)
    return _on_bytes(softmax.float_bytes, _float_powers(call), levels)


@cache
def _word_tables() -> tuple[Array, Array]:
    x, step = np.arange(-(2**15), 2**15), np.float64(1 / 65535)
    powers = breakpoints(transcendental.exp, 10 * step, 2 * step, 2**15 - 1)
    reciprocals = breakpoints(lambda y: 1 / (1 + y), step, 2 * step, -(2**15))
    return interpolated(powers, x), interpolated(reciprocals, x)


def _prepare_words(call: "Softmax") -> Step:
    factor = fixed_point(min(call.input.scale * call.beta / (10 / 65535), 2.0**30))
    return lambda x, out: (softmax.words.over(len(x), 6 * x.size, x, factor, *_word_tables(), out),)


def _prepare_log_bytes(call: "LogSoftmax") -> Step:
    if call.profile.softmax is rules.Softmax.FIXED_POINT:
        return _on_bytes(softmax.fixed_log_bytes, *_fixed_tables(call))
    is_fused = call.profile.multiply_add is rules.MultiplyAdd.FUSED
    return _on_bytes(softmax.float_log_bytes, _float_powers(call), _float_step(call), is_fused)


class Softmax(Unary, name="SOFTMAX"):
    """Turns logits into probabilities along an axis.

    Each element becomes exp((x − max) × beta), divided by the sum of those. Floats are computed in
    float32. A NaN or +∞ makes its whole line NaN, and so does a line of −∞ alone.

    With `FIXED_POINT`, quantized elements go through gemmlowp's fixed point: logits in Q5.26,
    exponentials in Q0.31, their sum in Q12.19 and its reciprocal by Newton steps. The originals are
    undefined once the sum reaches 512; every probability is then under half a step, and comes out
    as 0. NNAPI needs beta × scale to exceed 2⁻²⁶.

    With `FLOAT32`, the exponentials are float32 and are added in order, and each probability is
    rounded with ties upward. With `IN_16_BITS` they are summed as integers, and each is multiplied
    by the float32 1 ÷ (sum × output scale) in fixed point, with two roundings.

    16-bit elements follow LiteRT under every profile: the exponential and the reciprocal are each
    interpolated between 513 breakpoints, and a logit more than 10 below the greatest counts as 10.
    """

    input = Tensor("T", "The logits.", nnapi_rank=4)
    beta = Float("The factor of the logits.", type="S", above=0)
    axis = Axis("The axis along which the results add up to 1.", of="input", default=-1, since=3)
    output = Output(
        "T",
        "The probabilities.",
        fixed={QU8: (1 / 256, 0), QS8: (1 / 256, -128), SYMM16: (2**-15, 0)},
    )

    nnapi_empty = True
    types = (
        *float_rows(_on_floats(logarithm=False), level=1, scalars=True),
        Row(T=QU8, S=FLOAT32, level=1, prepare=via_rows(_prepare_bytes)),
        Row(T=QS8, S=FLOAT32, level=4, prepare=via_rows(_prepare_bytes)),
        Row(T=SYMM16, S=FLOAT32, level=None, prepare=via_rows(_prepare_words)),
    )
    profile_fields = ("softmax",)
    error = Compound(steps=2)
    example = Example({"input": _LOGITS, "beta": 1.0})

    @nnapi_rule
    def a_step_of_the_input_counts(self) -> None:
        if self.input.type.is_quantized:
            least = 2**-26 / self.input.scale
            cause = f"is {self.beta:.9g}; with this input's scale it must be above {least:.9g}"
            require(self.beta * self.input.scale > 2**-26, "beta", cause)

    def extra_level(self) -> int:
        return 1 if self.input.rank in (2, 4) else 3


class QuantizedSoftmax(Unary, name="QUANTIZED_SOFTMAX"):
    """Computes `SOFTMAX` of 8-bit logits for an output that NNAPI would not allow.

    As in LiteRT, `FIXED_POINT` ignores the output's quantization: it spreads 0 to 1 over the whole
    range of the type. `FLOAT32` divides by the output's scale, and adds its zero point unless it is
    uint8.
    """

    input = Tensor("T", "The logits.")
    beta = Float("The factor of the logits.", above=0)
    axis = Axis("The axis along which the results add up to 1.", of="input", default=-1)
    output = Output(
        "U",
        "The probabilities, in the quantization that the caller declares.",
        usual={t: (2.0**-t.storage.bits, t.range[0]) for t in (QU8, QS8, QS16)},
    )

    types = (
        Row(T=QU8, U=(QU8, QS16, SYMM16), level=None, prepare=via_rows(_rows_of_bytes)),
        Row(T=QS8, U=(QS8, QS16, SYMM16), level=None, prepare=via_rows(_rows_of_bytes)),
    )
    profile_fields = ("softmax",)
    error = Compound(steps=2)
    example = Example(
        {"input": sample(QS8, [0, 2, 4], scale=0.5), "beta": 1.0},
        [sample(QS16, scale=2**-16, zero_point=-(2**15))],
    )


class LogSoftmax(Unary, name="LOG_SOFTMAX"):
    """Computes the logarithm of the softmax along an axis.

    Each element becomes (x − max) × beta, less the logarithm of the sum of the exponentials of
    those. Floats are computed in float32; float16 is rounded once, where NNAPI's CPU code rounds
    each step. A NaN makes its whole line NaN.

    Quantized elements need a positive beta. With `FIXED_POINT` they go through the fixed point of
    `SOFTMAX` and a fixed-point logarithm, and the sum saturates at 4096. With `FLOAT32` they are
    computed in float32 and rounded with ties to even.
    """

    input = Tensor("T", "The logits.")
    beta = Float("The factor of the logits.", type="S")
    axis = Axis("The axis to normalize along.", of="input")
    output = Output("T", "The logarithms.", fixed={QU8: (1 / 16, 255), QS8: (1 / 16, 127)})

    types = (
        *float_rows(_on_floats(logarithm=True), level=3, scalars=True),
        Row(T=(QU8, QS8), S=FLOAT32, level=None, prepare=via_rows(_prepare_log_bytes)),
    )
    profile_fields = ("softmax", "multiply_add")
    error = Compound(steps=2, absolute=True)
    example = Example({"input": _LOGITS, "beta": 1.0, "axis": -1})

    @rule
    def quantized_beta_is_positive(self) -> None:
        if self.input.type.is_quantized:
            require(
                self.beta > 0, "beta", f"is {self.beta}; for {self.input.type} it must be above 0"
            )
