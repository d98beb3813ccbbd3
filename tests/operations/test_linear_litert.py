"""Quantized convolutions and matrix products equal each of LiteRT's back ends, bit for bit."""

import os
from dataclasses import replace

import numpy as np
import pytest

import core_ops
from tests.cases.linear import CHANNELS
from tests.oracle.tensors import I32, PER_CHANNEL, QS8, QU8, Tensor
from tests.support.comparing import argument, assert_elements_match, metadata
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, one_operator, run_litert

DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "30"))
SAME, VALID = 0, 1  # in LiteRT; NNAPI's are 1 more

pytestmark = pytest.mark.vector
every_back_end = pytest.mark.parametrize("arithmetic", BACK_ENDS)
every_kind = pytest.mark.parametrize(
    "types", [(QU8, QU8), (QS8, QS8), (QS8, PER_CHANNEL)], ids=["uint8", "int8", "per-channel"]
)


def draws():
    return map(Draw, range(DRAWS))


def operands(draw, types, shape, filter_shape, axis=0):
    """Input, filter, bias and output, in one of three regimes.

    Whole ranges try the sums. Powers of two make exact ties. Huge biases that put every sum beside
    a tie tell apart multipliers that differ in their last bit.
    """
    regime, channels = draw.choice(["whole", "ties", "last bit"]), filter_shape[axis]
    count = channels if types[1] == PER_CHANNEL else 1
    exponents = draw.rng.uniform(-8, -6, count + 1)
    input_scale, *scales = np.exp2(exponents.round() if regime == "ties" else exponents, dtype="f")
    x = draw.tensor(types[0], shape, scale=float(input_scale))
    quantization = {"scale": float(scales[0])} | ({"zero_point": 0} if x.type == QS8 else {})
    if types[1] == PER_CHANNEL:
        quantization = {"channel_scales": tuple(map(float, scales)), "channel_dim": axis}
    filter = draw.tensor(types[1], filter_shape, **quantization)
    filter = filter.holding(np.maximum(filter.data, -127) if x.type == QS8 else filter.data)
    products = np.resize(np.array(scales, np.float64) * x.scale, channels)
    terms = filter.data.size // channels
    if regime == "whole":
        scale, bias = products.max() * 200 * terms**0.5, draw.rng.integers(-3000, 3000, channels)
    else:
        x, filter = (
            t.holding(np.clip(t.zero_point + draw.rng.integers(-n, n + 1, t.shape), *t.range))
            for t, n in ((x, 3), (filter, 1))
        )
        scale, bias = products.max() * 2.0 ** draw.int(-1, 4), draw.rng.integers(-30, 30, channels)
    if regime == "last bit":
        scale = float(np.float32(products.min() * 2 ** draw.rng.uniform(17, 22)))
        bias = (draw.rng.integers(-100, 100, channels) + 0.5) * scale / products
    y = draw.output(x.type, scale=float(np.float32(scale)))
    bias = Tensor(I32, bias.astype(np.int32), float(np.float32(x.scale * filter.scale)))
    return x, filter, bias, y


def stored_bias(x, filter, bias):
    """In a file, the bias of per-channel weights has a scale for each channel."""
    if filter.channel_scales is None:
        return bias
    return replace(bias, channel_scales=tuple(x.scale * s for s in filter.channel_scales))


def ours(arithmetic, op, inputs, y):
    (got,) = core_ops.run(op, list(map(argument, inputs)), [metadata(y)], arithmetic=arithmetic)
    return y.holding(got)


def assert_litert_gives(got, arithmetic, op, inputs, options, variable=(0,), **fields):
    model = one_operator(op, inputs, [got], options, variable=variable, **fields)
    (want,) = run_litert(model, [inputs[i].data for i in variable], arithmetic)
    assert_elements_match(got.data, want)


def window(draw):
    """The image's size and the taps, (y, x); then LiteRT's options."""
    taps = [draw.choice([1, 2, 3, 3, 5]) for _ in "yx"]
    taps = draw.choice([taps, [1, 1], [3, 3]])
    strides, dilations = ([draw.choice([1, 1, 2, 3]) for _ in "yx"] for _ in "sd")
    if draw.chance():  # the shapes that LiteRT has kernels of their own for
        strides, dilations = [draw.int(1, 2)] * 2, [1, 1]
    size = [(t - 1) * d + draw.int(1, 14) for t, d in zip(taps, dilations, strict=True)]
    names = "strideH", "strideW", "dilationHFactor", "dilationWFactor"
    options = dict(zip(names, strides + dilations, strict=True))
    options |= {"padding": draw.choice([SAME, VALID]), "fusedActivationFunction": draw.int(0, 3)}
    return size, taps, options


