"""Verdicts on quantized layers, with LiteRT as the device."""

import json

import numpy as np
import pytest

import core_ops
from examples.faulty_device import Classifier, picture
from tests.support.devices import FAULTS, Device, Fault, random_inputs, with_faults
from tests.support.litert import BACK_ENDS, XNNPACK
from tests.trace.conftest import faulty, own_profiles

CAUSES = {
    "bias": "bias",
    "zero point": "zero_point",
    "missing clamp": "clamp",
    "padding side": "padding",
    "swapped channels": "channel_order",
}


def changed(small, position, change):
    """The dump of a device that does this to one layer's result, and carries on from it."""
    index = small.outputs[position]
    result = np.clip(change(small.clean[index].astype(np.int32)), -128, 127).astype(np.int8)
    return small.device.resume(small.clean | {index: result}, position + 1)


def without(small, dump, positions):
    gone = {small.outputs[position] for position in positions}
    return {index: array for index, array in dump.items() if index not in gone}


@pytest.mark.parametrize(("seed", "back_end"), list(enumerate(BACK_ENDS, 1)))
def test_planted_faults_are_found_and_explained(seed, back_end):
    data, rng = Classifier(seed).model, np.random.default_rng(seed)
    model, device = core_ops.load(data), Device(data, back_end)
    clean = device.run(random_inputs(data, rng))
    for kinds in [[], *([kind] for kind in list(FAULTS) * 2), *rng.choice(list(FAULTS), (4, 2))]:
        dump, faults = with_faults(device, clean, kinds, rng)
        report = json.loads(json.dumps(core_ops.compare(model, dump), allow_nan=False))
        assert faulty(report) == [fault.position for fault in faults]
        assert back_end in report["arithmetic"]
        for kind, position in faults:
            assert report["layers"][position]["fault"]["kind"] == CAUSES[kind]


def test_isolated_and_accumulated_differences(small):
    reference = Device(small.data, "litert-reference").run([picture()])
    dump = changed(small, 3, lambda y: y + 5 * (np.arange(16) == 2))
    report = core_ops.compare(small.model, dump)
    for layer, index in zip(report["layers"], small.outputs, strict=True):
        sizes = np.abs(dump[index].astype(int) - reference[index])
        assert layer["accumulated"]["max"] == sizes.max()
        assert layer["accumulated"]["differing"] == np.count_nonzero(sizes)
        assert layer["isolated"]["max"] == (5 if layer["operation"] == 3 else 0)
    fault = report["layers"][3]["fault"]
    assert (fault["channels"], fault["by_channel"]) == ([2], [0, 0, 5] + [0] * 13)
    assert "+5 steps" in fault["cause"]
    sample = fault["samples"][0]
    assert dump[small.outputs[3]][tuple(sample["index"])] == sample["device"]


def framed(y):
    y[:, [0, -1]] -= 9
    return y


def speckled(y):
    return y + np.random.default_rng(0).integers(-9, 9, y.shape)


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda y: y + 1, "zero_point"),
        (lambda y: np.minimum(y, 20), "saturation"),
        (lambda y: np.rint((y - 3) * 1.25) + 3, "scale"),
        (lambda y: y[..., ::-1], "channel_order"),
        (lambda y: y.transpose(0, 3, 1, 2).reshape(y.shape), "layout"),
        (lambda y: y * 0, "constant"),
        (framed, "border"),
        (lambda y: np.where(np.arange(16) == 4, speckled(y), y), "channels"),
        (speckled, "unknown"),
    ],
)
def test_likely_causes(small, change, kind):
    report = core_ops.compare(small.model, changed(small, 3, change))
    assert faulty(report) == [3]
    assert report["layers"][3]["fault"]["kind"] == kind


def coarse_device(small, steps):
    """Every layer is off by these steps, but for the elements at a clamp."""
    tensors, rng = small.clean, np.random.default_rng(0)
    for position, index in enumerate(small.outputs):
        y = tensors[index]
        moved = np.clip(y + rng.choice(steps, y.shape), y.min(), y.max()).astype(np.int8)
        tensors = small.device.resume(
            tensors | {index: np.where(y > y.min(), moved, y)}, position + 1
        )
    return tensors


@pytest.mark.parametrize("steps", [[-1, 0], [-1, 0, 0, 1]], ids=["truncating", "noisy"])
def test_an_unknown_rounding_is_no_fault(small, steps):
    dump = coarse_device(small, steps)
    report = core_ops.compare(small.model, dump)
    assert (report["faults"], report["arithmetic"]) == ([], [])
    assert report["counts"]["rounding"] > 20
    assert max(layer["accumulated"]["max"] for layer in report["layers"]) > 10
    for hidden in range(0, 23, 2), range(1, 23, 3), range(23):
        assert not core_ops.compare(small.model, without(small, dump, hidden))["faults"]


