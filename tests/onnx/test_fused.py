"""The operators that ONNX Runtime's optimizers write."""

from functools import partial

import numpy as np
import pytest

from tests.onnx import building
from tests.onnx.building import check_model, floats, model, node

check = partial(building.check, domain="com.microsoft")
X, ROW = floats(2, 5, 8), floats(8)


def test_gelus():
    check("Gelu", X)
    check("BiasGelu", X, ROW)
    check("FastGelu", X, ROW)
    check("FastGelu", X)
    check("QuickGelu", X)
    check("QuickGelu", X, alpha=1.0)


def test_products():
    check("FusedMatMul", X, floats(2, 3, 8), transB=1, alpha=0.5)
    check("FusedMatMul", floats(4, 2, 3), floats(4, 2, 5), transA=1, transBatchA=1, transBatchB=1)
    check(
        "FusedGemm", floats(2, 8), floats(8, 8), ROW, activation="LeakyRelu", activation_alpha=0.3
    )


@pytest.mark.parametrize(
    "how",
    [
        {"activation": "Relu"},
        {"activation": "Clip", "activation_params": [-0.5, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_conv(how):
    inputs = floats(1, 2, 4, 4), floats(8, 2, 3, 3), ROW, floats(1, 8, 4, 4)
    check("FusedConv", *inputs, pads=[1] * 4, **how)


def test_normalizations():
    check("SkipLayerNormalization", X, floats(2, 5, 8, seed=1), *floats(3, 8), epsilon=0.1)
    check("SkipSimplifiedLayerNormalization", X, floats(2, 5, 8, seed=1), *floats(2, 8))


@pytest.mark.parametrize("name", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_normalizations_that_it_writes_into_an_older_opset(name):
    nodes = [node(name, ["x", "scale"], ["y"], epsilon=0.1, axis=-1)]
    check_model(model(nodes, {"x": X}, ["y"], {"scale": ROW}, opset=14), {"x": X})


def test_embedding():
    ids, segments = np.int32([[3, 0, 1], [2, 2, 4]]), np.int32([[0, 0, 1], [0, 1, 1]])
    tables = floats(5, 8), floats(4, 8), floats(2, 8)
    mask = np.int32([[1, 1, 0], [1, 1, 1]])
    check(
        "EmbedLayerNormalization",
        ids,
        segments,
        *tables,
        *floats(2, 8),
        mask,
        outputs=2,
        variables=2,
    )


@pytest.mark.parametrize("mask", [None, np.int32([3, 5]), np.int32([[1, 0, 1, 1, 0], [1] * 5])])
def test_attention(mask):
    check("Attention", X, floats(8, 24) / 3, floats(24), mask, num_heads=2)


def test_a_real_signal_may_lack_its_last_axis():
    building.check("STFT", floats(2, 24), np.int64(4), floats(8), tolerance=1e-4)
