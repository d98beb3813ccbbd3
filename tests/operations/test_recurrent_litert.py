"""The recurrent layers beside LiteRT's."""

from dataclasses import replace

import numpy as np
import pytest

import core_ops
from tests.cases import recurrent as cases
from tests.cases.recurrent import AUX, NORMS, RNN_CELL, STATES, WEIGHTS, both
from tests.oracle.tensors import F32, QS8, QU8, SYMM16, Tensor
from tests.support.comparing import argument
from tests.support.drawing import Draw
from tests.support.litert import (
    BACK_ENDS,
    ModelBuilder,
    interpreter,
    invoke,
    one_operator,
    run_litert,
)

# LiteRT's float LSTM of one step corrupts its heap on some of these calls, so it is left out.
OPERATORS = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        "UnidirectionalSequenceLSTMOptions",
        ["input", *WEIGHTS, *STATES, *NORMS],
    ),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (
        "BidirectionalSequenceLSTMOptions",
        ["input", *both(WEIGHTS), *both(STATES), "aux_input", *both(AUX)],
    ),
    "RNN": ("RNNOptions", ["input", *RNN_CELL]),
    "UNIDIRECTIONAL_SEQUENCE_RNN": ("SequenceRNNOptions", ["input", *RNN_CELL]),
    "BIDIRECTIONAL_SEQUENCE_RNN": (
        "BidirectionalSequenceRNNOptions",
        ["input", *both(RNN_CELL), "aux_input", *both(["aux_weights"])],
    ),
    "SVDF": ("SVDFOptions", ["input", "feature_weights", "time_weights", "bias", "state_in"]),
}
FIELDS = {
    "activation": "fusedActivationFunction",
    "cell_clip": "cellClip",
    "projection_clip": "projClip",
    "time_major": "timeMajor",
    "merge_outputs": "mergeOutputs",
    "rank": "rank",
}


def on_litert(op, named, outputs, intermediates=()):
    """The outputs, and the variable tensors afterwards."""
    builder, (options, names) = ModelBuilder(), OPERATORS[op]
    states = [name for name in names if name.endswith("state_in")]
    indices = {name: builder.input(named[name]) for name in ("input", *states)}
    indices |= {n: builder.constant(named[n]) for n in names if n in named and n not in indices}
    variables = [indices[name] for name in states]
    for index in variables:
        builder.graph.tensors[index].isVariable = True
    fields = {field: named[name] for name, field in FIELDS.items() if name in named}
    results = [builder.output(y) for y in outputs]
    operator = builder.operator(op, map(indices.get, names), results, options, **fields)
    operator.intermediates = [builder.tensor(like) for like in intermediates]
    litert = interpreter(builder.build())
    outputs = invoke(litert, [named[name].data for name in ("input", *states)])
    return outputs, [litert.get_tensor(index) for index in variables]


def ours(op, named, outputs=None, arithmetic="nnapi"):
    inputs = {name: argument(x) for name, x in named.items()}
    return [np.asarray(y) for y in core_ops.run(op, inputs, outputs, arithmetic=arithmetic)]


def litert_has(named):
    """False for what LiteRT 2.4 lacks, or computes otherwise than NNAPI."""
    projections = [x for name, x in named.items() if name.endswith("projection_weights")]
    is_batch_major, activation = not named.get("time_major"), named.get("activation")
    is_crossed = any(name.startswith("fw_aux") for name in named)
    exceptions = [activation == 6, any(x.shape[0] > x.shape[1] for x in projections)]
    if "fw_cell_state_in" in named:
        exceptions.append(bool(named.keys() & both(NORMS)))
        exceptions.append(is_batch_major and named["merge_outputs"])
        exceptions.append(is_crossed and activation == 0)
    elif "aux_input" in named:
        exceptions.append(is_batch_major and not is_crossed)
    return not any(exceptions)


@pytest.mark.parametrize("op", [op for op in OPERATORS if op != "SVDF"])
def test_float_layers(op):
    draws = (cases.draw_layers(Draw(seed), op, special=False, alike=True) for seed in range(200))
    usable = (call for call in draws if litert_has(call[0]))
    for _ in range(16):
        named, sequences, states = next(usable)
        outputs, last = on_litert(op, named, [named["input"].holding(y) for y in sequences])
        if "SEQUENCE" in op:
            got, want = ours(op, named, [None] * len(sequences + states)), outputs + last
        else:
            got, want = ours(op, named)[-1 - len(last) :], last + outputs
        for mine, theirs in zip(got, want, strict=True):
            np.testing.assert_allclose(mine, theirs, rtol=1e-5, atol=2e-5)


