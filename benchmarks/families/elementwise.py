"""Arithmetic, comparisons, activations and quantizing, on one feature map."""

from functools import partial

import numpy as np

import core_ops
from benchmarks.onnx_peer import node, onnx_call

SHAPE = (1, 56, 56, 64)
QU8 = "TENSOR_QUANT8_ASYMM"


def _job(label, op, arrays, onnx_op, numpy=None, scalars=(), **attributes):
    inputs = dict(zip("abc", arrays, strict=False))
    arithmetic = "litert-reference" if op == "GELU" else "nnapi"
    contestants = {
        "opserve": partial(core_ops.run, op, [*arrays, *scalars], arithmetic=arithmetic),
        "ORT": onnx_call([node(onnx_op, list(inputs), ["y"], **attributes)], inputs),
    }
    return f"{op} {label}", contestants | ({"NumPy": partial(numpy, *arrays)} if numpy else {})


def _unquantized(rng):
    x, y = rng.normal(0, 2, (2, *SHAPE)).astype(np.float32)
    channels, colours = x[0, 0, 0].copy(), x[0, 0, 0, :3].copy()
    image = rng.normal(0, 2, (1, 224, 224, 3)).astype(np.float32)
    whole = rng.integers(1, 1000, (2, *SHAPE), np.int32)
    yield _job("float32", "ADD", [x, y], "Add", np.add, [0])
    yield _job("float16", "ADD", [np.float16(x), np.float16(y)], "Add", np.add, [0])
    yield _job("int32", "ADD", [*whole], "Add", np.add, [0])
    yield _job("by channel", "MUL", [x, channels], "Mul", np.multiply, [0])
    yield _job("by 3 channels", "SUB", [image, colours], "Sub", np.subtract, [0])
    yield _job("by a scalar", "DIV", [x, np.float32([3])], "Div", np.divide, [0])
    yield _job("int32", "DIV", [*whole], "Div", np.floor_divide, [0])
    yield _job("float32", "POW", [np.abs(x), y], "Pow", np.power)
    yield _job("float32", "MAXIMUM", [x, y], "Max", np.maximum)
    yield _job("float32", "PRELU", [x, channels], "PRelu")
    yield _job("float32", "LESS", [x, y], "Less", np.less)
    yield _job("bool", "LOGICAL_AND", [x > 0, y > 0], "And", np.logical_and)
    yield _job("float32", "SELECT", [x > 0, x, y], "Where", np.where)
    yield _job("float32", "NEG", [x], "Neg", np.negative)
    yield _job("float32", "RELU", [x], "Relu")
    yield _job("float32", "LOGISTIC", [x], "Sigmoid")
    yield _job("float32", "TANH", [x], "Tanh", np.tanh)
    yield _job("float32", "HARD_SWISH", [x], "HardSwish")
    yield _job("float32", "ELU", [x], "Elu", scalars=[1.0])
    yield _job("float32", "GELU", [x], "Gelu", scalars=[False])


def _quantized(rng):
    a, b = rng.integers(0, 256, (2, *SHAPE), np.uint8)
    x = rng.normal(0, 2, SHAPE).astype(np.float32)
    scales = {"a": 0.0213, "b": 0.0377, "y": 0.0461}
    constants = {f"{name}_scale": np.array(scale, np.float32) for name, scale in scales.items()}
    constants["zero"] = np.array(120, np.uint8)
    qa, qb = (
        core_ops.tensor(q, QU8, scale=scales[name], zero_point=120)
        for name, q in zip("ab", (a, b), strict=True)
    )
    outputs = [{"type": QU8, "scale": scales["y"], "zero_point": 120}]

    def dequantize(name, result):
        return node("DequantizeLinear", [name, f"{name}_scale", "zero"], [result])

    quantize = node("QuantizeLinear", ["real", "y_scale", "zero"], ["y"])
    for op in "ADD", "MUL":  # ONNX Runtime fuses these nodes into one 8-bit kernel
        middle = node(op.title(), ["real_a", "real_b"], ["real"])
        nodes = [dequantize("a", "real_a"), dequantize("b", "real_b"), middle, quantize]
        ours = partial(core_ops.run, op, [qa, qb, 0], outputs)
        yield f"{op} uint8", {"opserve": ours, "ORT": onnx_call(nodes, {"a": a, "b": b}, constants)}
    ours = partial(core_ops.run, "QUANTIZE", [x], outputs)
    yield "QUANTIZE", {"opserve": ours, "ORT": onnx_call([quantize], {"real": x}, constants)}
    ours = partial(core_ops.run, "DEQUANTIZE", [qa])
    peer = onnx_call([dequantize("a", "y")], {"a": a}, constants)
    yield "DEQUANTIZE", {"opserve": ours, "ORT": peer}


def jobs():
    rng = np.random.default_rng(0)
    yield from _unquantized(rng)
    yield from _quantized(rng)
