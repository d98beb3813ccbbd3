"""Dynamic-range and quantized recurrent operators, beside each of LiteRT's back ends."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import core_ops
from tests.cases import recurrent as cases
from tests.operations.test_recurrent_litert import FIELDS, OPERATORS, litert_has
from tests.oracle.recurrent import quantized
from tests.oracle.tensors import F32, QS8, QU8, SYMM8
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, interpreter, invoke
from tests.tflite.models import Fed, Net, assert_same, ours

LAYOUTS = OPERATORS | {"LSTM": ("LSTMOptions", OPERATORS["UNIDIRECTIONAL_SEQUENCE_LSTM"][1])}
BOTH_WAYS = "BIDIRECTIONAL_SEQUENCE_RNN"


def as_file(op, named, outputs, legacy=False):
    """With `legacy`, signed weights are labelled uint8, as the first converters wrote them."""

    def place(name):
        x = named.get(name)
        if x is None or name in ("input", "aux_input"):
            return x and Fed(x)
        if name.endswith("state_in"):
            return net.state(x)
        if "cell_to_" in name:  # a file's peepholes are 8-bit too
            x = cases.as_bytes(x)
        return replace(x, type=QU8, data=x.data.view(np.uint8)) if legacy and x.type == SYMM8 else x

    net, (table, names) = Net(), LAYOUTS[op]
    fields = {field: named[name] for name, field in FIELDS.items() if name in named}
    fields["asymmetricQuantizeInputs"] = named.get("asymmetric", False)
    table = table.removesuffix("Options")
    return net.giving(net.add(op, list(map(place, names)), outputs, table, **fields))


def assert_steps_as_litert(net, back_end):
    """Three calls, each of which starts from the state that the last one left."""
    session = core_ops.load(net.build(), arithmetic=back_end).session()
    litert = interpreter(net.build(), back_end)
    for shift in range(3):
        feed = [np.roll(x, shift) for x in net.feed]
        got, want = list(map(np.asarray, session.run(feed).values())), invoke(litert, feed)
        if shift and want[0].dtype == np.float32:  # only the first call is known to have no tie
            for mine, theirs in zip(got, want, strict=True):
                np.testing.assert_allclose(mine, theirs, 0, 0.02 * np.abs(theirs).max())
        else:
            assert_same(got, want)


def dynamic_range_nets(op):
    draws = (
        cases.draw_layers(Draw(seed), op, special=False, alike=True, matrices=SYMM8)
        for seed in range(200)
    )
    usable = (call for call in draws if litert_has(call[0]))
    if op == BOTH_WAYS:
        usable = (call for call in usable if not call[0]["time_major"])
    for index, (named, sequences, _) in enumerate(usable):
        outputs = [named["input"].holding(y) for y in sequences]
        yield as_file(op, named, outputs, legacy=index == 1)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("op", [op for op in LAYOUTS if op != "SVDF"])
def test_dynamic_range_layers(op, back_end):
    for net in islice(dynamic_range_nets(op), 8):
        assert_steps_as_litert(net, back_end)


def svdf(seed, type, activation):
    case = cases.svdf(Draw(seed), {"T": type, "W": SYMM8}, "SVDF", special=False)
    names = *LAYOUTS["SVDF"][1], "rank", "activation", "asymmetric"
    named = dict(zip(names, case.inputs, strict=False)) | {"activation": activation}
    if type == F32:
        named["time_weights"] = cases.as_bytes(named["time_weights"])
    return as_file("SVDF", named, case.expected[1:])


def samples():
    layers = [next(dynamic_range_nets(op)) for op in LAYOUTS if op != "SVDF"]
    return [*layers, svdf(0, F32, 0), svdf(0, QS8, 1)]


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("type", [F32, QS8])
def test_svdf_with_8_bit_weights(type, back_end):
    for seed in range(10):
        assert_steps_as_litert(svdf(seed, type, 1 if type == QS8 else seed % 5), back_end)


def test_a_quantized_svdf_with_another_activation_is_refused():
    with pytest.raises(core_ops.Invalid, match="`activation` must be 0"):
        core_ops.load(svdf(0, QS8, 4).build())


def both_ways(matrices, time_major):
    """With an auxiliary input, but no weights for it."""
    for seed in range(200):
        named, sequences, _ = cases.draw_layers(
            Draw(seed), BOTH_WAYS, special=False, alike=True, matrices=matrices
        )
        is_parallel = "aux_input" in named and "fw_aux_weights" not in named
        if is_parallel and named["time_major"] == time_major and named["activation"] != 6:
            return as_file(BOTH_WAYS, named, [named["input"].holding(y) for y in sequences])
    raise AssertionError("no such draw")


@pytest.mark.parametrize("matrices", [F32, SYMM8])
def test_a_batch_major_backward_rnn_reads_the_main_input_as_in_litert(matrices):
    assert_steps_as_litert(both_ways(matrices, time_major=False), "litert-reference")


def test_the_layer_that_litert_runs_too_often_is_refused():
    with pytest.raises(core_ops.Invalid, match="time-major"):
        core_ops.load(both_ways(SYMM8, time_major=True).build())


def word_lstm(seed):
    """A file, and the oracle's outputs. The oracle was checked against TFLite Micro."""
    named = cases.draw_word_lstm(Draw(seed)) | {"activation": 4}
    named |= {name: named[name].holding(np.zeros(named[name].shape)) for name in cases.STATES}
    output, *_ = quantized.word_lstm(named)
    return as_file("UNIDIRECTIONAL_SEQUENCE_LSTM", named, [output]), [output.data]


@pytest.mark.parametrize("seed", range(4))
def test_a_16x8_lstm_runs_although_litert_has_none(seed):
    net, want = word_lstm(seed)
    assert_same(ours(net.build(), net.feed), want)
    with pytest.raises(RuntimeError):
        interpreter(net.build())