def test_svdf():
    for seed in range(12):
        case = cases.svdf(Draw(seed), {"T": F32}, "SVDF", special=False)
        pairs = zip([*OPERATORS["SVDF"][1], "rank"], case.inputs, strict=False)
        named = {name: x for name, x in pairs if x is not None} | {"activation": seed % 5}
        state, output = ours("SVDF", named)
        memory, before = named["time_weights"].shape[1], named["state_in"]
        lagging = before.holding(np.roll(before.data, 1, axis=1))
        (want,), (after,) = on_litert("SVDF", named | {"state_in": lagging}, case.expected[1:])
        np.testing.assert_allclose(output, want, rtol=1e-5, atol=2e-5)
        kept = state.reshape(-1, memory)[:, :-1], after.reshape(-1, memory)[:, 1:]
        np.testing.assert_allclose(*kept, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("arithmetic", BACK_ENDS)
def test_16bit_lstm_equals_the_basic_kernel(arithmetic):
    for seed in range(20):
        named = cases.draw_16bit_lstm(Draw(seed))
        x, h, c = named["input"], named["output_state_in"], named["cell_state_in"]
        gates = "input", "cell", "forget", "output"
        blocks = [
            [named[f"{s}_to_{g}_weights"].data for s in ("recurrent", "input")] for g in gates
        ]
        weights = named["input_to_cell_weights"].holding(np.block(blocks))
        biases = np.concatenate([named[f"{gate}_gate_bias"].data for gate in gates])
        inputs = [x, h, weights, named["cell_gate_bias"].holding(biases), c]
        spare = [Tensor(QU8, x.data, 1.0), Tensor(SYMM16, c.data, 2.0**-12)]
        fields = {"kernelType": 1, "fusedActivationFunction": 4, "variable": (0, 1, 4)}
        model = one_operator("LSTM", inputs, [h, c, *spare], "LSTMOptions", version=2, **fields)
        output, state, *_ = run_litert(model, [x.data, h.data, c.data], arithmetic)
        got = ours("QUANTIZED_16BIT_LSTM", named, arithmetic=arithmetic)
        for mine, theirs in zip(got, (state, output), strict=True):
            np.testing.assert_array_equal(mine, theirs)


def test_quantized_lstm_equals_the_integer_kernel():
    """Where NNAPI keeps to its documentation, and no sum overflows."""
    draws = (cases.draw_quantized_lstm(Draw(seed)) for seed in range(1000))
    usable = (named for named in draws if named.keys() >= {NORMS[-1], "projection_bias"})
    usable = filter(litert_has, usable)
    for _ in range(20):
        named = next(usable) | {"hidden_state_zero_point": 0, "projection_clip": 0.0}
        named["cell_state_in"] = replace(named["cell_state_in"], scale=2.0**-11)
        if np.not_equal(*named["projection_weights"].shape):  # LiteRT would misplace peepholes
            named = {name: x for name, x in named.items() if name not in cases.PEEPHOLES}
        named["cell_clip"] = abs(named["cell_clip"])
        for name in named.keys() & {*cases.BIASES, "projection_bias"}:
            named[name].data[:] >>= 12
        empty = np.zeros(0, np.int16)
        intermediates = [Tensor(SYMM16, empty, named[name]) for name in cases.SCALES]
        intermediates.append(Tensor(QS8, empty.astype(np.int8), named["hidden_state_scale"]))
        x, h = (named[name].holding(named[name].data[None]) for name in ("input", STATES[0]))
        one_step = named | {"input": x, "activation": 4, "time_major": True}
        (output,), states = on_litert("UNIDIRECTIONAL_SEQUENCE_LSTM", one_step, [h], intermediates)
        for mine, theirs in zip(ours("QUANTIZED_LSTM", named), [*states, output[0]], strict=True):
            np.testing.assert_array_equal(mine, theirs)
