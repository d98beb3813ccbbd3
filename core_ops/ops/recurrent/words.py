"""The LSTM with 16-bit activations and 8-bit weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.quantization.conversion import fixed_point, short_multiplier
from core_ops.blocks.quantization.words import interpolated_sigmoid
from core_ops.blocks.steps import copying
from core_ops.kernels.recurrent import words
from core_ops.model import Array, Operand, Shape
from core_ops.model.types import I64, SYMM8, SYMM16
from core_ops.ops.recurrent.base import Recurrent, Sized
from core_ops.ops.recurrent.gates import (
    BIAS,
    GATES,
    INPUT_WEIGHTS,
    RECURRENT_WEIGHTS,
    CellParameters,
    example_gates,
)
from core_ops.ops.recurrent.quantized import cell_exponent, multiplier, ratio
from core_ops.ops.recurrent.sequences import (
    SEQUENCES,
    TIME_MAJOR_DOC,
    as_laid_out,
    rows_of,
    walk_of,
)
from core_ops.schema import (
    Bool,
    Compound,
    Example,
    Float,
    Launches,
    Output,
    Row,
    Step,
    require,
    rule,
    sample,
)

_GATE_SCALE = 2.0**-12
_CELL_EXPONENTS = range(-15, -8)
_CELL = CellParameters(output_size="units", optional_gates=())


def _stack(*arguments: Array) -> None:
    np.stack(arguments[:-1], out=arguments[-1])


def _prepare(call: "WordLstm") -> Step:
    cell_scale, elements = call.cell_state_in.scale, np.arange(2**16).astype(np.int16)
    exponent = cell_exponent(call.cell_state_in, _CELL_EXPONENTS)
    functions = (_GATE_SCALE, False), (_GATE_SCALE, True), (2.0**exponent, True)
    tables = np.stack([interpolated_sigmoid(elements, s, is_tanh=t) for s, t in functions])
    through = 2.0**-15, 2.0**-30 / cell_scale, 2.0**-30 / call.output_state_in.scale
    bound = int(min(call.cell_clip / cell_scale, SYMM16.range[1])) if call.cell_clip > 0 else None
    clip = SYMM16.range if bound is None else (-bound, bound)
    plan = call.factors(), tables, tuple(map(fixed_point, through)), clip, walk_of(call)

    def step(*arguments: Any) -> Launches:
        arrays, (out, state, cell), stacks = call.by_name(arguments), arguments[-3:], []
        for pattern in INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIAS:
            own = [arrays[pattern.format(gate)] for gate in GATES]
            stacks.append(
                (yield from PackedArray(_stack, (len(own), *own[0].shape), own[0].dtype)(*own))
            )
        yield copying(arrays["output_state_in"], state)
        yield copying(arrays["cell_state_in"], cell)
        gates = scratch((len(GATES), cell.shape[1]), np.int16)
        yield words.lstm.on(
            rows_of(arrays["input"]), *stacks, *plan, gates, state, cell, rows_of(out)
        )

    return step


class WordLstm(Recurrent, name="QUANTIZED_16X8_LSTM"):
    """Runs an LSTM with 16-bit activations and 8-bit weights over a sequence.

    NNAPI has no such operation, and LiteRT's interpreter does not run it. It is TFLite Micro's, bit
    for bit under every profile. The cell has all four gates and tanh, and no optional part.

    Each matrix's products are summed in 64 bits, and rounded once by a 16-bit multiplier to 12
    fractional bits. The logistic function and tanh interpolate in a table. Each product of a gate
    is rescaled with two roundings. The cell state's scale is a power of two from 2⁻¹⁵ to 2⁻⁹.
    """

    input = Sized(SYMM16, "steps batches input_size", "The sequence, as `time_major` lays it out")
    vars().update(_CELL.gates(SYMM8, None, I64) | _CELL.states(SYMM16, SYMM16))
    output_state_in: Operand
    cell_state_in: Operand
    cell_clip = Float("If above 0, the bound on the cell state's magnitude.")
    time_major = Bool(TIME_MAJOR_DOC, transposes=SEQUENCES)
    output = Output(SYMM16, "Each step's output, laid out like `input`.", like="output_state_in")
    output_state_out = Output(SYMM16, "The last output.", like="output_state_in")
    cell_state_out = Output(SYMM16, "The last cell state.", like="cell_state_in")

    types = (Row(level=None, prepare=_prepare),)
    error = Compound(steps=2, absolute=True)
    example = Example(
        {
            "input": sample(SYMM16, [[[16384, -8192]], [[0, 4096]]], scale=2**-15),
            **example_gates(
                sample(SYMM8, [[100, 20], [-60, 90]], scale=2**-6),
                sample(SYMM8, [[30, -10], [5, 40]], scale=2**-6),
                sample(I64, [0, 0]),
            ),
            "output_state_in": sample(SYMM16, [[0, 0]], scale=2**-15),
            "cell_state_in": sample(SYMM16, [[1024, -512]], scale=2**-11),
            "cell_clip": 0.0,
            "time_major": True,
        }
    )

    def dimensions(self, declared: Sequence[str]) -> Sequence[str]:
        return as_laid_out(declared, self.time_major)

    @rule
    def scales_are_usable(self) -> None:
        cell_exponent(self.cell_state_in, _CELL_EXPONENTS)
        self.factors()

    def factors(self) -> Array:
        """A 16-bit multiplier and a right shift, for each gate's input and recurrent matrix."""
        factors = []
        for source, pattern in ("input", INPUT_WEIGHTS), ("output_state_in", RECURRENT_WEIGHTS):
            for name in map(pattern.format, GATES):
                real = ratio(self.tensor(source).scale, self.tensor(name).scale, _GATE_SCALE)
                long, shift = multiplier(name, real)
                require(
                    shift < 8,
                    name,
                    f"has a scale that makes its multiplier {real:.3g}; it must be below 128",
                )
                factors.append((short_multiplier(long), 15 - shift))
        return np.array(factors, np.int64).reshape(2, len(GATES), 2)

    def shapes(self) -> list[Shape]:
        states = self.sizes["batches"], self.sizes["units"]
        return [(*self.input.shape[:-1], states[1]), states, states]
