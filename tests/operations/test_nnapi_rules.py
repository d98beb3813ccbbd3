"""What counts toward a feature level, and what is checked before every value is known."""

import json

import httpx
import pytest

import core_ops
from core_ops import ops, profiles, wire
from core_ops.runtime import program
from core_ops.schema import bind
from core_ops.schema.binding import as_operands
from core_ops.schema.forms import by_position
from tests.oracle.tensors import F32, I32, PER_CHANNEL, QU8
from tests.support.shared import CONFORMANCE

INT, FLAG = {"type": "INT32"}, {"type": "BOOL"}
NNAPI = profiles.named("nnapi")


def floats(*shape):
    return {"type": F32, "shape": list(shape)}


def ints(*shape):
    return {"type": I32, "shape": list(shape)}


def example(op):
    """In the order of the shortest form."""
    operation = ops.find(op)
    form, inputs = by_position(operation.parsed_forms, operation.example.inputs)
    return as_operands(operation, inputs, form)


def test_an_omitted_tensor_counts_by_its_place():
    inputs = example("LSTM")
    assert core_ops.validate("LSTM", inputs).feature_level == 1
    assert core_ops.validate("LSTM", [*inputs, *[None] * 4]).feature_level == 3


@pytest.mark.parametrize(
    ("op", "defaults", "levels"),
    [
        ("SOFTMAX", [-1], (1, 3)),
        ("L2_NORMALIZATION", [-1], (1, 3)),
        ("MAX_POOL_2D", [False], (1, 3)),
        ("CONV_2D", [False, 1, 1], (1, 3)),
        ("RESIZE_NEAREST_NEIGHBOR", [False, False], (3, 4)),
    ],
)
def test_a_default_counts_only_if_it_comes_at_run_time(op, defaults, levels):
    operation = ops.find(op)
    inputs = as_operands(operation, [*example(op), *defaults])
    last = frozenset([len(inputs) - 1])
    calls = (
        bind(operation, inputs, None, NNAPI),
        bind(operation, inputs, None, NNAPI, run_time=last),
    )
    assert tuple(call.level for call in calls) == levels


BYTES = {"type": QU8, "shape": [1, 3, 3, 1], "scale": 0.5}
FILTER = {"type": PER_CHANNEL, "shape": [1, 2, 2, 1], "channel_scales": [1, 1], "channel_dim": 1}
RNN = [floats(4, 1, 3), floats(2, 3), floats(2, 5), floats(2), floats(1, 2)]


@pytest.mark.parametrize(
    ("op", "inputs", "operand"),
    [
        ("CONV_2D", [BYTES, FILTER, ints(1), *[INT] * 7, FLAG], "filter"),
        ("CONV_2D", [floats(1, 3, 3, 1), floats(2, 1, 1, 1), floats(3), *[INT] * 4, FLAG], "bias"),
        ("MAX_POOL_2D", [floats(1, 0, 3, 1), *[INT] * 6, FLAG], "input"),
        ("BATCH_MATMUL", [floats(2, 1, 1), floats(3, 1, 1), FLAG, FLAG], "b"),
        ("CONCATENATION", [floats(2, 3), floats(2), INT], "inputs"),
        ("CONCATENATION", [floats(2, 3), floats(3, 2), INT], "inputs"),
        ("HEATMAP_MAX_KEYPOINT", [floats(1, 3, 3, 3), floats(2, 4), FLAG], "boxes"),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", [*RNN, INT, INT], "recurrent_weights"),
        ("MIRROR_PAD", [floats(2, 3), ints(3, 2), INT], "paddings"),
        ("REVERSE", [floats(2, 3), ints(2)], "axis"),
        ("TRANSPOSE", [floats(2, 3), ints(3)], "permutation"),
        ("STRIDED_SLICE", [floats(2), ints(1), ints(2), ints(1), INT, INT, INT], "end"),
    ],
)
def test_a_rule_that_needs_no_value_is_checked_without_one(op, inputs, operand):
    outputs = [{"type": QU8, "scale": 1}] if inputs[0] is BYTES else None
    with pytest.raises(core_ops.Invalid) as refusal:
        core_ops.validate(op, inputs, outputs)
    assert refusal.value.operand == operand


def test_a_graph_that_gets_a_default_at_run_time_has_the_higher_level():
    operands = {"x": floats(1, 2), "beta": {"type": "FLOAT32", "value": 1}, "axis": INT}
    graph = {
        "operands": operands | {"y": floats(1, 2)},
        "operations": [{"op": "SOFTMAX", "inputs": list(operands), "outputs": ["y"]}],
        "inputs": ["x", "axis"],
        "outputs": ["y"],
    }
    inputs = wire.parse_inputs([floats(1, 2) | {"values": [1, 2]}, INT | {"value": -1}])
    assert program.run_json(graph, inputs, NNAPI).level == 3


@pytest.mark.shared
def test_the_shared_calls(server):
    for line in (CONFORMANCE / "nnapi_rules.jsonl").read_text().splitlines():
        case = json.loads(line)
        response = httpx.post(server.url + case["route"], json=case["body"])
        answer = response.json() | {"status": response.status_code}
        assert {key: answer[key] for key in case["expect"]} == case["expect"], case["name"]
