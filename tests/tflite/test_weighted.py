"""Layers with quantized weights, against each of LiteRT's back ends."""

import gc
import os
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import core_ops
from core_ops import formats
from tests.oracle.tensors import I32, QU8, SYMM16, Tensor
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, XNNPACK, run_litert
from tests.tflite.models import (
    Fed,
    assert_as_litert,
    bias_for,
    by_channel,
    f32,
    i32,
    ours,
    s8,
    single,
)
from tests.tflite.weighted import KINDS, LAYERS, Layer, fully_connected

DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "5"))


@pytest.mark.parametrize(
    ("layer", "kind"), [(layer, kind) for layer, kinds in LAYERS.items() for kind in kinds]
)
def test_equals_litert(layer, kind):
    for seed in range(DRAWS):
        net = layer(Layer(Draw(seed), KINDS[kind]))
        model = net.build()
        # The reference FULLY_CONNECTED takes no blocks.
        for back_end in list(BACK_ENDS)[kind == "blockwise" :]:
            (got,), (want,) = ours(model, net.feed, back_end), run_litert(model, net.feed, back_end)
            # A float sum errs in proportion to its terms, whatever an activation leaves of it.
            # One input quantized a step away would move it by about 1/500 of the largest input.
            allowed = 2e-6 * net.terms**0.5 * max(np.abs(x).max() for x in [*net.feed, 1])
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_allclose(got, want, 0, allowed if want.dtype.kind == "f" else 0)


def product(kind, rows, units, depth):
    net = Layer(Draw(1), KINDS[kind])
    inputs = [net.x(rows, depth), net.weights((units, depth), 0, per_channel=True), net.bias(units)]
    return net.finish("FULLY_CONNECTED", inputs, (rows, units), "FullyConnected", **net.options())


@pytest.mark.parametrize(
    "kind", ["dynamic int4", "blockwise", "weight-only", "weight-only int4", "16x4"]
)
def test_narrow_weights_stay_narrow_and_are_widened_piece_by_piece(kind):
    net = product(kind, 2, 601, 2048)
    data = net.build()
    (got,), (want,) = ours(data, net.feed, XNNPACK), run_litert(data, net.feed, XNNPACK)
    np.testing.assert_allclose(got, want, 0, 1e-3)
    gc.collect()
    tracemalloc.start()
    model = core_ops.load(data)
    model.run(net.feed)
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    weights = 601 * 2048
    assert kept < weights * (KINDS[kind].bits / 8 + 0.45)  # blocks have float32 scales
    assert peak < 4 * weights


def test_a_16_bit_sum_too_long_for_int32():
    depth = 70_000
    x = core_ops.tensor(np.full((1, depth), 32767), SYMM16, scale=1.0)
    weights = core_ops.tensor(np.full((1, depth), -128), "TENSOR_QUANT8_ASYMM_SIGNED", scale=1.0)
    outputs = [{"type": SYMM16, "scale": 2.0**24}]
    inputs = [x, weights, np.int64([0]), 0]
    (y,) = core_ops.run("FULLY_CONNECTED", inputs, outputs, arithmetic="litert-reference")
    assert np.asarray(y).item() == round(32767 * -128 * depth / 2**24)


def with_zero_points(net, zero_point):
    quantization = net.graph.tensors[1].quantization
    quantization.zeroPoint = [zero_point] * len(quantization.scale)
    return net


