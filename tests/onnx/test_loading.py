"""The file itself: its interface, its external data, and what is refused."""

import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import core_ops
from core_ops import formats
from tests.onnx import fuzz, networks
from tests.onnx.building import assert_same, check_model, floats, graph, model, node
from tests.onnx.networks import Net

X, W = floats(2, 3), floats(3, 400)


def refusal(content):
    with pytest.raises(core_ops.OpserveError) as caught:
        core_ops.load(content)
    return caught.value.detail


def edited(content):
    return onnx.load_from_string(content)


def test_the_interface_is_the_files():
    nodes = [node("ReduceSum", ["in:0"], ["a/sum"], keepdims=0), node("Identity", ["n"], ["m"])]
    inputs = {"in:0": X, "n": np.array(3)}
    content = model(nodes, inputs, ["m", "a/sum", "n", "w"], {"w": W}, varying=True)
    loaded = check_model(content, inputs, inputs | {"in:0": floats(0, 2)})
    assert {name: str(x) for name, x in loaded.inputs.items()} == {
        "in:0": "TENSOR_FLOAT32 [?, ?]",
        "n": "TENSOR_INT64 []",
    }
    assert list(loaded.outputs) == ["m", "a/sum", "n", "w"]


def test_an_output_is_described_as_the_file_states_where_inference_cannot():
    net = Net(x=X, shape=np.int64([3, 2]))
    net.Reshape("x", "shape")
    file = edited(net.file())
    file.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, ["n", 2]))
    (output,) = core_ops.load(file.SerializeToString()).outputs.values()
    assert str(output) == "TENSOR_FLOAT32 [?, 2]"


def test_an_initializer_that_is_also_an_input_need_not_be_given():
    content = model([node("MatMul", ["x", "w"], ["y"])], {"x": X, "w": W}, ["y"], {"w": W})
    assert list(check_model(content, {"x": X}).inputs) == ["x"]


def test_weights_may_be_typed_lists():
    file = edited(model([node("Add", ["x", "w"], ["y"])], {"x": X}, ["y"]))
    file.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, [3], [1, 2, 3]))
    check_model(file.SerializeToString(), {"x": X})


def test_all_that_a_model_lacks_is_listed():
    inner = graph([node("Hidden", ["x"], ["h"], domain="other")], {}, ["h"])
    nodes = [
        node("First", ["x"], ["a"], domain="other"),
        node("Relu", ["a"], ["b"]),
        node("StringNormalizer", ["b"], ["c"]),
        node("Cast", ["x"], ["d"], to=TensorProto.DOUBLE),
        node("If", ["pick"], ["e"], then_branch=inner, else_branch=inner),
        node("Relu", ["x"], ["f"], extra=1),
    ]
    content = model(nodes, {"x": X, "pick": np.array(True)}, list("cdef"))
    detail = refusal(content)
    for part in "'First'", "StringNormalizer (operator 2)", "DOUBLE", "'Hidden'", "extra":
        assert part in detail
    assert "operator 1" not in detail
    assert len(formats.inspect(content)["unsupported"]) >= 5


def test_opsets_out_of_reach_are_named():
    nodes = [node("Add", ["x", "x"], ["y"])]
    assert "upgrade" in refusal(model(nodes, {"x": X}, ["y"], opset=999))
    assert "version_converter" in refusal(model(nodes, {"x": X}, ["y"], opset=6))


def test_a_damaged_file_says_so():
    content = networks.classifier().file()
    assert "cut short" in refusal(content[: len(content) // 2])
    assert "no earlier operator writes" in refusal(model([node("Relu", ["z"], ["y"])], {}, ["y"]))


def test_without_the_package_the_message_has_the_command():
    code = (
        "import sys; sys.modules['onnx'] = None; import core_ops\n"
        f"try: core_ops.load({networks.listener().file()!r})\n"
        "except core_ops.OpserveError as error: print(error)"
    )
    assert "pip install 'opserve[onnx]'" in subprocess.check_output(
        [sys.executable, "-c", code], text=True
    )


def test_a_small_file_cannot_take_much_memory_to_load():
    net = Net(x=floats(1))
    huge = [net.ConstantOfShape([2**24 + i]) for i in range(40)]
    content = net.file(net.Add("x", net.Sum(*(net.ReduceSum(x) for x in huge))), varying=True)
    tracemalloc.start()
    core_ops.load(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28


@pytest.fixture
def external(tmp_path):
    """Saves a model whose weights are said to lie at a location. Copies lie inside and outside."""
    folder = tmp_path / "model"
    (folder / "data").mkdir(parents=True)
    for path in tmp_path / "outside", folder / "data" / "w":
        path.write_bytes(bytes(8) + W.tobytes())

    def save(location, offset=8):
        file = edited(model([node("MatMul", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": W}))
        (weights,) = file.graph.initializer
        weights.ClearField("raw_data")
        weights.data_location = TensorProto.EXTERNAL
        weights.external_data.add(key="location", value=str(location))
        weights.external_data.add(key="offset", value=str(offset))
        (folder / "model.onnx").write_bytes(file.SerializeToString())
        return folder / "model.onnx"

    return save


def test_external_data_is_read_from_beside_the_model(external):
    path = external("data/w")
    assert_same(core_ops.load(path).run([X])["y"], X @ W)
    content = path.read_bytes()
    assert formats.recognize(content).companions(memoryview(content)) == ["data/w"]


def test_external_data_is_not_read_for_bytes(external, monkeypatch):
    path = external("data/w")
    monkeypatch.chdir(path.parent)
    assert "only the model's own bytes" in refusal(path.read_bytes())


def test_external_data_cannot_lie_elsewhere(external, tmp_path):
    (tmp_path / "model" / "link").symlink_to(tmp_path / "outside")
    (tmp_path / "model" / "up").symlink_to(tmp_path)
    inside = tmp_path / "model" / "data" / "w"
    for location in "../outside", "data/../data/w", inside, "link", "up/outside", "a\0":
        assert "must lie in the model's folder" in refusal(external(location))


def test_external_data_that_is_missing_or_short_is_named(external):
    assert "'gone', which is not beside the model" in refusal(external("gone"))
    assert "not beside the model" in refusal(external("data"))
    for offset in 9, -1, 2**70:
        assert "cut short" in refusal(external("data/w", offset))


def test_mutated_models_run_or_are_refused():
    outcomes = fuzz.run(seed=0, count=150)
    assert outcomes["ran"] > 10 and outcomes["refused"] > 10
