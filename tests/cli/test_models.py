"""Sequences, signatures and packed metadata, in this process and on a server."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.client.test_stateful_models import COUNTER, WINDOWS, store  # noqa: F401
from tests.support.litert import interpreter, invoke
from tests.tflite import streaming


@pytest.fixture(autouse=True)
def files(opserve):
    Path("counter.tflite").write_bytes(COUNTER)
    Path("small.tflite").write_bytes(WINDOWS["small"].build())
    Path("colours.tflite").write_bytes(streaming.packed(streaming.classifier().build()))
    Image.new("RGB", (4, 4), (110, 90, 30)).save("photo.png")


@pytest.fixture(params=["local", "remote"])
def run(request, opserve):
    where = ("--url", request.getfixturevalue("store").url) if request.param == "remote" else ()
    return lambda *arguments: opserve("run", *arguments, *where)


def test_steps_keep_the_state(run):
    frames = np.random.default_rng(0).integers(-99, 99, (4, 1, 3), np.int8)
    litert = interpreter(WINDOWS["small"].build())
    want = [invoke(litert, [frame])[0] for frame in frames]
    np.save("whole.npy", frames)
    np.save("no_batch.npy", frames[:, 0])
    frames.tofile("frames.bin")
    for source in "whole.npy", "no_batch.npy", "frames.bin":
        assert run("small.tflite", source, "--steps", "-o", "y.npy").err == ""
        np.testing.assert_array_equal(np.load("y.npy"), want)
    assert "has state, and started afresh" in run("small.tflite", "[1,2,3]").err


def test_a_signature_names_the_inputs_and_outputs(run):
    out = run("counter.tflite", "more=[5,7]", "less=[1,2]", "--signature", "peek").out
    assert out.splitlines()[:2] == ["gap: TENSOR_FLOAT32 [2]", "[4. 5.]"]
    uneven = run("counter.tflite", "[[1,2]]", "[[1,2],[3,4]]", "--signature", "peek", "--steps")
    assert uneven.status == 2 and "'less' has 1, 'more' has 2" in uneven.err
    unknown = run("counter.tflite", "[1,2]", "--signature", "nope")
    assert unknown.status == 2 and "no signature 'nope'" in unknown.err


def test_packed_labels_and_normalization_are_used_unasked(run):
    outcome = run("colours.tflite", "photo.png")
    ranked = [line.split()[1:] for line in outcome.out.splitlines()[-3:]]
    assert (ranked, outcome.err) == ([["20", "green"], ["15", "blue"], ["5", "red"]], "")
    assert run("colours.tflite", "photo.png", "--range", "0:255", "--top", "1").out.split()[
        -2:
    ] == ["110", "red"]


def test_labels_of_values(opserve):
    net = streaming.classifier(mean=[0], std=[1], kind=streaming.VALUE_LABELS)
    Path("m.tflite").write_bytes(streaming.packed(net.build()))
    assert opserve("run", "m.tflite", "[[[2,0,7]]]").out.endswith("t2: blue, red, ?\n")


@pytest.mark.parametrize(("output", "last"), [("t.npz", "t-2.npz"), ("t", "t/2")])
def test_each_step_is_traced_and_can_be_compared(opserve, output, last):
    steps = "amount=[[1,2],[3,4],[5,6]]", "--steps", "--signature", "add"
    assert opserve("trace", "counter.tflite", *steps, "-o", output).status == 0
    if last.endswith(".npz"):
        assert np.load(last)["state/total"].tolist() == [14, 26]
    outcome = opserve("compare", "counter.tflite", last, "--signature", "add")
    assert outcome.status == 0 and "initial state" not in outcome.out


def test_inspect_lists_state_signatures_and_metadata(opserve):
    outcome = opserve("inspect", "counter.tflite")
    assert outcome.status == 0
    assert "State, kept from call to call\n  'total': float32 2\n" in outcome.out
    assert "  'add'\n    input 'amount': float32 2\n    output 'sum': float32 2\n" in outcome.out
    assert opserve("inspect", "counter.tflite", "--signature", "train").status == 2
    assert "'t2' has 3 labels: red, green, blue\n" in opserve("inspect", "colours.tflite").out