def oddities():
    x, window = s8(1, 3, 3, 4), {"strideH": 1, "strideW": 1}
    for weights in s8(1, 2, 2, 4, scale=0.002), by_channel(1, 2, 2, 4, axis=3):
        inputs = [x, weights, bias_for(x, weights, 4)]
        yield with_zero_points(
            single("DEPTHWISE_CONV_2D", inputs, x, "DepthwiseConv2D", depthMultiplier=1, **window),
            9,
        )
    net = single(
        "TRANSPOSE_CONV",
        [i32(x.shape), s8(4, 2, 2, 4, scale=0.002), Fed(x)],
        x,
        "TransposeConv",
        **window,
    )
    yield with_zero_points(net, 9)
    net = single("FULLY_CONNECTED", [s8(2, 8), by_channel(3, 8), None], None, "FullyConnected")
    yield with_zero_points(net, 9)
    unsigned = Tensor(QU8, s8(3, 8).data.view(np.uint8), 0.5)
    yield single("FULLY_CONNECTED", [f32(2, 8), unsigned, f32(3)], None, "FullyConnected")
    yield single("EMBEDDING_LOOKUP", [i32([2, 0]), unsigned], f32(2, 8))
    for bias in f32(1, 3), Fed(f32(1, 1, 3)):
        yield single("FULLY_CONNECTED", [Fed(f32(2, 8)), f32(3, 8), bias], None, "FullyConnected")
    yield single(
        "FULLY_CONNECTED",
        [f32(2, 8), by_channel(3, 8), None],
        None,
        "FullyConnected",
        fusedActivationFunction=4,
    )
    yield single(
        "BATCH_MATMUL",
        [s8(2, 3, 8), s8(5, 8)],
        Tensor(I32, np.int32([0]), 0.1),
        "BatchMatMul",
        adjY=True,
    )


@pytest.mark.parametrize("net", list(oddities()))
def test_weights_and_biases_are_read_as_litert_reads_them(net):
    assert_as_litert(net)


@pytest.mark.parametrize("late", [1, 2])
def test_the_delegate_declines_a_filter_or_a_bias_that_is_no_constant(late):
    x, weights = s8(1, 20, 20, 8), s8(8, 1, 1, 8, scale=2**-8, zero_point=0)
    inputs = [Fed(x), weights, bias_for(x, weights, 8)]
    inputs[late] = Fed(inputs[late])
    net = single("CONV_2D", inputs, s8(1, scale=0.1), "Conv2D", strideH=1, strideW=1)
    model = net.build()
    want = run_litert(model, net.feed, XNNPACK)
    np.testing.assert_array_equal(ours(model, net.feed, XNNPACK), want)


@pytest.mark.parametrize(
    ("kind", "path", "value", "cause"),
    [
        ("16x8", "quantizedBiasType", schema.TensorType.INT32, "`quantized_bias_type`"),
        ("dynamic", "quantSpec", [1], "`quant_spec`"),
        ("blockwise", "details.zeroPoints", 0, "zero points for its blocks"),
        ("blockwise", "details.blockSize", 48, "blocks of 48 must tile"),
        ("blockwise", "details.blockSize", 16, "8 scales for"),
        ("blockwise", "details.scales", 0, "not a FLOAT16 constant"),
        ("blockwise", "details.scales", 99, "names tensor 99"),
        ("blockwise", "details.blockShape", [1, 32], "block_shape"),
    ],
)
def test_what_is_not_honoured_is_refused(kind, path, value, cause):
    net = product(kind, 1, 4, 64)
    owner = net.graph.operators[0].builtinOptions
    if path.startswith("details"):
        owner = net.graph.tensors[0].quantization.details
    setattr(owner, path.removeprefix("details."), value)
    with pytest.raises((core_ops.Invalid, core_ops.Malformed), match=cause):
        core_ops.load(net.build())


@pytest.mark.parametrize("lookup", [-1, 3])
def test_a_lookup_outside_a_quantized_table_is_refused(lookup):
    net = single("EMBEDDING_LOOKUP", [i32([0, lookup]), by_channel(3, 8)], f32(2, 8))
    with pytest.raises(core_ops.Invalid, match=rf"holds {lookup} at \[1\]"):
        ours(net.build(), net.feed)


@pytest.mark.parametrize("kind", list(KINDS)[1:])
def test_inspect_trace_and_compare(kind):
    net = fully_connected(Layer(Draw(3), KINDS[kind]))
    data, (output,) = net.build(), net.graph.outputs
    assert not any(x["unsupported"] for x in formats.inspect(data)["operators"])
    model = core_ops.load(data)
    assert not core_ops.compare(model, model.trace(net.feed))["faults"]
    (result,) = run_litert(data, net.feed, XNNPACK)
    dump = {net.graph.inputs[0]: net.feed[0], output: result}
    assert not core_ops.compare(model, dump)["faults"]
    result.flat[0] += (
        (1 + np.abs(result).max()) if result.dtype.kind == "f" else 9 - 18 * (result.flat[0] > 0)
    )
    assert core_ops.compare(model, dump)["faults"]
