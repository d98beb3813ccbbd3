"""A loop of 100 rounds, each of which scales a feature map."""

from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import core_ops
from benchmarks.onnx_peer import node, onnx_call

SHAPE, ROUNDS, FACTOR = [1, 28, 28, 64], 100, 0.99
MAP, COUNT = {"type": "TENSOR_FLOAT32", "shape": SHAPE}, {"type": "TENSOR_INT32", "shape": [1]}


def _graph(operations, **operands):
    """From `x` and `n` to what its operations give, each of which is (op, *inputs, output)."""
    return {
        "operands": {"x": MAP, "n": COUNT, **operands},
        "operations": [{"op": op, "inputs": xs, "outputs": [y]} for op, *xs, y in operations],
        "inputs": ["x", "n"],
        "outputs": [operation[-1] for operation in operations],
    }


def _ours(x):
    truth = {"type": "TENSOR_BOOL8", "shape": [1]}
    subgraphs = {
        "test": _graph([("LESS", "n", "top", "go")], top=COUNT | {"values": [ROUNDS]}, go=truth),
        "body": _graph(
            [("MUL", "x", "factor", "none", "y"), ("ADD", "n", "one", "none", "next")],
            factor=MAP | {"shape": [1], "values": [FACTOR]},
            one=COUNT | {"values": [1]},
            none={"type": "INT32", "value": 0},
            y=MAP,
            next=COUNT,
        ),
    }
    names = {name: {"type": "SUBGRAPH", "value": name} for name in subgraphs}
    top = _graph([("WHILE", "test", "body", "x", "n", "y")], y=MAP, **names)
    return partial(core_ops.compile(top | {"subgraphs": subgraphs}).run, [x, np.int32([0])])


def _onnx(x):
    value = helper.make_tensor_value_info
    body = helper.make_graph(
        [node("Mul", ["before", "factor"], ["after"]), node("Identity", ["go"], ["again"])],
        "body",
        [
            value("round", TensorProto.INT64, []),
            value("go", TensorProto.BOOL, []),
            value("before", TensorProto.FLOAT, SHAPE),
        ],
        [value("again", TensorProto.BOOL, []), value("after", TensorProto.FLOAT, SHAPE)],
        [numpy_helper.from_array(np.float32([FACTOR]), "factor")],
    )
    loop = node("Loop", ["rounds", "true", "x"], ["y"], body=body)
    return onnx_call([loop], {"x": x}, {"rounds": np.array(ROUNDS), "true": np.array(True)})


def _numpy(x):
    for _ in range(ROUNDS):
        x = x * np.float32(FACTOR)
    return x


def jobs():
    x = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    ours = _ours(x)
    np.testing.assert_array_equal(ours()["y"], _numpy(x))
    label = f"WHILE {ROUNDS} rounds of MUL on 28x28x64"
    yield label, {"opserve": ours, "ORT": _onnx(x), "NumPy": partial(_numpy, x)}
