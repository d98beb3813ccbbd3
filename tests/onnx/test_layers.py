"""Convolutions, pools, products and normalization against ONNX Runtime, on drawn attributes."""

import numpy as np
import pytest

from tests.onnx.building import check, floats


def drawn(seed, rank):
    rng = np.random.default_rng(seed)

    def each(low, high, count=rank):
        return rng.integers(low, high + 1, count).tolist()

    return rng, each


@pytest.mark.parametrize("seed", range(24))
def test_conv(seed):
    rng, each = drawn(seed, rank := 1 + seed % 3)
    groups, depth, share = each(1, 3, 3)
    window = {"strides": each(1, 3), "dilations": each(1, 2), "pads": each(0, 3, 2 * rank)}
    if seed % 4 == 0:
        window = {"strides": each(1, 2), "auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER"])}
    x, weights = floats(2, groups * depth, *each(5, 8)), floats(groups * share, depth, *each(2, 3))
    bias = floats(groups * share) if seed % 2 else None
    check("Conv", x, weights, bias, group=groups, **window)


@pytest.mark.parametrize("seed", range(30))
def test_conv_transpose(seed):
    rng, each = drawn(seed, rank := 1 + seed % 3)
    groups, strides, sizes, taps = 1 + seed % 2, each(1, 3), each(4, 6), each(3, 4)
    window = {"pads": each(0, 2, 2 * rank), "dilations": each(1, 1 + seed % 4 // 2)}
    window["output_padding"] = [int(rng.integers(stride)) for stride in strides]
    if seed % 5 == 0:
        window = {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    if seed % 5 == 1:
        full = (np.array(sizes) - 1) * strides + taps
        window = {"output_shape": (full - each(0, 2)).tolist()}
    x, weights = floats(2, 2 * groups, *sizes), floats(2 * groups, 3, *taps)
    check("ConvTranspose", x, weights, floats(3 * groups), group=groups, strides=strides, **window)


@pytest.mark.parametrize("seed", range(24))
def test_pools(seed):
    _, each = drawn(seed, rank := 1 + seed % 3)
    window = {"kernel_shape": each(2, 3), "strides": each(1, 3), "pads": each(0, 1, 2 * rank)}
    window |= {"ceil_mode": seed % 2, "dilations": each(1, 1 + seed % 8 // 6)}
    x = floats(2, 3, *each(5, 8))
    check("AveragePool", x, count_include_pad=int(seed % 8 in (2, 3, 6)), opset=22, **window)
    check("MaxPool", x, opset=22, **window)
    if seed < 6:
        check("MaxPool", x, outputs=2, storage_order=int(seed == 4), opset=22, **window)
        check("MaxPool", (x * 40).astype(np.int8), opset=22, **window)


@pytest.mark.parametrize("name", ["GlobalAveragePool", "GlobalMaxPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 4, 3, 2)])
def test_global_pools(name, shape):
    check(name, floats(*shape))


@pytest.mark.parametrize(
    "shapes",
    [
        [(3,), (3,)],
        [(2, 4, 3), (3,)],
        [(3,), (2, 3, 5)],
        [(2, 1, 4, 3), (5, 3, 2)],
        [(0, 3), (3, 2)],
    ],
)
def test_matmul(shapes):
    check("MatMul", *(floats(*shape) for shape in shapes))


def test_gemm():
    check("Gemm", floats(2, 3), floats(4, 3), floats(4), transB=1)
    check("Gemm", floats(3, 2), floats(3, 4), floats(2, 1), transA=1, alpha=0.5, beta=-2.0)
    check("Gemm", floats(2, 3), floats(3, 4))


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 4, 5)])
def test_batch_normalization(shape):
    scale, bias, mean, deviation = floats(4, 3)
    inputs = floats(*shape), scale, bias, mean, deviation**2
    check("BatchNormalization", *inputs, epsilon=0.01)
    check("BatchNormalization", *inputs, momentum=0.5, opset=9)


def test_layer_normalization():
    check("LayerNormalization", floats(2, 3, 37), *floats(2, 37), epsilon=0.1)
    check("LayerNormalization", floats(2, 32), floats(32))


def test_gelu_and_softmax():
    check("Gelu", floats(2, 9))
    check("Gelu", floats(2, 9), approximate="tanh")
    for opset in 11, 13:
        check("Softmax", floats(2, 3, 4), opset=opset)
        check("Softmax", floats(2, 3, 4), axis=1, opset=opset)