@pytest.mark.parametrize(
    ("steps", "summary"),
    [(1, "xnnpack is exact but for operation 3."), (2, "1 fault in 24 layers: operation 3 ")],
)
def test_one_element_that_is_off(small, steps, summary):
    dump = changed(small, 3, lambda y: y + steps * (np.arange(y.size) == 77).reshape(y.shape))
    report = core_ops.compare(small.model, dump)
    assert faulty(report) == [3] * (steps > 1)
    assert summary in report["summary"]


def test_comparing_across_gaps(small):
    report = core_ops.compare(small.model, without(small, small.clean, [2, 3, 23]))
    assert (report["faults"], own_profiles(report)) == ([], [XNNPACK])
    unchecked = [x["operation"] for x in report["layers"] if x["verdict"] == "unchecked"]
    assert (unchecked, report["layers"][4]["spans"]) == ([2, 3, 23], [2, 3, 4])
    assert "operations 2 and 3" in report["assumptions"][0]


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("hidden", [1, 2])
def test_a_fault_in_or_after_a_gap(small, kind, hidden):
    dump = small.device.plant(small.clean, Fault(kind, 2), np.random.default_rng(2))
    # The second block has the same gap, so the device is seen to round what it hides as usual.
    report = core_ops.compare(small.model, without(small, dump, range(hidden, 19, 4)))
    shown = small.outputs[hidden + 1]
    shows = np.abs(dump[shown].astype(int) - small.clean[shown]).max() > 1
    assert shows or (kind, hidden) == ("bias", 2)  # one channel of 48 is lost in the next layer
    assert [fault["spans"] for fault in report["faults"]] == [[hidden, hidden + 1]] * int(shows)


def test_a_device_that_does_not_round_inside_a_fused_pair(small):
    """Operations 3 and 4, a 1x1 convolution and an addition, in real numbers."""
    device, operator = small.device, small.device.operators[3]

    def real(index):
        entry = device.graph.tensors[index]
        if index in small.clean:
            return (
                small.clean[index] - np.float64(entry.quantization.zeroPoint)
            ) * entry.quantization.scale
        stored = np.frombuffer(
            device.model.buffers[entry.buffer].data, "i4" if len(entry.shape) == 1 else "i1"
        )
        return stored.reshape(entry.shape[0], -1).T * entry.quantization.scale

    x, weights, bias = map(real, operator.inputs)
    scale, zero_point = small.quantization(small.outputs[4])
    fused = np.rint((x @ weights + bias + real(small.outputs[0])) / scale) + zero_point
    report = core_ops.compare(small.model, without(small, changed(small, 4, lambda _: fused), [3]))
    assert not report["faults"]


def test_a_wrong_zero_point_that_writer_and_reader_share_is_one_fault(small):
    device, index = Device(small.data, "xnnpack"), small.outputs[1]
    device.graph.tensors[index].quantization.zeroPoint = [-93]
    report = core_ops.compare(small.model, device.run([picture()]))
    assert faulty(report) == [1]
    assert "-93, not -100" in report["faults"][0]["cause"]
    assert "wrong zero point of operation 1" in report["layers"][2]["note"]


@pytest.mark.parametrize("positions", [[4], range(2, 9), range(23)])
def test_tensors_left_unwritten_are_no_fault(small, positions):
    blank = {small.outputs[i]: small.clean[small.outputs[i]] * 0 for i in positions}
    report = core_ops.compare(small.model, small.clean | blank)
    assert not report["faults"]
    assert "xnnpack" in report["arithmetic"]
    assert "unwritten" in report["layers"][4]["note"]


def test_a_tensor_that_was_overwritten_later_does_not_incriminate_its_readers(small):
    report = core_ops.compare(
        small.model, small.clean | {small.outputs[1]: small.clean[small.outputs[5]]}
    )
    assert faulty(report) == [1]
    assert "memory was reused" in report["layers"][1]["note"]


@pytest.mark.parametrize("hidden", [[], [6]])
def test_the_saved_request_gives_what_the_device_should_have(small, hidden):
    dump = without(small, changed(small, 7, lambda y: y + 9), hidden)
    request = json.loads(json.dumps(core_ops.reproduce(small.model, dump, 7, arithmetic="xnnpack")))
    assert len(request["graph"]["operations"]) == 1 + len(hidden)
    model = core_ops.compile(request["graph"], arithmetic=request["arithmetic"])
    (result,) = model.run(request["inputs"]).values()
    np.testing.assert_array_equal(result, small.clean[small.outputs[7]])


def test_progress_counts_the_layers(small):
    calls = []
    core_ops.compare(small.model, small.clean, progress=lambda *counts: calls.append(counts))
    assert calls == [(done, 24) for done in range(25)]
