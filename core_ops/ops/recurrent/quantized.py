"""The two LSTMs in fixed point."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import fixed_point
from core_ops.blocks.quantization.rescaling import float32_quotient, scale_ratio
from core_ops.blocks.quantization.words import power_of_two
from core_ops.blocks.steps import clearing, copying, flat
from core_ops.kernels.recurrent import integer, squashing
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.types import I32, QS8, QU8, SYMM8, SYMM16
from core_ops.ops.recurrent.base import Arrays, Recurrent, Sized
from core_ops.ops.recurrent.gates import (
    BIAS,
    GATES,
    INPUT_WEIGHTS,
    LAYER_NORM,
    PEEPHOLE,
    RECURRENT_WEIGHTS,
    CellParameters,
    check_cell,
    example_gates,
)
from core_ops.profiles import rules
from core_ops.schema import (
    Compound,
    Example,
    Float,
    Int,
    Launches,
    Output,
    Row,
    Step,
    require,
    rule,
    sample,
)

_INTERMEDIATE_SCALE = "{}_intermediate_scale"


def cell_exponent(cell_state: Operand, allowed: range) -> int:
    """The power of two that the cell state's scale is, to NNAPI's tolerance."""
    exponent = power_of_two(cell_state.scale)
    wanted = f"2^{allowed[0]}"
    if len(allowed) > 1:
        wanted = f"a power of two from {wanted} to 2^{allowed[-1]}"
    require(
        exponent in allowed,
        "cell_state_in",
        f"has scale {cell_state.scale:.9g}; it must be {wanted}",
    )
    assert exponent is not None
    return exponent


def multiplier(name: str, real: float) -> integer.Scale:
    """A factor that NNAPI holds in float32, in fixed point."""
    factor = float32_quotient(real, 1)
    require(math.isfinite(factor), name, "has a scale that makes its multiplier overflow float32")
    return fixed_point(factor)


def ratio(first: float, second: float, divisor: float) -> float:
    return scale_ratio(rules.ScalePrecision.FLOAT32, (first, second), divisor)


def _clip_bounds(clip: float, scale: float, limits: tuple[int, int]) -> tuple[int, int]:
    steps = int(min(float32_quotient(clip, scale), limits[1])) if clip > 0 else 0
    return (-steps, steps) if steps else limits


class _QuantizedCell:
    """The step of QUANTIZED_LSTM."""

    def __init__(self, call: "QuantizedLstm") -> None:
        self.call, self.exponent, self.scales = call, call.cell_exponent(), call.multipliers()
        self.shape = call.cell_state_in.shape
        self.follows_litert = call.profile.quantized_lstm is rules.QuantizedLstm.BIAS_ALWAYS
        zero_point = (call.hidden_state_zero_point + 128) % 256 - 128
        self.hidden_offset = zero_point if self.follows_litert else -zero_point

    def __call__(self, *arguments: Any) -> Launches:
        call, arrays = self.call, self.call.by_name(arguments)
        state_out, cell, out = arguments[-3:]
        previous = arrays["cell_state_in"]
        gates, sums = scratch((len(GATES), *self.shape), np.int16), scratch(self.shape, np.int32)
        input_gate, forget_gate, cell_gate, output_gate = gates
        yield clearing(gates)
        yield from self._gate("forget", arrays, previous, sums, forget_gate)
        yield from self._gate("cell", arrays, previous, sums, cell_gate)
        if call.has(INPUT_WEIGHTS.format("input")):
            yield from self._gate("input", arrays, previous, sums, input_gate)
        else:
            yield integer.complement.on(flat(forget_gate), flat(input_gate))
        clip = _clip_bounds(call.cell_clip, call.cell_state_in.scale, SYMM16.range)
        rows = gates.reshape(len(GATES), -1)
        yield integer.update_cell.on(rows, flat(previous), 30 + self.exponent, clip, flat(cell))
        yield from self._gate("output", arrays, cell, sums, output_gate)
        squashed = input_gate  # which NNAPI leaves as it is if it has no tanh for this exponent
        if self.exponent >= -15:
            tanh = squashing.tanh_table(15 + self.exponent)
            yield squashing.look_up.on(tanh, flat(cell), flat(squashed))
        yield integer.widened_products.on(output_gate, squashed, sums)
        hidden = scratch(self.shape, np.int8) if call.has("projection_weights") else out
        scale, offset = self.scales["hidden_state_scale"], self.hidden_offset
        yield integer.requantize.on(flat(sums), scale, offset, *QS8.range, flat(hidden))
        if hidden is not out:
            yield from self._projection(arrays, hidden, out)
        yield copying(out, state_out)

    def _gate(self, gate: str, arrays: Arrays, cell: Array, sums: Array, out: Array) -> Launches:
        for source, pattern in ("input", INPUT_WEIGHTS), ("output_state_in", RECURRENT_WEIGHTS):
            name, zero_point = pattern.format(gate), self.call.tensor(source).zero_point
            is_biased = source == "input" and LAYER_NORM.format(gate) not in arrays
            if is_biased and self.follows_litert:
                yield copying(arrays[BIAS.format(gate)], sums)
            else:
                yield clearing(sums)
            yield integer.add_products.on(arrays[source], 0, zero_point, arrays[name], 0, sums)
            yield integer.add_rescaled.on(flat(sums), self.scales[name], flat(out))
        if (name := PEEPHOLE.format(gate)) in arrays:
            yield integer.widened_products.on(cell, arrays[name][None], sums)
            yield integer.add_rescaled.on(flat(sums), self.scales[name], flat(out))
        if (name := LAYER_NORM.format(gate)) in arrays:
            bias = arrays[BIAS.format(gate)]
            yield integer.normalize.on(arrays[name], bias, self.scales[name], out)
        table = squashing.tanh_table(3) if gate == "cell" else squashing.logistic_table()
        yield squashing.look_up.on(table, flat(out), flat(out))

    def _projection(self, arrays: Arrays, hidden: Array, out: Array) -> Launches:
        call, name, sums = self.call, "projection_weights", scratch(out.shape, np.int32)
        yield copying(arrays.get("projection_bias", np.zeros(1, np.int32)), sums)
        yield integer.add_products.on(hidden, 0, self.hidden_offset, arrays[name], 0, sums)
        unit = call.output_state_in if self.follows_litert else call.tensor(name)
        clip = _clip_bounds(call.projection_clip, unit.scale, QS8.range)
        zero_point = call.output_state_in.zero_point
        yield integer.requantize.on(flat(sums), self.scales[name], zero_point, *clip, flat(out))


class QuantizedLstm(Recurrent, name="QUANTIZED_LSTM"):
    """Runs one step of an LSTM with 8-bit weights and activations and a 16-bit cell state.

    The cell and its optional parts are those of `LSTM` with tanh, in NNAPI's fixed point, bit for
    bit. Each product of a gate is summed in 32 bits, rescaled to the
    gate's intermediate scale with two roundings, and added with saturation at 16 bits. Layer
    normalization then leaves 12 fractional bits, which gemmlowp's 16-bit logistic and tanh expect,
    so without it the intermediate scales should be 2⁻¹².

    The cell state's scale is a power of two from 2⁻³⁰ to 2⁻⁹. The outputs have the quantization
    of the states; another may be declared, and changes no element.

    NNAPI's code departs from its documentation, and `BIAS_WITH_NORM` follows the code:

    - The gates' biases are used only with layer normalization.
    - `hidden_state_zero_point` is read as 8 bits, and subtracted instead of added. Without a
      projection, that hidden state is the output.
    - `projection_clip` is divided by the scale of `projection_weights`, and bounds the stored
      output around 0. A clip that comes to less than one step does not clip.
    - With a cell scale below 2⁻¹⁵, the input gate stands in for the tanh of the cell state.

    `BIAS_ALWAYS` mends the first three as LiteRT does: the biases always count, the zero point is
    added, and the clip is divided by the output's scale.

    With peepholes NNAPI reads memory that it has not written. Here every unit's input and forget
    gates see the previous cell state, and its output gate the new one. A projection without a
    bias, which crashes NNAPI, has a bias of 0.
    """

    input = Sized(QS8, "batches input_size", "The input")
    vars().update(CellParameters().gates(matrix=SYMM8, peephole=SYMM16, bias=I32))
    vars().update(CellParameters().projection(matrix=SYMM8, bias=I32))
    vars().update(CellParameters().states(output=QS8, cell=SYMM16))
    vars().update(CellParameters().layer_norms(SYMM16))
    output_state_in: Operand
    cell_state_in: Operand
    cell_clip = Float("If above 0, the bound on the cell state's magnitude.")
    projection_clip = Float("If above 0, the bound on the projection's magnitude.")
    vars().update(
        (_INTERMEDIATE_SCALE.format(gate), Float(f"The scale of the {gate} gate's sum."))
        for gate in GATES
    )
    hidden_state_zero_point = Int("The zero point of the hidden state, before the projection.")
    hidden_state_scale = Float("The scale of the hidden state.")
    output_state_out = Output(QS8, "A copy of `output`.")
    cell_state_out = Output(SYMM16, "The new cell state: `[batches, units]`.")
    output = Output(QS8, "The output: `[batches, output_size]`.")

    types = (Row(level=4, prepare=_QuantizedCell),)
    profile_fields = ("quantized_lstm",)
    error = Compound(steps=2, absolute=True)
    example = Example(
        {
            "input": sample(QS8, [[64, -32]], scale=2**-7),
            **example_gates(
                sample(SYMM8, [[100, 20], [-60, 90]], scale=2**-6),
                sample(SYMM8, [[30, -10], [5, 40]], scale=2**-6),
                sample(I32, [0, 0]),
            ),
            "output_state_in": sample(QS8, [[10, -20]], scale=2**-7),
            "cell_state_in": sample(SYMM16, [[1024, -512]], scale=2**-11),
            "cell_clip": 0.0,
            "projection_clip": 0.0,
            **{_INTERMEDIATE_SCALE.format(gate): 2**-12 for gate in GATES},
            "hidden_state_zero_point": 0,
            "hidden_state_scale": 2**-7,
        }
    )

    def implied_output(self, index: int) -> Operand:
        return (self.cell_state_in if index == 1 else self.output_state_in).shaped(UNKNOWN)

    @rule
    def inputs_go_together(self) -> None:
        check_cell(self)

    @rule
    def scales_are_usable(self) -> None:
        self.multipliers()

    def cell_exponent(self) -> int:
        return cell_exponent(self.cell_state_in, range(-30, -8))

    def multipliers(self) -> dict[str, integer.Scale]:
        """By the name of the input whose products each rescales."""
        cell_scale, state_scale = 2.0 ** self.cell_exponent(), self.output_state_in.scale
        hidden_scale = self._scale("hidden_state_scale")
        reals: dict[str, float] = {"hidden_state_scale": 2.0**-30 / hidden_scale}
        for gate in GATES if self.has(INPUT_WEIGHTS.format("input")) else GATES[1:]:
            target = self._scale(_INTERMEDIATE_SCALE.format(gate))
            for pattern, scale in (
                (INPUT_WEIGHTS, self.input.scale),
                (RECURRENT_WEIGHTS, state_scale),
            ):
                name = pattern.format(gate)
                reals[name] = ratio(self.tensor(name).scale, scale, target)
            if self.has(name := PEEPHOLE.format(gate)):
                reals[name] = cell_scale * self.tensor(name).scale / target
            if self.has(name := LAYER_NORM.format(gate)):
                reals[name] = self.tensor(name).scale
        if self.has(name := "projection_weights"):
            reals[name] = ratio(self.tensor(name).scale, hidden_scale, state_scale)
        return {name: multiplier(name, real) for name, real in reals.items()}

    def _scale(self, name: str) -> float:
        scale: float = vars(self)[name]
        require(bool(0 < scale < math.inf), name, f"is {scale}; it must be above 0 and finite")
        return scale

    def shapes(self) -> list[Shape]:
        batches, units, outputs = (self.sizes[name] for name in ("batches", "units", "output_size"))
        return [(batches, outputs), (batches, units), (batches, outputs)]


def _prepare_16bit(call: "Quantized16BitLstm") -> Step:
    scale, zero_point = call.multiplier(), call.tensor(INPUT_WEIGHTS.format("input")).zero_point
    tables = squashing.logistic_table(), squashing.tanh_table(3)
    (batches, units), input_size = call.cell_state_in.shape, call.sizes["input_size"]

    def step(*arguments: Any) -> Launches:
        arrays, (cell, out) = call.by_name(arguments), arguments[-2:]
        joined = scratch((batches, input_size + units), np.uint8)
        sums = scratch((len(GATES), batches, units), np.int32)
        gates = scratch((len(GATES), batches * units), np.int16)
        yield copying(arrays["input"], joined[:, :input_size])
        yield copying(arrays["output_state_in"], joined[:, input_size:])
        for gate, own in zip(GATES, sums, strict=True):
            yield copying(arrays[BIAS.format(gate)], own)
            for pattern, start in (RECURRENT_WEIGHTS, 0), (INPUT_WEIGHTS, units):
                weights = arrays[pattern.format(gate)]
                yield integer.add_products.on(joined, start, 128, weights, zero_point, own)
        if call.profile.basic_lstm is rules.BasicLstm.TWICE_AWAY:
            yield integer.requantize.on(flat(sums), scale, 0, *SYMM16.range, flat(gates))
        else:
            yield integer.requantize_upward.on(flat(sums), scale, flat(gates))
        previous = flat(arrays["cell_state_in"])
        yield integer.finish_16bit.on(gates, previous, *tables, flat(cell), flat(out))

    return step


class Quantized16BitLstm(Recurrent, name="QUANTIZED_16BIT_LSTM"):
    """Runs one step of a basic LSTM with unsigned 8-bit weights and a 16-bit cell state.

    The cell has all four gates and tanh, and no optional part. Each gate is summed in 32 bits and
    rescaled to 12 fractional bits with two roundings, and gemmlowp's 16-bit logistic and tanh do
    the rest. The rule for `basic_lstm` settles the second rounding's ties: away from zero in NNAPI,
    and upward in LiteRT. Both are matched bit for bit.

    `input` and `output_state_in` have scale 1/128 and zero point 128, and the cell state has scale
    2⁻¹¹. All eight matrices share one scale and zero point. The biases have that scale over 128.

    NNAPI joins a gate's matrices as `[recurrent, input]`, but multiplies them by `[input,
    output_state_in]`, and so does this. The columns therefore meet other elements than their
    names say: with as many inputs as units, the recurrent weights multiply the input.
    """

    input = Sized(QU8, "batches input_size", "The input")
    vars().update(CellParameters(output_size="units", optional_gates=()).gates(QU8, None, I32))
    cell_state_in = Sized(SYMM16, "batches units", "The previous cell state")
    output_state_in = Sized(QU8, "batches units", "The previous output")
    cell_state_out = Output(SYMM16, "The new cell state.", like="cell_state_in")
    output = Output(QU8, "The output: `[batches, units]`.", like="output_state_in")

    types = (Row(level=3, prepare=_prepare_16bit),)
    profile_fields = ("basic_lstm",)
    error = Compound(steps=2, absolute=True)
    example = Example(
        {
            "input": sample(QU8, [[192, 96]], scale=2**-7, zero_point=128),
            **example_gates(
                sample(QU8, [[200, 120], [40, 190]], scale=2**-6, zero_point=100),
                sample(QU8, [[130, 90], [105, 140]], scale=2**-6, zero_point=100),
                sample(I32, [800, -800], scale=2**-13),
            ),
            "cell_state_in": sample(SYMM16, [[1024, -512]], scale=2**-11),
            "output_state_in": sample(QU8, [[138, 108]], scale=2**-7, zero_point=128),
        }
    )

    @rule
    def quantization_is_fixed(self) -> None:
        self._require_quantization(("input", "output_state_in"), 1 / 128, 128)
        cell_exponent(self.cell_state_in, range(-11, -10))
        matrices = [p.format(gate) for p in (INPUT_WEIGHTS, RECURRENT_WEIGHTS) for gate in GATES]
        first = self.tensor(matrices[0])
        self._require_quantization(matrices, first.scale, first.zero_point)
        self._require_quantization([BIAS.format(gate) for gate in GATES], first.scale / 128, 0)
        self.multiplier()

    def _require_quantization(self, names: Sequence[str], scale: float, zero_point: int) -> None:
        for name in names:
            given = self.tensor(name)
            require(
                (given.scale, given.zero_point) == (scale, zero_point),
                name,
                f"has scale {given.scale:.9g} and zero_point {given.zero_point}; it must have"
                f" scale {scale:.9g} and zero_point {zero_point}",
            )

    def multiplier(self) -> integer.Scale:
        name = BIAS.format("input")
        return multiplier(name, 2**12 * self.tensor(name).scale)

    def shapes(self) -> list[Shape]:
        return [(self.sizes["batches"], self.sizes["units"])] * 2
