"""Refusals, feature levels and corners of the recurrent layers."""

from dataclasses import replace

import numpy as np
import pytest

import core_ops
from core_ops import ops
from core_ops.kernels.recurrent import squashing
from tests.cases.recurrent import AUX, NORMS, PEEPHOLES, both
from tests.oracle.recurrent import quantized as oracle

UNI_LSTM, BI_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"
UNI_RNN, BI_RNN = "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"
QLSTM, QLSTM16 = "QUANTIZED_LSTM", "QUANTIZED_16BIT_LSTM"
NO_INPUT_GATE = dict.fromkeys(
    ["input_to_input_weights", "recurrent_to_input_weights", "input_gate_bias"]
)


def ones(*shape):
    return np.ones(shape, np.float32)


def example(op, **changes):
    """Every example has 1 batch, 2 inputs and 2 units. A dict changes an operand's fields."""
    inputs = dict(ops.find(op).example.inputs)
    for name, change in changes.items():
        inputs[name] = replace(inputs[name], **change) if isinstance(change, dict) else change
    return inputs


def run(op, outputs=None, **changes):
    return [np.asarray(y) for y in core_ops.run(op, example(op, **changes), outputs)]


def cross_linked(width):
    return {"aux_input": ones(3, 1, width), **dict.fromkeys(both(AUX), ones(2, width))}


REFUSALS = [
    ("LSTM", {"input": ones(1, 1, 2)}, "input", "rank 2"),
    ("LSTM", {"input_to_cell_weights": ones(2, 3)}, "input_to_cell_weights", "2 in `input`"),
    ("LSTM", {"cell_state_in": ones(2, 2)}, "cell_state_in", "batches is 1"),
    ("LSTM", {"output_state_in": ones(1, 3)}, "output_state_in", "output_size is 2"),
    ("LSTM", {"input_gate_bias": None}, "input_gate_bias", "or none"),
    ("LSTM", {"input_to_input_weights": None}, "input_to_input_weights", "or none"),
    ("LSTM", {"cell_gate_bias": None}, "cell_gate_bias", "required"),
    ("LSTM", dict.fromkeys(PEEPHOLES[1:], ones(2)), PEEPHOLES[0], "peepholes"),
    ("LSTM", NO_INPUT_GATE | {PEEPHOLES[0]: ones(2)}, PEEPHOLES[1], "peepholes"),
    ("LSTM", dict.fromkeys(NORMS[:3], ones(2)), NORMS[3], "layer normalization"),
    ("LSTM", NO_INPUT_GATE | dict.fromkeys(NORMS, ones(2)), NORMS[0], "omit it too"),
    ("LSTM", {"projection_bias": ones(2)}, "projection_bias", "omit it too"),
    ("LSTM", {"projection_weights": ones(0, 0)}, "projection_weights", "no dimension may be 0"),
    (
        "LSTM",
        {f"recurrent_to_{gate}_weights": ones(2, 3) for gate in oracle.GATES}
        | {"output_state_in": ones(1, 3)},
        "projection_weights",
        "must equal units",
    ),
    ("LSTM", {"cell_clip": -1.0}, "cell_clip", "0 or more"),
    ("LSTM", {"projection_clip": np.nan}, "projection_clip", "0 or more"),
    ("LSTM", {"activation": 7}, "activation", "TANH"),
    (UNI_LSTM, {"time_major": False}, "output_state_in", "batches is 3"),
    (BI_LSTM, dict.fromkeys(both(AUX), ones(2, 2)), "aux_input", "omit the auxiliary"),
    (BI_LSTM, cross_linked(2) | {f"bw_{AUX[2]}": None}, f"bw_{AUX[2]}", "auxiliary"),
    (BI_LSTM, cross_linked(5), "aux_input", "a limit of NNAPI"),
    (BI_LSTM, {"aux_input": ones(3, 1, 5)}, "aux_input", "aux_size is 2"),
    (BI_LSTM, {"aux_input": ones(4, 1, 2)}, "aux_input", "steps is 3"),
    ("RNN", {"recurrent_weights": ones(2, 3)}, "recurrent_weights", "units is 2"),
    ("RNN", {"activation": 5}, "activation", "LOGISTIC"),
    (UNI_RNN, {"time_major": 2}, "time_major", "1 or less"),
    (BI_RNN, {"aux_input": ones(3, 1, 2), "fw_aux_weights": ones(2, 2)}, "bw_aux_weights", "both"),
    (BI_RNN, {"bw_weights": ones(2, 3)}, "bw_weights", "input_size is 2"),
    ("SVDF", {"rank": 0}, "rank", "1 or more"),
    ("SVDF", {"rank": 3}, "rank", "divide"),
    ("SVDF", {"bias": ones(1)}, "bias", "filters / rank"),
    ("SVDF", {"state_in": ones(1, 5)}, "state_in", "must be 6"),
    (QLSTM, {"cell_state_in": {"scale": 2.0**-8}}, "cell_state_in", "power of two"),
    (QLSTM, {"cell_state_in": {"scale": 0.0003}}, "cell_state_in", "power of two"),
    (QLSTM, {"cell_state_in": {"scale": 2.0**-31}}, "cell_state_in", "power of two"),
    (QLSTM, {"cell_intermediate_scale": 0.0}, "cell_intermediate_scale", "above 0"),
    (QLSTM, {"cell_intermediate_scale": 1e-45}, "input_to_cell_weights", "overflow"),
    (QLSTM, {"hidden_state_scale": np.inf}, "hidden_state_scale", "finite"),
    (QLSTM16, {"input": {"zero_point": 0}}, "input", "zero_point 128"),
    (QLSTM16, {"cell_state_in": {"scale": 2.0**-12}}, "cell_state_in", r"2\^-11"),
    (QLSTM16, {"input_to_cell_weights": {"scale": 1.0}}, "input_to_cell_weights", "0.015625"),
    (QLSTM16, {"cell_gate_bias": {"scale": 1.0}}, "cell_gate_bias", "must have scale"),
    (QLSTM16, {"input_gate_bias": None}, "input_gate_bias", "required"),
]


