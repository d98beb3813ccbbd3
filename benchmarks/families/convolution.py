"""Convolutions and matrix products in float32, with constant weights.

Images are NHWC for opserve and NCHW for ONNX Runtime: each has the layout it is built for.
"""

from functools import partial

import numpy as np

import core_ops
from benchmarks.families._compiled import compiled, normal
from benchmarks.onnx_peer import node, onnx_call

_PLAIN = {"padding": 1, "stride_width": 1, "stride_height": 1, "activation": 0, "nchw": False}


def _convolution(op, image, filter_shape, depth, onnx_shape, **named):
    groups = depth if op == "DEPTHWISE_CONV_2D" else named.get("groups", 1)
    x, bias = normal(*image), normal(depth)
    named = _PLAIN | named | {"input": x, "filter": normal(*filter_shape), "bias": bias}
    kind = "ConvTranspose" if op == "TRANSPOSE_CONV_2D" else "Conv"
    strides = [named["stride_width"]] * 2
    layer = node(kind, ["x", "w", "b"], ["y"], auto_pad="SAME_UPPER", group=groups, strides=strides)
    channels_first = np.ascontiguousarray(x.transpose(0, 3, 1, 2))
    peer = onnx_call([layer], {"x": channels_first}, {"w": normal(*onnx_shape), "b": bias})
    label = f"{op} {'x'.join(map(str, image))}, {filter_shape[1]}x{filter_shape[2]} to {depth}"
    return label, {"opserve": compiled(op, named, 1), "ORT": peer}


def _products():
    x, weights, bias = normal(32, 1280), normal(1000, 1280), normal(1000)
    named = {"input": x, "weights": weights, "bias": bias, "activation": 0}
    layer = node("Gemm", ["x", "w", "b"], ["y"], transB=1)
    contestants = {
        "opserve": compiled("FULLY_CONNECTED", named, 1),
        "ORT": onnx_call([layer], {"x": x}, {"w": weights, "b": bias}),
        "NumPy": lambda: x @ weights.T + bias,
    }
    yield "FULLY_CONNECTED 32x1280 to 1000", contestants
    a, b = normal(12, 128, 64), normal(12, 64, 128)
    contestants = {
        "opserve": partial(core_ops.run, "BATCH_MATMUL", [a, b, False, False]),
        "ORT": onnx_call([node("MatMul", ["a", "b"], ["y"])], {"a": a, "b": b}),
        "NumPy": partial(np.matmul, a, b),
    }
    yield "BATCH_MATMUL 12x128x64x128", contestants


def jobs():
    image = 1, 28, 28, 128
    yield _convolution("CONV_2D", image, (128, 3, 3, 128), 128, (128, 128, 3, 3))
    yield _convolution("CONV_2D", image, (256, 1, 1, 128), 256, (256, 128, 1, 1))
    yield _convolution(
        "DEPTHWISE_CONV_2D", image, (1, 3, 3, 128), 128, (128, 1, 3, 3), depth_multiplier=1
    )
    yield _convolution("GROUPED_CONV_2D", image, (128, 3, 3, 32), 128, (128, 32, 3, 3), groups=4)
    doubling = {"shape": np.int32([1, 56, 56, 64]), "stride_width": 2, "stride_height": 2}
    yield _convolution("TRANSPOSE_CONV_2D", image, (64, 4, 4, 128), 64, (128, 64, 4, 4), **doubling)
    yield from _products()