def window_arguments(options, *extra):
    padding, strides = options["padding"] + 1, (options["strideW"], options["strideH"])
    dilations = options["dilationWFactor"], options["dilationHFactor"]
    return padding, *strides, *extra, options["fusedActivationFunction"], False, *dilations


@every_back_end
@every_kind
@pytest.mark.parametrize("op", ["CONV_2D", "GROUPED_CONV_2D"])
def test_convolution(arithmetic, types, op):
    for draw in draws():
        (size, taps, options), depth = window(draw), draw.choice(CHANNELS)
        extra = [] if op == "CONV_2D" else [draw.int(2, 3)]
        groups = max([1, *extra])
        shapes = (
            (draw.int(1, 2), *size, groups * depth),
            (groups * draw.choice(CHANNELS), *taps, depth),
        )
        x, filter, bias, y = operands(draw, types, *shapes)
        got = ours(arithmetic, op, [x, filter, bias, *window_arguments(options, *extra)], y)
        inputs = [x, filter, stored_bias(x, filter, bias)]
        assert_litert_gives(got, arithmetic, "CONV_2D", inputs, "Conv2DOptions", **options)


@every_back_end
@every_kind
def test_depthwise_convolution(arithmetic, types):
    op = "DEPTHWISE_CONV_2D"
    for draw in draws():
        (size, taps, options), depth = window(draw), draw.choice(CHANNELS)
        times = options["depthMultiplier"] = draw.choice([1, 1, 1, 2, 3, 8])
        shapes = (draw.int(1, 2), *size, depth), (1, *taps, depth * times)
        x, filter, bias, y = operands(draw, types, *shapes, axis=3)
        got = ours(arithmetic, op, [x, filter, bias, *window_arguments(options, times)], y)
        inputs = [x, filter, stored_bias(x, filter, bias)]
        assert_litert_gives(got, arithmetic, op, inputs, "DepthwiseConv2DOptions", **options)


@every_back_end
@every_kind
def test_transposed_convolution(arithmetic, types):
    for draw in draws():
        size, taps, strides = ([draw.int(1, most) for _ in "yx"] for most in (9, 5, 3))
        padding, activation = draw.choice([SAME, VALID]), draw.int(0, 3)
        depth, channels = draw.choice(CHANNELS), draw.choice(CHANNELS)
        images = draw.int(1, 2), *size, depth
        x, filter, bias, y = operands(draw, types, images, (channels, *taps, depth))
        spread = np.multiply(size, strides) + padding * np.maximum(np.subtract(taps, strides), 0)
        shape = Tensor(I32, np.array([images[0], *spread, channels], np.int32))
        arguments = [x, filter, bias, shape, padding + 1, *strides[::-1], activation, False]
        assert_litert_gives(
            ours(arithmetic, "TRANSPOSE_CONV_2D", arguments, y),
            arithmetic,
            "TRANSPOSE_CONV",
            [shape, filter, x, stored_bias(x, filter, bias)],
            "TransposeConvOptions",
            variable=(2,),
            padding=padding,
            strideH=strides[0],
            strideW=strides[1],
            fusedActivationFunction=activation,
        )


@every_back_end
@every_kind
def test_fully_connected(arithmetic, types):
    op = "FULLY_CONNECTED"
    for draw in draws():
        rows, depth, activation = draw.choice([1, 1, 2, 7, 40]), draw.length(), draw.int(0, 3)
        x, weights, bias, y = operands(draw, types, (rows, depth), (draw.length(), depth))
        if weights.type == QS8 and draw.chance(0.3):
            weights = replace(weights, zero_point=draw.int(-3, 3))
        got = ours(arithmetic, op, [x, weights, bias, activation], y)
        inputs = [x, weights, stored_bias(x, weights, bias)]
        assert_litert_gives(
            got, arithmetic, op, inputs, "FullyConnectedOptions", fusedActivationFunction=activation
        )


@every_back_end
@pytest.mark.parametrize("variable", [(0,), (0, 1)], ids=["constant", "variable"])
def test_batch_matmul(arithmetic, variable):
    op = "BATCH_MATMUL"
    for draw in draws():
        rows, depth, columns = (draw.choice(CHANNELS) for _ in range(3))
        batches, swaps = draw.choice([(), (2,), (2, 3)]), (draw.chance(), draw.chance())
        left = (*batches, *(rows, depth)[:: -1 if swaps[0] else 1])
        right = (*draw.choice([batches, ()]), *(depth, columns)[:: -1 if swaps[1] else 1])
        a, b, _, y = operands(draw, (QS8, QS8), left, right)
        if draw.chance():
            b = replace(b, zero_point=draw.int(-3, 3))
        got = ours(arithmetic, op, [a, b, *swaps], y)
        assert_litert_gives(
            got,
            arithmetic,
            op,
            [a, b],
            "BatchMatMulOptions",
            variable,
            adjX=swaps[0],
            adjY=swaps[1],
        )
