"""Traces against LiteRT's preserved tensors, and how they are stored."""

import json

import numpy as np
import pytest

import core_ops
from core_ops import profiles
from core_ops.model.limits import Limits, limited
from examples import collatz
from examples.faulty_device import picture
from tests.oracle.tensors import F32, Tensor
from tests.support.devices import Device
from tests.support.litert import BACK_ENDS, XNNPACK, ModelBuilder
from tests.trace.conftest import own_profiles


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_every_tensor_equals_litert(small, back_end):
    expected = Device(small.data, back_end).run([picture()])
    trace = small.model.trace([picture()], arithmetic=back_end)
    assert list(trace) == [small.names[index] for index in (0, *small.outputs)]
    for index, array in expected.items():
        np.testing.assert_array_equal(trace[small.names[index]], array, strict=True)


def test_tracing_changes_no_result_and_later_runs_change_no_trace(small):
    (before,) = small.model.run([picture()]).values()
    image = picture()
    trace = small.model.trace([image])
    kept = {name: np.array(tensor) for name, tensor in trace.items()}
    image[...] = 0
    small.model.run([picture(1)])
    (after,) = small.model.run([picture()]).values()
    np.testing.assert_array_equal(before, after)
    np.testing.assert_array_equal(before, trace[small.names[-1]])
    assert all(np.array_equal(trace[name], kept[name]) for name in kept)


def test_chosen_tensors(small):
    first, second = small.outputs[3], small.outputs[1]
    trace = small.model.trace([picture()], [first, small.names[second], "layer0/bias", "0"])
    assert list(trace) == [small.names[first], small.names[second], "layer0/bias", "image"]
    assert trace["layer0/bias"].shape == (16,)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [(["imag"], "did you mean 'image'"), ([999], "index from 0 to"), ("image", "must be a list")],
)
def test_an_unknown_tensor_is_refused(small, tensors, message):
    with pytest.raises(core_ops.Invalid, match=message):
        small.model.trace([picture()], tensors)


def test_a_trace_is_held_to_the_size_limit(small):
    small.model.run([picture()])
    with limited(Limits(max_bytes=60_000)), pytest.raises(core_ops.TooLarge, match="the trace"):
        small.model.trace([picture()])


def test_a_folder_can_be_read_by_its_manifest_alone(small, tmp_path):
    small.model.trace([picture()], arithmetic="xnnpack").save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["arithmetic"]) == (1, "xnnpack")
    assert [x["operation"] for x in manifest["tensors"]] == [None, *range(len(small.outputs))]
    for entry in manifest["tensors"]:
        array = np.fromfile(tmp_path / entry["file"], np.int8).reshape(entry["shape"])
        np.testing.assert_array_equal(array, small.clean[entry["index"]])
        assert (entry["scale"], entry["zero_point"]) == small.quantization(entry["index"])
    assert own_profiles(core_ops.compare(small.model, tmp_path)) == [XNNPACK]


def test_a_later_format_is_refused(small, tmp_path):
    small.model.trace([picture()]).save(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(core_ops.Invalid, match="format version '2'"):
        core_ops.compare(small.model, tmp_path)


def test_saving_replaces_a_trace_but_nothing_else(small, tmp_path):
    small.model.trace([picture()]).save(tmp_path)
    small.model.trace([picture()], ["image"]).save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"0.bin", "manifest.json"}
    (tmp_path / "7.bin").write_text("mine")
    with pytest.raises(core_ops.Invalid, match=r"7\.bin"):
        small.model.trace([picture()]).save(tmp_path)
    assert (tmp_path / "7.bin").read_text() == "mine"


@pytest.mark.parametrize(
    ("names", "keys"),
    [(["file", "a/b:0"],) * 2, (["x", "x"], ["0", "1"]), (["1", "0"], ["0", "1"])],
)
def test_npz_keys_lead_back_to_the_tensors(names, keys, tmp_path):
    x, builder = Tensor(F32, np.float32([1, -2, 3])), ModelBuilder()
    builder.operator("NEG", [builder.input(x, names[0])], [builder.output(x, names[1])])
    model = core_ops.load(builder.build())
    model.trace([x.data]).save(tmp_path / "t.npz")
    with np.load(tmp_path / "t.npz") as arrays:
        assert {key: arrays[key][0] for key in arrays} == dict(zip(keys, (1, -1), strict=True))
    if names != ["1", "0"]:
        assert len(core_ops.compare(model, tmp_path / "t.npz")["arithmetic"]) == len(
            profiles.catalogue()
        )


def test_a_graph_with_control_flow():
    model = core_ops.compile(collatz.GRAPH)
    tensors = dict(model.trace([np.int32([27])]))
    assert np.asarray(tensors["steps"]).item() == 111
    assert not core_ops.compare(model, tensors)["faults"]
    report = core_ops.compare(model, tensors | {"steps": np.int32([112])})
    assert [fault["op"] for fault in report["faults"]] == ["WHILE"]


def test_a_graph_beyond_nnapi_is_traced_and_compared():
    floats, x = {"type": "TENSOR_FLOAT32", "shape": [2]}, np.float32([0, 0])
    graph = {
        "operands": {"x": floats, "y": floats},
        "operations": [{"op": "COS", "inputs": ["x"], "outputs": ["y"]}],
        "inputs": ["x"],
        "outputs": ["y"],
    }
    model = core_ops.compile(graph, arithmetic="litert-reference")
    assert np.asarray(model.trace([x])["y"]).tolist() == [1, 1]
    assert core_ops.compare(model, {"x": x, "y": x})["faults"]
    with pytest.raises(core_ops.Invalid, match="NNAPI"):
        model.trace([x], arithmetic="nnapi")
