"""A call of each ONNX operator that ONNX's own node tests lack."""

import numpy as np

from tests.onnx.building import floats, model, node
from tests.onnx.test_quantized_operators import I8, U8, Random

UNSEEDED = {"Bernoulli", "Multinomial", "RandomNormal", "RandomUniform"}
UNSEEDED |= {f"{name}Like" for name in UNSEEDED}


def _call(name, *arrays, domain="com.microsoft", **attributes):
    """The first array is the model's input. None omits one."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(arrays)]
    constants = {key: x for key, x in zip(names, arrays, strict=True) if key}
    inputs = {"x0": constants.pop("x0")}
    nodes = [node(name, names, ["y"], domain=domain, **attributes)]
    return model(nodes, inputs, ["y"], constants), inputs


def other_calls():
    x, row, matrix, random = floats(2, 5, 40), floats(40), floats(40, 40), Random()
    boxes = np.float32([[0, 0, 0, 9, 7], [0, 2.2, 3, 12, 9]])
    yield _call("MaxRoiPool", floats(1, 3, 14, 14), boxes, pooled_shape=[2, 2], domain="")
    yield _call("SimplifiedLayerNormalization", x, row, domain="")
    for name in "Gelu", "FastGelu", "QuickGelu":
        yield _call(name, x)
    yield _call("BiasGelu", x, row)
    yield _call("FusedMatMul", x, matrix, alpha=0.3)
    yield _call("FusedGemm", x[0], matrix, row, activation="Tanh")
    yield _call("FusedConv", x, floats(40, 5, 3), row, activation="Relu")
    yield _call("SkipLayerNormalization", x, x[0], row, row)
    yield _call("SkipSimplifiedLayerNormalization", x, x[0], row)
    yield _call("Attention", x, floats(40, 120) / 6, floats(120), num_heads=2)
    yield _call("EmbedLayerNormalization", np.int32([[3, 0]]), None, matrix, matrix, None, row, row)

    a, y = random.tensor(U8, 9, 40), random.quantization(U8, near=0.1)
    b, image = random.weights(I8, (40, 40), 40, limit=127), random.tensor(U8, 2, 19, 7, 7)
    yield _call("QuantizeLinear", x, *y)
    yield _call("DequantizeLinear", *a)
    yield _call("DynamicQuantizeMatMul", x, *b, row)
    yield _call("MatMulIntegerToFloat", a[0], b[0], a[1], b[1], a[2], b[2], row)
    yield _call("QGemm", *a, *b, None, *random.quantization(U8, near=1))
    blocks = random.integers(U8, 9, 2, 16), floats(18)
    yield _call("MatMulNBits", x, *blocks, K=40, N=9, bits=4, block_size=32)
    for name in "QLinearAdd", "QLinearMul":
        yield _call(name, *a, *random.tensor(U8, 40), *y)
    for name in "QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool":
        yield _call(name, *image, *y)
    yield _call("QLinearAveragePool", *image, *y, kernel_shape=[2, 3])
    yield _call("QLinearSoftmax", *a, np.float32(1 / 256), U8(0), opset=13)
    yield _call("QLinearConcat", *y, *a, *a, axis=1)
    yield _call("QLinearWhere", a[0] > 99, *a, *random.tensor(U8, 9, 40), *y)
    weights = random.integers(I8, 1, 40, 36), random.integers(I8, 1, 9, 36)
    quantization = random.scales(1, near=0.002), np.zeros(1, I8)
    yield _call("DynamicQuantizeLSTM", x, *weights, *[None] * 5, *quantization * 2, hidden_size=9)
