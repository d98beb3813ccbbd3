"""The float LSTMs."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import clearing, copying
from core_ops.kernels.recurrent import floats
from core_ops.kernels.recurrent.floats import GATE_ORDER, Nonlinearity
from core_ops.model import Array, Operand, Shape
from core_ops.model.types import F32
from core_ops.ops.recurrent.base import Arrays, Parameters, Sized
from core_ops.ops.recurrent.dynamic import ByteMatrices, TimeLoop
from core_ops.ops.recurrent.gates import (
    AUX_WEIGHTS,
    BIAS,
    INPUT_WEIGHTS,
    LAYER_NORM,
    PEEPHOLE,
    RECURRENT_WEIGHTS,
    CellParameters,
    check_cell,
    example_gates,
)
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
from core_ops.ops.recurrent.weights import Matrices, Vectors, padded, side_by_side
from core_ops.schema import (
    Bool,
    Choice,
    Compound,
    Example,
    Float,
    Launches,
    Output,
    Outputs,
    Prepare,
    Step,
    nnapi_rule,
    require,
    require_equal,
    rule,
    sample,
)
from core_ops.schema.parameters import Input

_VECTORS = [pattern.format(gate) for pattern in (PEEPHOLE, LAYER_NORM, BIAS) for gate in GATE_ORDER]
_NO_PROJECTION = np.empty((0, 0, 0), np.float32)


class _Gates:
    """All of a cell but its matrices."""

    def __init__(self, direction: Direction) -> None:
        self.walk, scalars = direction.walk, vars(direction.call)
        self.options = floats.LstmOptions(
            activation=int(scalars["activation"]),
            has_input_gate=direction.has(INPUT_WEIGHTS.format("input")),
            has_peepholes=direction.has(PEEPHOLE.format("output")),
            is_normalized=direction.has(LAYER_NORM.format("output")),
            cell_clip=_bound(scalars["cell_clip"]),
            projection_clip=_bound(scalars["projection_clip"]),
        )
        self.gates = GATE_ORDER if self.options.has_input_gate else GATE_ORDER[:-1]
        self.patterns = (INPUT_WEIGHTS, AUX_WEIGHTS)[: len(direction.sources)]
        width = max(direction.size("units"), direction.size("output_size"))
        self.vectors = Vectors([*_VECTORS, "projection_bias"], width)


class _LstmCell(_Gates):
    def __init__(self, direction: Direction) -> None:
        super().__init__(direction)
        gates, patterns = self.gates, self.patterns
        self.of_input = Matrices(direction.tensor, [[p.format(g) for p in patterns] for g in gates])
        self.of_state = Matrices(direction.tensor, [[RECURRENT_WEIGHTS.format(g)] for g in gates])
        self.projection = None
        if direction.has("projection_weights"):
            self.projection = Matrices(direction.tensor, [["projection_weights"]])

    def launches(
        self, arrays: Arrays, xs: Sequence[Array], out: Array, states: Sequence[Array]
    ) -> Launches:
        initial = arrays["output_state_in"], arrays["cell_state_in"]
        batches, units = initial[1].shape
        sums = yield from self.of_input.times(arrays, (yield from side_by_side(xs)))
        recurrent = yield from self.of_state.packed(arrays)
        vectors = yield from self.vectors.rows(arrays)
        gates = scratch((batches, self.of_state.width), np.float32)
        hidden, cell = scratch((2, batches, padded(units)), np.float32)
        projection, state = _NO_PROJECTION, hidden
        if self.projection:
            projection = yield from self.projection.packed(arrays)
            state = scratch((batches, self.projection.width), np.float32)
        weights, memory = (recurrent, vectors, projection), (gates, hidden, state, cell)
        yield floats.lstm.on(sums, *weights, *initial, self.walk, self.options, *memory, out)
        for last, target in zip((state, cell), states, strict=False):
            yield copying(last[:, : target.shape[1]], target)


class _DynamicLstmCell(_Gates):
    def __init__(self, direction: Direction) -> None:
        super().__init__(direction)
        *of_inputs, of_state = (
            [pattern.format(gate) for gate in self.gates]
            for pattern in (*self.patterns, RECURRENT_WEIGHTS)
        )
        self.loop, self.projection = TimeLoop(direction, of_inputs, of_state), None
        if direction.has("projection_weights"):
            width = direction.size("output_size")
            self.projection = ByteMatrices(
                direction.call, ["projection_weights"], width, direction.prefix
            )

    def launches(
        self, arrays: Arrays, xs: Sequence[Array], out: Array, states: Sequence[Array]
    ) -> Launches:
        initial = arrays["output_state_in"], arrays["cell_state_in"]
        state, cell = (scratch(x.shape, np.float32) for x in initial)
        yield from map(copying, initial, (state, cell))
        vectors, (batches, units) = (yield from self.vectors.rows(arrays)), cell.shape

        def finish(sums: Array) -> Launches:
            hidden = scratch(cell.shape, np.float32) if self.projection else state
            wide_hidden, wide_cell = scratch((2, batches, padded(units)), np.float32)
            weights = self.loop.no_matrix, vectors, _NO_PROJECTION
            memory = scratch(sums.shape, np.float32), wide_hidden, wide_hidden, wide_cell
            yield floats.lstm.on(
                sums, *weights, hidden, cell, TimeLoop.ONE, self.options, *memory, hidden
            )
            yield copying(wide_cell[:, :units], cell)
            if self.projection:
                bias, clip = arrays.get("projection_bias"), float(self.options.projection_clip)
                yield from self.projection.product(arrays, hidden, state, bias, clip)

        yield from self.loop.launches(arrays, xs, state, finish, out)
        yield from map(copying, (state, cell), states)


def _bound(clip: float) -> np.float32:
    return np.float32(clip if clip > 0 else math.inf)


def _scalars(**limits: Any) -> Parameters:
    doc = "If above 0, the bound on the {}'s magnitude."
    return {
        "activation": Choice(Nonlinearity, ACTIVATION_DOC),
        "cell_clip": Float(doc.format("cell state"), type="S", **limits),
        "projection_clip": Float(doc.format("projection"), type="S", **limits),
    }


def _example(input: Any, prefixes: Sequence[str] = ("",), **flags: bool) -> Example:
    inputs: dict[str, Operand | float] = {"input": sample(F32, input)}
    for prefix in prefixes:
        weights = sample(F32, [[0.5, -0.25], [0.75, 1.0]])
        recurrent_weights = sample(F32, [[0.25, 0.0], [-0.5, 0.25]])
        inputs |= example_gates(weights, recurrent_weights, sample(F32, [0.0, 0.5]), prefix)
        inputs[f"{prefix}output_state_in"] = sample(F32, [[0.0, 0.0]])
        inputs[f"{prefix}cell_state_in"] = sample(F32, [[0.0, 0.0]])
    return Example(inputs | {"activation": 4, "cell_clip": 0.0, "projection_clip": 0.0} | flags)


def _all_inputs(members: Mapping[str, object]) -> str:
    """The form of the inputs that a class has declared so far."""
    return " ".join(name for name, member in members.items() if isinstance(member, Input))


_CELL = CellParameters()
_FW, _BW = (CellParameters(prefix, INPUT_SIZES[prefix]) for prefix in DIRECTIONS)
_SEQUENCE = [[[1.0, 2.0]], [[-1.0, 0.5]], [[0.0, 1.0]]]
_PREPARES = [partial(prepare_directions, cell) for cell in (_LstmCell, _DynamicLstmCell)]


class _FloatLstm(FloatRecurrent):
    state_sizes = ("output_size", "units")
    ignores_lone_projection_bias = False
    error = Compound(absolute=True)

    @rule
    def inputs_go_together(self) -> None:
        for prefix in self.prefixes:
            check_cell(self, prefix)
            weights, bias = f"{prefix}projection_weights", f"{prefix}projection_bias"
            is_fine = self.has(weights) or not self.has(bias) or self.ignores_lone_projection_bias
            require(is_fine, bias, f"is given, but `{weights}` is omitted; omit it too")


def _one_step(prepare: Prepare, call: "Lstm") -> Step:
    step = cast(Step, prepare(call))

    def clearing_scratch(*arrays: Any) -> Launches:
        return [*step(*arrays), clearing(arrays[len(call.sources)])]

    return clearing_scratch


class Lstm(_FloatLstm, name="LSTM"):
    """Runs one step of a long short-term memory cell.

    With x the input, h and c the previous output and cell state, σ the logistic function and g
    the activation, and with W, R, P and b a gate's input weights, recurrent weights, peephole
    and bias:

        i = σ(W x + R h + P ⊙ c + b)        the input gate; f, the forget gate, likewise
        c' = clip(f ⊙ c + i ⊙ g(W x + R h + b), cell_clip)
        o = σ(W x + R h + P ⊙ c' + b)
        h' = o ⊙ g(c')

    | Optional part | Inputs | Effect |
    |---|---|---|
    | Input gate | its two matrices and its bias | Without it (CIFG), i = 1 − f |
    | Peepholes | `cell_to_*` | Without them, P = 0 |
    | Projection | its weights, and perhaps its bias | h' = clip(W h' + b, projection_clip) |
    | Layer normalization | `*_layer_norm_weights` | See below |

    Layer normalization centres each gate's sum over the units, divides it by
    sqrt(variance + 10⁻⁸) and multiplies it by its weights, before the bias is added. Without a
    projection, `output_size` equals `units`. Omit an input with `null`, not with an empty tensor.

    With the activation `NONE`, h' is o times the cell gate's sum, not o ⊙ c'. NNAPI documents
    the latter, but its code and LiteRT's compute the former.

    Sums are float32, in another order than NNAPI's. float16 is computed in float32, and rounded
    once. A NaN passes through the activations and clips, where NNAPI may give a bound. NNAPI
    leaves working values in `scratch_buffer`; here it holds zeros.

    Outside NNAPI the matrices may be 8-bit beside float32 ("dynamic range"). Each row of what a
    matrix multiplies is then quantized by its own range on every step, as in `FULLY_CONNECTED`. A
    delegate declines all such layers.
    """

    input = Sized("T", "batches input_size", "The input")
    vars().update(_CELL.gates() | _CELL.projection() | _CELL.states() | _scalars(minimum=0))
    forms = (f"{_all_inputs(vars())} [{' '.join(_CELL.layer_norms())} [asymmetric]]",)
    vars().update(_CELL.layer_norms())
    asymmetric = asymmetric_flag()
    scratch_buffer = Output("T", "Zeros: `[batches, 4 × units]`, or 3 × without an input gate.")
    output_state_out = Output("T", "A copy of `output`.")
    cell_state_out = Output("T", "The new cell state: `[batches, units]`.")
    output = Output("T", "The output: `[batches, output_size]`.")

    types = layer_rows([partial(_one_step, prepare) for prepare in _PREPARES], level=1)
    example = _example(_SEQUENCE[0])

    def shapes(self) -> list[Shape]:
        gates = 4 if self.has(INPUT_WEIGHTS.format("input")) else 3
        buffer = self.sizes["batches"], gates * self.sizes["units"]
        return [buffer, *self.state_shapes(), self.output_shape()]


class UnidirectionalLstm(_FloatLstm, Unidirectional, name="UNIDIRECTIONAL_SEQUENCE_LSTM"):
    """Runs an LSTM cell over a sequence.

    Each step is that of `LSTM`, with the same optional parts. With float16, the states stay in
    float32 from step to step. Unlike `LSTM`, it takes a negative clip as no clip, and ignores a
    projection's bias that comes without weights.

    Declare three outputs to get the last states too, which needs feature level 4.
    """

    input = sequence_input()
    vars().update(_CELL.gates() | _CELL.projection() | _CELL.states() | _scalars())
    time_major = Bool(TIME_MAJOR_DOC, transposes=SEQUENCES)
    vars().update(_CELL.layer_norms())
    output = Output("T", "Each step's output, laid out like `input`, and `output_size` wide.")
    states = Outputs("T", "Optional, together: the last output state, and the last cell state.")

    forms = (f"{_all_inputs(vars())} [asymmetric]",)
    asymmetric = asymmetric_flag()
    types = layer_rows(_PREPARES, level=3)
    example = _example(_SEQUENCE, time_major=True)
    ignores_lone_projection_bias = True


class BidirectionalLstm(_FloatLstm, Bidirectional, name="BIDIRECTIONAL_SEQUENCE_LSTM"):
    """Runs one LSTM cell forward over a sequence, and another backward.

    Each step is that of `LSTM`. Both outputs are in the order of the input.

    | Linking | Given | The forward cell reads | The backward cell reads |
    |---|---|---|---|
    | None | | `input` | `input` |
    | Parallel | `aux_input` | `input` | `aux_input` |
    | Cross | `aux_input` and both cells' weights for it | both | both |

    `bw_input_size` is `aux_size` with parallel linking, and otherwise `input_size`. With cross
    linking, NNAPI needs the two to be equal.

    Each cell has the optional parts that its own inputs give it. NNAPI runs both with the backward
    cell's, and may crash where they differ.

    Declare four more outputs to get the last states too, which needs feature level 4.
    """

    input = sequence_input()
    vars().update(_FW.gates() | _FW.projection() | _BW.gates() | _BW.projection())
    vars().update(_FW.states() | _BW.states())
    aux_input = auxiliary_input()
    vars().update(_FW.aux_weights() | _BW.aux_weights() | _scalars(minimum=0))
    merge_outputs = Bool(MERGE_DOC)
    time_major = Bool(TIME_MAJOR_DOC, transposes=SEQUENCES)
    vars().update(_FW.layer_norms() | _BW.layer_norms())
    fw_output = Output("T", "The forward cell's outputs, or both cells', laid out like `input`.")
    other_outputs = Outputs(
        "T",
        "The backward cell's outputs, unless they are merged. Then, optional and together: the"
        " forward cell's last output state and cell state, and the backward cell's.",
    )

    forms = (f"{_all_inputs(vars())} [asymmetric]",)
    asymmetric = asymmetric_flag()
    types = layer_rows(_PREPARES, level=3)
    example = _example(_SEQUENCE, DIRECTIONS, merge_outputs=True, time_major=True)
    aux_weights = AUX_WEIGHTS.format("forget")

    @nnapi_rule
    def crossed_inputs_are_alike(self) -> None:
        if self.is_cross_linked:
            widths = self.sizes["aux_size"], self.sizes["input_size"]
            require_equal("aux_input", "width", *widths, "as `input` has, for cross linking")
