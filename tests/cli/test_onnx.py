"""The commands on an ONNX file."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.onnx import networks
from tests.onnx.building import assert_same, floats, model, node, session

PAGE = Path(__file__).parents[2] / "docs" / "onnx.md"


@pytest.fixture
def net(tmp_path):
    net = networks.classifier()
    (tmp_path / "model.onnx").write_bytes(net.file())
    np.save(tmp_path / "image.npy", net.inputs["image"])
    return net


def test_run_inspect_and_trace(opserve, net):
    (expected,) = session(net.file()).run(None, net.inputs)
    assert opserve("trace", "model.onnx", "image.npy", "-o", "trace.npz").status == 0
    assert_same(np.load("trace.npz")[net.nodes[-1].output[0]], expected)
    assert net.nodes[-1].output[0] in opserve("run", "model.onnx", "image.npy").out
    assert "folded into the weights" in opserve("inspect", "model.onnx").out
    assert "missing.onnx" in opserve("run", "missing.onnx", "image.npy").err


@pytest.mark.parametrize("sizes", [(6, 5), ("height", "width")])
def test_a_photo_fills_an_nchw_input(opserve, tmp_path, sizes):
    file = onnx.load_from_string(model([node("Neg", ["x"], ["y"])], {"x": floats(1)}, ["y"]))
    file.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("x", 1, ["n", 3, *sizes]))
    onnx.save(file, tmp_path / "model.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    assert opserve("trace", "model.onnx", "photo.png", "-o", "trace.npz").status == 0
    assert_same(np.load("trace.npz")["x"], np.float32(pixels.transpose(2, 0, 1)[None] / 255))


def test_compare_takes_the_dump_that_the_manual_describes(opserve, net):
    (code,) = [x for x in re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text()) if "savez" in x]
    np.savez("inputs.npz", **net.inputs)
    exec(code, {})
    assert opserve("compare", "model.onnx", "dump.npz").status == 0
    dump, last = dict(np.load("dump.npz")), net.nodes[-1].output[0]
    np.savez("dump.npz", **dump | {last: dump[last][:, ::-1]})
    outcome = opserve("compare", "model.onnx", "dump.npz", "--json")
    assert outcome.status == 1
    assert [x["op"] for x in json.loads(outcome.out)["faults"]] == ["Softmax"]
