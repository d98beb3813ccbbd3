"""The plain recurrent layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import copying
from core_ops.kernels.recurrent import floats
from core_ops.kernels.recurrent.floats import Nonlinearity
from core_ops.model import Array, Operand, Shape
from core_ops.model.types import F32
from core_ops.ops.recurrent.base import Arrays, OptionalSized, Parameters, Sized
from core_ops.ops.recurrent.dynamic import TimeLoop
from core_ops.ops.recurrent.sequences import (
    ACTIVATION_DOC,
    DIRECTIONS,
    INPUT_SIZES,
    MERGE_DOC,
    SEQUENCES,
    TIME_MAJOR_DOC,
    Bidirectional,
    Direction,
    FloatRecurrent,
    Unidirectional,
    asymmetric_flag,
    auxiliary_input,
    layer_rows,
    prepare_directions,
    sequence_input,
)
from core_ops.ops.recurrent.weights import Matrices, Vectors, side_by_side
from core_ops.schema import Bool, Choice, Compound, Example, Int, Launches, Output, Outputs, sample


class _RnnCell:
    def __init__(self, direction: Direction) -> None:
        self.walk, self.activation = direction.walk, int(vars(direction.call)["activation"])
        matrices = ["weights", "aux_weights"][: len(direction.sources)]
        self.of_input = Matrices(direction.tensor, [matrices])
        self.of_state = Matrices(direction.tensor, [["recurrent_weights"]])
        self.bias = Vectors(["bias"], direction.size("units"))

    def launches(
        self, arrays: Arrays, xs: Sequence[Array], out: Array, states: Sequence[Array]
    ) -> Launches:
        initial = arrays["hidden_state_in"]
        sums = yield from self.of_input.times(arrays, (yield from side_by_side(xs)))
        recurrent = yield from self.of_state.packed(arrays)
        bias = yield from self.bias.rows(arrays)
        products, state = scratch((2, len(initial), self.of_state.width), np.float32)
        weights = recurrent, bias
        yield floats.rnn.on(
            sums, *weights, initial, self.walk, self.activation, products, state, out
        )
        for target in states:
            yield copying(state[:, : target.shape[1]], target)


class _DynamicRnnCell:
    def __init__(self, direction: Direction) -> None:
        self.activation = int(vars(direction.call)["activation"])
        of_inputs = [["weights"], ["aux_weights"]][: len(direction.sources)]
        self.loop = TimeLoop(direction, of_inputs, ["recurrent_weights"])
        self.bias = Vectors(["bias"], direction.size("units"))

    def launches(
        self, arrays: Arrays, xs: Sequence[Array], out: Array, states: Sequence[Array]
    ) -> Launches:
        state = scratch(arrays["hidden_state_in"].shape, np.float32)
        yield copying(arrays["hidden_state_in"], state)
        weights = self.loop.no_matrix, (yield from self.bias.rows(arrays))

        def finish(sums: Array) -> Launches:
            memory = scratch((2, *sums.shape), np.float32)
            yield floats.rnn.on(
                sums, *weights, state, TimeLoop.ONE, self.activation, *memory, state
            )

        yield from self.loop.launches(arrays, xs, state, finish, out)
        yield from (copying(state, target) for target in states)


def _cell(prefix: str = "") -> Parameters:
    units, input_size = f"{prefix}units", INPUT_SIZES.get(prefix, "input_size")
    return {
        f"{prefix}weights": Sized("W", f"{units} {input_size}", "The input weights"),
        f"{prefix}recurrent_weights": Sized("W", f"{units} {units}", "The recurrent weights"),
        f"{prefix}bias": Sized("T", units, "The bias"),
        f"{prefix}hidden_state_in": Sized("T", f"batches {units}", "The previous output"),
    }


def _activation() -> Choice[Nonlinearity]:
    known = [member for member in Nonlinearity if member is not Nonlinearity.SIGN_BIT]
    return Choice(Nonlinearity, ACTIVATION_DOC, only=known)


def _example(input: Any, prefixes: Sequence[str] = ("",), **flags: int) -> Example:
    inputs: dict[str, Operand | int] = {"input": sample(F32, input)}
    for prefix in prefixes:
        inputs[f"{prefix}weights"] = sample(F32, [[0.5, -0.25], [0.75, 1.0]])
        inputs[f"{prefix}recurrent_weights"] = sample(F32, [[0.25, 0.0], [-0.5, 0.25]])
        inputs[f"{prefix}bias"] = sample(F32, [0.0, 0.5])
        inputs[f"{prefix}hidden_state_in"] = sample(F32, [[0.0, 0.0]])
    return Example(inputs | {"activation": 4} | flags)


_SEQUENCE = [[[1.0, 2.0]], [[-1.0, 0.5]], [[0.0, 1.0]]]
_PREPARES = [partial(prepare_directions, cell) for cell in (_RnnCell, _DynamicRnnCell)]


class _PlainRnn(FloatRecurrent):
    state_sizes = ("units",)
    error = Compound(absolute=True)


class Rnn(_PlainRnn, name="RNN"):
    """Runs one step of a plain recurrent layer.

    The output is `activation(weights · input + recurrent_weights · hidden_state_in + bias)`.

    Sums are float32, in another order than NNAPI's. float16 is computed in float32 and rounded
    once, where NNAPI rounds every partial sum. A NaN passes through every activation. NNAPI's
    documentation lists the four fuse codes; its code also has `TANH` and `LOGISTIC`, and stops
    the process on `RELU1`. All six work here.

    Outside NNAPI the matrices may be 8-bit beside float32, as in `LSTM`.
    """

    input = Sized("T", "batches input_size", "The input")
    vars().update(_cell())
    activation = _activation()
    asymmetric = asymmetric_flag()
    hidden_state_out = Output("T", "A copy of `output`.")
    output = Output("T", "The output: `[batches, units]`.")

    types = layer_rows(_PREPARES, level=1)
    example = _example(_SEQUENCE[0])

    def shapes(self) -> list[Shape]:
        return [self.output_shape()] * 2


class UnidirectionalRnn(_PlainRnn, Unidirectional, name="UNIDIRECTIONAL_SEQUENCE_RNN"):
    """Runs a plain recurrent layer over a sequence.

    Each step is that of `RNN`. With float16, the state stays in float32 from step to step.

    Declare two outputs to get the last state too, which needs feature level 4.
    """

    input = sequence_input()
    vars().update(_cell())
    activation = _activation()
    time_major = Int(f"{TIME_MAJOR_DOC} 1 or 0.", minimum=0, maximum=1, transposes=SEQUENCES)
    asymmetric = asymmetric_flag()
    output = Output("T", "Each step's output, laid out like `input`, and `units` wide.")
    states = Outputs("T", "Optional: the last hidden state.")

    types = layer_rows(_PREPARES, level=3)
    example = _example(_SEQUENCE, time_major=1)


class BidirectionalRnn(_PlainRnn, Bidirectional, name="BIDIRECTIONAL_SEQUENCE_RNN"):
    """Runs one plain recurrent layer forward over a sequence, and another backward.

    Each step is that of `RNN`. Both outputs are in the order of the input.

    | Linking | Given | The forward layer reads | The backward layer reads |
    |---|---|---|---|
    | None | | `input` | `input` |
    | Parallel | `aux_input` | `input` | `aux_input` |
    | Cross | `aux_input` and both layers' weights for it | both | both |

    `bw_input_size` is `aux_size` with parallel linking, and otherwise `input_size`. NNAPI accepts
    an `aux_size` other than `input_size`, but then misreads `aux_input`; here it is read whole.

    Declare two more outputs to get the last states too, which needs feature level 4.
    """

    input = sequence_input()
    vars().update(_cell("fw_") | _cell("bw_"))
    aux_input = auxiliary_input()
    fw_aux_weights = OptionalSized("W", "fw_units aux_size", "The weights for `aux_input`")
    bw_aux_weights = OptionalSized("W", "bw_units aux_size", "The weights for `aux_input`")
    activation = _activation()
    time_major = Bool(TIME_MAJOR_DOC, transposes=SEQUENCES)
    merge_outputs = Bool(MERGE_DOC)
    asymmetric = asymmetric_flag()
    fw_output = Output("T", "The forward layer's outputs, or both layers', laid out like `input`.")
    other_outputs = Outputs(
        "T",
        "The backward layer's outputs, unless they are merged. Then, optional and together: the"
        " forward layer's last hidden state, and the backward layer's.",
    )

    types = layer_rows(_PREPARES, level=3)
    example = _example(_SEQUENCE, DIRECTIONS, time_major=True, merge_outputs=True)
    aux_weights = "aux_weights"
