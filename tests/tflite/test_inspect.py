"""`opserve inspect`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from core_ops import Invalid
from service.cli import build
from tests.tflite.models import Fed, Net, bias_for, by_channel, f32, i32, s8, single, u8

COLLATZ = Path(__file__).parents[2] / "examples" / "collatz.json"


def network():
    net, x = Net(), s8(1, 8, 8, 4, scale=0.5)
    fed = net.place(Fed(u8(1, 8, 8, 4)))
    y = net.add("QUANTIZE", [fed], x)
    inputs = [y, by_channel(6, 3, 3, 4), None]
    y = net.add("CONV_2D", inputs, s8(1, scale=1e-4), "Conv2D", strideW=1, strideH=1)
    pooled = net.add("MEAN", [fed, i32([1, 2])], u8(1), "Reducer")
    net.graph.tensors[0].name = "in\x1b[2J"
    return net.giving([y, pooled, net.add("RELU", [fed], u8(1))])


@pytest.fixture
def inspect(tmp_path):
    def run(net, *flags):
        (tmp_path / "m.tflite").write_bytes(net.build())
        return CliRunner().invoke(build(), ["inspect", str(tmp_path / "m.tflite"), *flags])

    return run


def test_json(inspect):
    report = json.loads(inspect(network(), "--json", "--level", "2").stdout)
    operators = report["operators"]
    assert [(x["op"], x["feature_level"]) for x in operators] == [
        ("QUANTIZE", None),
        ("CONV_2D", 4),
        ("MEAN", 2),
        ("RELU", 1),
    ]
    assert report["feature_level"] is None
    assert [x["position"] for x in report["blockers"]] == [0, 1]
    assert "TENSOR_QUANT8_ASYMM_SIGNED" in report["blockers"][1]["level_cause"]
    assert [bool(x["outside_nnapi"]) for x in operators] == [True, False, False, False]
    assert [len(x["rewrites"]) for x in operators] == [0, 1, 0, 0]
    assert [(x["position"], "multiplier" in x["detail"]) for x in report["suspicious"]] == [
        (1, True)
    ]
    convolved = report["tensors"][operators[1]["outputs"][0]]
    assert (convolved["shape"], convolved["zero_point"]) == ([1, 8, 8, 6], -7)
    assert 256 + 384 + 256 <= report["arena_bytes"] <= 4096
    assert {x["seconds"] for x in operators} == {None}


def test_table_with_times(inspect):
    text = inspect(network(), "--profile").stdout
    rows = [line.split() for line in text.splitlines() if "%" in line]
    assert [row[1] for row in rows] == ["QUANTIZE", "CONV_2D", "MEAN", "RELU"]
    assert sum(float(row[4].rstrip("%")) for row in rows) == pytest.approx(100, abs=0.3)
    assert "a bias of zeros is added" in text
    assert "\x1b" not in text


def test_an_unsupported_model_is_described_and_refused(inspect):
    net = network()
    net.graph.outputs.append(net.add("SKIP_GRAM", [Fed(f32(4))], f32(4)))
    result = inspect(net, "--json")
    assert isinstance(result.exception, Invalid)
    report = json.loads(result.stdout)
    assert report["unsupported"] == ["SKIP_GRAM (operator 4): opserve has no such operator"]
    assert report["operators"][1]["feature_level"] == 4


def test_a_graph():
    result = CliRunner().invoke(build(), ["inspect", str(COLLATZ), "--level", "3"])
    assert "What blocks feature level 3\n  WHILE 0: level 4" in result.stdout


def suspicious_nets():
    x, weights = s8(1, 4), s8(3, 4, zero_point=0, scale=0.01)
    bias = bias_for(x, weights, 3)

    def dense(weights=weights, bias=bias, scale=0.1):
        return single("FULLY_CONNECTED", [x, weights, bias], s8(1, scale=scale), "FullyConnected")

    return [
        (dense(), None),
        (dense(bias=replace(bias, scale=bias.scale * 1.5)), "50.00% off"),
        (dense(bias=bias.holding([0, 2**30, 0])), "1 biases"),
        (dense(weights=replace(weights, zero_point=3)), "zero point"),
        (dense(scale=1e7), "under 2^-32"),
        (single("ADD", [x, s8(4, scale=1e-5)], x, "Add"), "drowns"),
        (single("MUL", [x, x], s8(1, scale=1e-30), "Mul"), "calibration"),
        (single("RESHAPE", [x, i32([4])], s8(1, scale=0.3)), "nothing is rescaled"),
    ]


@pytest.mark.parametrize(("net", "words"), suspicious_nets())
def test_suspicious_quantization(inspect, net, words):
    found = [x["detail"] for x in json.loads(inspect(net, "--json").stdout)["suspicious"]]
    assert any(words in detail for detail in found) if words else found == []
