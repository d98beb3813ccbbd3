"""The parameters of an LSTM cell and the rules on which may be omitted, for all five LSTMs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from core_ops.model import Operand
from core_ops.ops.recurrent.base import OptionalSized, Parameters, Recurrent, Sized
from core_ops.schema import require
from core_ops.schema.parameters import TypeSpec

GATES = ("input", "forget", "cell", "output")
PEEPHOLE_GATES = ("input", "forget", "output")

# The names of what each gate has.
INPUT_WEIGHTS = "input_to_{}_weights"
AUX_WEIGHTS = "aux_input_to_{}_weights"
RECURRENT_WEIGHTS = "recurrent_to_{}_weights"
PEEPHOLE = "cell_to_{}_weights"
BIAS = "{}_gate_bias"
LAYER_NORM = "{}_layer_norm_weights"


@dataclass(frozen=True)
class CellParameters:
    """Declares the inputs of one cell, group by group."""

    prefix: str = ""  # of the names, and of the dimensions that are the cell's own
    input_size: str = "input_size"
    output_size: str = "output_size"
    optional_gates: Sequence[str] = ("input",)

    def gates(
        self, matrix: TypeSpec = "W", peephole: TypeSpec | None = "T", bias: TypeSpec = "T"
    ) -> Parameters:
        units, optional = self._units, self.optional_gates
        of_input, of_state = f"{units} {self.input_size}", f"{units} {self._output_size}"
        parameters = self._each(INPUT_WEIGHTS, matrix, of_input, "input weights", optional)
        parameters |= self._each(RECURRENT_WEIGHTS, matrix, of_state, "recurrent weights", optional)
        if peephole:
            parameters |= self._each(PEEPHOLE, peephole, units, "peephole", GATES, PEEPHOLE_GATES)
        return parameters | self._each(BIAS, bias, units, "bias", optional)

    def projection(self, matrix: TypeSpec = "W", bias: TypeSpec = "T") -> Parameters:
        return {
            f"{self.prefix}projection_weights": OptionalSized(
                matrix, f"{self._output_size} {self._units}", "The projection's weights"
            ),
            f"{self.prefix}projection_bias": OptionalSized(
                bias, self._output_size, "The projection's bias"
            ),
        }

    def states(self, output: TypeSpec = "T", cell: TypeSpec = "T") -> Parameters:
        return {
            f"{self.prefix}output_state_in": Sized(
                output, f"batches {self._output_size}", "The previous output"
            ),
            f"{self.prefix}cell_state_in": Sized(
                cell, f"batches {self._units}", "The previous cell state"
            ),
        }

    def aux_weights(self) -> Parameters:
        dimensions = f"{self._units} aux_size"
        return self._each(AUX_WEIGHTS, "W", dimensions, "weights for `aux_input`", GATES)

    def layer_norms(self, type: TypeSpec = "T") -> Parameters:
        what = "layer normalization weights"
        return self._each(LAYER_NORM, type, self._units, what, GATES, since=3)

    @property
    def _units(self) -> str:
        return f"{self.prefix}units"

    @property
    def _output_size(self) -> str:
        return self.prefix + self.output_size

    def _each(
        self,
        pattern: str,
        type: TypeSpec,
        dimensions: str,
        what: str,
        optional: Sequence[str],
        gates: Sequence[str] = GATES,
        **options: Any,
    ) -> Parameters:
        return {
            self.prefix + pattern.format(gate): (OptionalSized if gate in optional else Sized)(
                type, dimensions, f"The {gate} gate's {what}", **options
            )
            for gate in gates
        }


def check_cell(call: Recurrent, prefix: str = "") -> None:
    """Which inputs of a cell go together."""

    def names(pattern: str, gates: Sequence[str]) -> list[str]:
        return [prefix + pattern.format(gate) for gate in gates]

    input_gate = [prefix + p.format("input") for p in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIAS)]
    call.require_together(input_gate, "the input gate's weights and its bias")
    # Without an input gate, NNAPI ignores its peephole beside the others, and refuses the rest.
    gates = GATES if call.has(input_gate[0]) else GATES[1:]
    peepholes = names(PEEPHOLE, PEEPHOLE_GATES)
    is_spare = "input" not in gates and not call.has(peepholes[0])
    call.require_together(peepholes[is_spare:], "the peepholes")
    for pattern, what in (LAYER_NORM, "layer normalization"), (AUX_WEIGHTS, "auxiliary"):
        call.require_together(names(pattern, gates), f"the gates' {what} weights")
        name = prefix + pattern.format("input")
        cause = f"is given, but `{input_gate[0]}` is omitted; without an input gate, omit it too"
        require("input" in gates or not call.has(name), name, cause)
    if not call.has(f"{prefix}projection_weights"):
        units, outputs = call.sizes[f"{prefix}units"], call.sizes[f"{prefix}output_size"]
        require(
            units == outputs,
            f"{prefix}projection_weights",
            f"is omitted, so output_size ({outputs}) must equal units ({units})",
        )


def example_gates(
    weights: Operand, recurrent_weights: Operand, bias: Operand, prefix: str = ""
) -> dict[str, Operand]:
    """The same tensors for all four gates."""
    tensors = {INPUT_WEIGHTS: weights, RECURRENT_WEIGHTS: recurrent_weights, BIAS: bias}
    return {prefix + name.format(gate): x for name, x in tensors.items() for gate in GATES}
