"""ResNet-18 with random weights, in the operators that PyTorch exports for it."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

IMAGE = 1, 3, 224, 224
CLASSES = 1000


def resnet18(rng):
    """The file's bytes. As in an export, each batch normalization is in its convolution."""
    nodes, constants = [], []

    def add(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weights(*shape):
        values = rng.standard_normal(shape, np.float32) / math.prod(shape[1:] or [100]) ** 0.5
        constants.append(numpy_helper.from_array(values, f"w{len(constants)}"))
        return constants[-1].name

    def conv(x, depth, channels, taps, stride):
        window = {"kernel_shape": [taps] * 2, "strides": [stride] * 2, "pads": [taps // 2] * 4}
        return add("Conv", x, weights(channels, depth, taps, taps), weights(channels), **window)

    x, depth = add("Relu", conv("image", 3, 64, 7, 2)), 64
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for channels in 64, 64, 128, 128, 256, 256, 512, 512:
        stride = channels // depth
        y = conv(add("Relu", conv(x, depth, channels, 3, stride)), channels, channels, 3, 1)
        shortcut = x if stride == 1 else conv(x, depth, channels, 1, stride)
        x, depth = add("Relu", add("Add", y, shortcut)), channels
    x = add("Flatten", add("GlobalAveragePool", x))
    x = add("Gemm", x, weights(CLASSES, depth), weights(CLASSES), transB=1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, IMAGE)
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, (1, CLASSES))
    graph = helper.make_graph(nodes, "resnet18", [image], [scores], constants)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
