"""Attention runs as one step, with the bytes of its nodes and the values of ONNX Runtime."""

import numpy as np
import pytest

import core_ops
from tests.onnx.building import check_model, floats
from tests.onnx.networks import Net
from tests.support.fusion import fused_nodes
from tests.support.threads import every_launch_splits  # noqa: F401 (a fixture)

pytestmark = pytest.mark.vector


def attention(heads, queries, depth, keys, channels, mask=None, shared=None):
    """`shared` is the shape of the stacks of keys and values, if they have fewer heads."""
    stack = shared or heads
    shapes = {
        "q": (*heads, queries, depth),
        "k": (*stack, depth, keys),
        "v": (*stack, keys, channels),
    }
    shapes |= {"mask": mask} if mask else {}
    return Net(**{name: floats(*x, seed=i) for i, (name, x) in enumerate(shapes.items())})


def divided(net, x):
    return net.Add(net.Div(x, 5.6), "mask")


def multiplied(net, x):
    return net.Add("mask", net.Mul(0.3, x))


def launched(net, *outputs):
    return fused_nodes(check_model(net.file(*outputs), net.inputs), net.inputs)


@pytest.mark.parametrize(
    ("sizes", "adjust", "between"),
    [
        (((2, 3), 29, 32, 29, 32, (2, 1, 1, 29)), divided, "+DIV+ADD"),
        (((1, 2), 53, 7, 70, 37, (53, 70)), multiplied, "+MUL+ADD"),
        (((2, 4), 1, 5, 3, 1, (4, 1, 3), (2, 1)), lambda net, x: net.Add(x, "mask"), "+ADD"),
        (((3,), 7, 16, 16, 8, (16,)), divided, "+DIV+ADD"),
        (((2,), 6, 3, 33, 16), lambda net, x: x, ""),
    ],
)
def test_attention_is_one_step(sizes, adjust, between):
    net = attention(*sizes)
    net.MatMul(net.Softmax(adjust(net, net.MatMul("q", "k"))), "v")
    assert launched(net) == [f"BATCH_MATMUL{between}+SOFTMAX+BATCH_MATMUL"]


@pytest.mark.parametrize("arithmetic", ["onnxruntime", "litert-reference"])
def test_masked_rows_infinities_and_threads(arithmetic, every_launch_splits):  # noqa: F811
    net = attention((2, 2), 50, 4, 19, 6, (50, 19))
    net.MatMul(net.Softmax(divided(net, net.MatMul("q", "k"))), "v")
    net.inputs["mask"][np.triu_indices(50, 0, 19)] = -np.inf  # all of the first row
    net.inputs["q"][0, 1, 30, 2], net.inputs["v"][1, 0, 5, 3] = np.inf, np.nan
    model = core_ops.load(net.file(), arithmetic=arithmetic, threads=3)
    assert len(fused_nodes(model, net.inputs)) == 1


@pytest.mark.parametrize(
    "middle",
    [
        lambda net, x: net.Softmax(x, axis=-2),
        lambda net, x: net.Softmax(net.Div(2.0, x)),
        lambda net, x: net.Softmax(net.Mul(x, floats(5))),
        lambda net, x: net.Softmax(net.Add(x, floats(5, 1))),
        lambda net, x: net.Softmax(net.Add(x, floats(3, 2, 5, 5))),
        lambda net, x: net.Softmax(net.Relu(net.Add(x, floats(5)))),
        lambda net, x: net.Softmax(net.Add(net.Mul(x, 0.5), x)),
    ],
)
def test_what_only_looks_like_attention_is_left_alone(middle):
    net = attention((2,), 5, 5, 5, 5)
    net.MatMul(middle(net, net.MatMul("q", "k")), "v")
    assert "SOFTMAX" in launched(net)


def test_weights_that_are_an_output_are_kept():
    net = attention((2,), 5, 5, 5, 5)
    weights = net.Softmax(net.MatMul("q", "k"))
    assert "SOFTMAX" in launched(net, weights, net.MatMul(weights, "v"))


def test_transposed_keys_and_values_and_a_beta():
    def constant(type, value):
        return {"type": type, "value": value}

    inputs = {"q": floats(2, 9, 4), "k": floats(2, 6, 4, seed=1), "v": floats(2, 3, 6, seed=2)}
    operands = {name: {"type": "TENSOR_FLOAT32"} for name in "qkvspy"}
    operands |= {"no": constant("BOOL", False), "yes": constant("BOOL", True)}
    operations = [
        {"op": "BATCH_MATMUL", "inputs": ["q", "k", "no", "yes"], "outputs": ["s"]},
        {"op": "SOFTMAX", "inputs": ["s", "beta"], "outputs": ["p"]},
        {"op": "BATCH_MATMUL", "inputs": ["p", "v", "no", "yes"], "outputs": ["y"]},
    ]
    graph = {"operands": operands | {"beta": constant("FLOAT32", 0.7)}, "operations": operations}
    model = core_ops.compile(graph | {"inputs": list(inputs), "outputs": ["y"]})
    assert fused_nodes(model, inputs) == ["BATCH_MATMUL+SOFTMAX+BATCH_MATMUL"]