@pytest.mark.parametrize(
    ("op", "changes", "operand", "cause"), REFUSALS, ids=[f"{r[0]}-{r[2]}" for r in REFUSALS]
)
def test_refusal(op, changes, operand, cause):
    with pytest.raises(core_ops.Invalid, match=cause) as refusal:
        run(op, **changes)
    assert refusal.value.operand == operand


@pytest.mark.parametrize(
    ("op", "changes", "levels"),
    [
        (UNI_LSTM, {}, {1: 3, 3: 4}),
        (UNI_RNN, {}, {1: 3, 2: 4}),
        (BI_LSTM, {"merge_outputs": True}, {1: 3, 5: 4}),
        (BI_LSTM, {"merge_outputs": False}, {2: 3, 6: 4}),
        (BI_RNN, {"merge_outputs": True}, {1: 3, 3: 4}),
        (BI_RNN, {"merge_outputs": False}, {2: 3, 4: 4}),
        ("LSTM", {}, {4: 1}),
        ("LSTM", dict.fromkeys(NORMS), {4: 1}),
        ("LSTM", dict.fromkeys(NORMS, ones(2)), {4: 3}),
    ],
)
def test_output_counts_and_their_levels(op, changes, levels):
    inputs = example(op, **changes)
    assert len(core_ops.validate(op, inputs).outputs) == min(levels)
    for count in range(1, 8):
        if count in levels:
            assert core_ops.validate(op, inputs, [None] * count).feature_level == levels[count]
        else:
            with pytest.raises(core_ops.Invalid, match=f"got {count} outputs"):
                core_ops.validate(op, inputs, [None] * count)


@pytest.mark.parametrize(
    ("op", "base", "ignored"),
    [
        (UNI_LSTM, {}, {"cell_clip": -0.01, "projection_bias": ones(2)}),
        ("LSTM", NO_INPUT_GATE | dict.fromkeys(PEEPHOLES[1:], ones(2)), {PEEPHOLES[0]: ones(2)}),
        (QLSTM, NO_INPUT_GATE, {"input_intermediate_scale": 0.0}),
    ],
)
def test_what_nnapi_ignores_changes_nothing(op, base, ignored):
    for got, want in zip(run(op, **base, **ignored), run(op, **base), strict=True):
        np.testing.assert_array_equal(got, want)


def test_a_wider_auxiliary_input_works_outside_nnapi():
    wide = example(BI_LSTM, **cross_linked(4) | {"aux_input": ones(3, 1, 4) / 2})
    (got,) = core_ops.run(BI_LSTM, wide, arithmetic="litert-reference")
    np.testing.assert_allclose(got, run(BI_LSTM, **cross_linked(2))[0], atol=1e-6)


def test_sign_bit_activation():
    assert run("SVDF", activation=0)[1].tolist() == [[1.25, -0.25]]
    assert run("SVDF", activation=5)[1].tolist() == [[0.0, 1.0]]


def test_layer_normalization_of_equal_sums_leaves_the_bias():
    zeros = {name: ones(2, 2) * 0 for name in example("LSTM") if name.endswith("weights")}
    normalized = run("LSTM", **zeros, **dict.fromkeys(NORMS, ones(2)))
    np.testing.assert_array_equal(normalized[3], run("LSTM", **zeros)[3])


def test_quantized_lstm_keeps_a_declared_output_quantization():
    declared = {"type": "TENSOR_QUANT8_ASYMM_SIGNED", "scale": 0.5, "zero_point": 3}
    output = core_ops.run(QLSTM, example(QLSTM), [declared, None, declared])[2]
    assert (output.scale, output.zero_point) == (0.5, 3)
    np.testing.assert_array_equal(output, run(QLSTM)[2])


EVERY_INT16 = np.arange(2**16).astype(np.int16).astype(np.int64)


def test_fixed_point_logistic_on_every_input():
    table = squashing.logistic_table()
    np.testing.assert_array_equal(table, oracle.logistic(EVERY_INT16))
    np.testing.assert_allclose(table / 2**15, 1 / (1 + np.exp(-EVERY_INT16 / 2**12)), atol=3e-4)


@pytest.mark.parametrize("integer_bits", range(7))
def test_fixed_point_tanh_on_every_input(integer_bits):
    table, real = squashing.tanh_table(integer_bits), EVERY_INT16 / 2 ** (15 - integer_bits)
    np.testing.assert_array_equal(table, oracle.tanh(EVERY_INT16, integer_bits))
    np.testing.assert_allclose(table / 2**15, np.tanh(real), atol=5e-4)
