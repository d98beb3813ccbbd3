"""Operators without weights on 16-bit activations equal each of LiteRT's back ends, bit for bit."""

import os
from dataclasses import replace

import numpy as np
import pytest

from tests.cases.elementwise.arithmetic import broadcasting_shapes
from tests.oracle.elementwise.arithmetic import COMPARISONS
from tests.oracle.tensors import F32, I32, QS8, QS16, QU8, SYMM16, Tensor
from tests.support.drawing import Draw
from tests.support.litert import run_litert
from tests.tflite.models import Fed, assert_as_each_back_end, i32, ours, single, truths

DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "6"))
EVERY_WORD = np.arange(-(2**15), 2**15 + 7)  # and a tail, for the kernels that work in blocks


@pytest.fixture
def draws():
    return [Draw([16, index]) for index in range(DRAWS)]


def words(draw, shape=(1,), times=1.0):
    """Numbers up to about 2 to 1000 times `times`."""
    scale = float(np.float32(draw.scale() * times / 128))
    return draw.tensor(SYMM16, shape, scale=scale)


def pair(draw):
    shapes = [(4099,)] * 2 if draw.chance() else broadcasting_shapes(draw)
    return [words(draw, shape) for shape in shapes]


def check(op, inputs, like=None, options=None, **fields):
    assert_as_each_back_end(single(op, inputs, like, options, **fields))


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_sums_and_products(op, draws):
    for draw in draws:
        a, b = pair(draw)
        like = words(draw, times=a.scale * b.scale * 2**24 if op == "MUL" else 4)
        fields = {"fusedActivationFunction": draw.choice([0, 0, 1, 2, 3])}
        fields |= {} if op == "MUL" else {"potScaleInt16": False}
        check(op, [Fed(a), Fed(b)], like, op.title(), **fields)


@pytest.mark.parametrize("op", ["ADD", "SUB"])
@pytest.mark.parametrize("error", [1, 32768 / 32767])
def test_sums_whose_scales_are_powers_of_two(op, error, draws):
    for draw in draws:
        a, b = (draw.tensor(SYMM16, (999,), scale=2.0**-12) for _ in range(2))
        inputs = [Fed(a), Fed(replace(b, scale=error * b.scale / 2 ** draw.int(0, 5)))]
        fields = {"fusedActivationFunction": draw.int(0, 3), "potScaleInt16": True}
        check(op, inputs[:: draw.choice([1, -1])], a, op.title(), **fields)


def test_quotients(draws):
    for draw in draws:
        a, b = pair(draw)
        # LiteRT refuses to divide by 0, and its last shift is undefined for small quotients.
        a, b = a.holding(a.data | 1 << 14), b.holding(b.data >> 4 | 1)
        a = a.holding(np.where(a.data < 0, a.data & ~(1 << 14), a.data))
        like = replace(a, scale=float(np.float32(a.scale / b.scale / draw.rng.uniform(1, 30))))
        check("DIV", [Fed(a), Fed(b)], like, "Div", fusedActivationFunction=draw.int(0, 3))


@pytest.mark.parametrize("op", [*COMPARISONS, "MAXIMUM", "MINIMUM"])
def test_comparisons_and_extremes(op, draws):
    for draw in draws:
        a, b = pair(draw)
        check(op, [Fed(a), Fed(b)], truths(1) if op in COMPARISONS else words(draw))


def test_select_and_prelu(draws):
    for draw in draws:
        x = words(draw, (3, 70, 5))
        check("SELECT_V2", [truths(70, 1), x, words(draw, (5,))], x)
        alpha = draw.tensor(QS8, draw.choice([(5,), x.shape]), scale=draw.scale() / 64)
        check("PRELU", [x, alpha], words(draw))


@pytest.mark.parametrize("op", ["RELU", "RELU6", "ABS", "NEG", "SQRT", "RSQRT", "EXP", "LOG"])
def test_functions(op, draws):
    for draw in draws:
        x = words(draw, times=1 / 64 if op == "EXP" else 1).holding(EVERY_WORD)
        x = x.holding(x.data[x.data >= 0]) if op.endswith("SQRT") else x
        check(op, [x], words(draw, times=draw.choice([1, 1 / 8])))


@pytest.mark.parametrize("op", ["LOGISTIC", "TANH"])
def test_sigmoids(op, draws):
    for scale in [2.0**-12, 2.0**-11, 2.0**-13, 2.0**-15, *(words(d).scale for d in draws)]:
        x = Tensor(SYMM16, EVERY_WORD, scale).holding(EVERY_WORD)
        check(op, [x], replace(x, scale=2.0**-15))


def test_leaky_relu(draws):
    for draw, alpha in zip(draws, [0, 0.01, 0.2, 0.5, -0.25, 1.5] * DRAWS, strict=False):
        check(
            "LEAKY_RELU", [words(draw).holding(EVERY_WORD)], words(draw), "LeakyRelu", alpha=alpha
        )


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu(approximate, draws):
    """LiteRT fills its table with the system's erfcf and tanhf, which may be off by a last bit."""
    for draw in draws:
        x = words(draw, times=1 / 8).holding(EVERY_WORD)
        model = single("GELU", [x], x, "Gelu", approximate=approximate).build()
        (got,), (want,) = ours(model, [x.data]), run_litert(model, [x.data])
        assert np.abs(got - want).max() <= 1
        assert (got != want).mean() < 0.01


def test_quantizing_and_dequantizing(draws):
    for draw in draws:
        x = words(draw).holding(EVERY_WORD)
        halves = draw.rng.integers(-70_000, 70_000, 1007) / 2 * x.scale
        check("QUANTIZE", [Tensor(F32, np.float32(halves))], x)
        check("DEQUANTIZE", [x], Tensor(F32, x.data).holding([0]))
        small, wide = draw.tensor(QS8, (999,)), draw.tensor(I32, (999,), scale=x.scale / 3)
        for like in small, words(draw), wide:
            check("QUANTIZE", [x], like)
        for source in small, draw.tensor(QU8, (999,)), wide.holding(wide.data >> 8):
            check("QUANTIZE", [source], x)
        check("QUANTIZE", [wide], small)


def test_softmax(draws):
    for draw in draws:
        x = words(draw, (9, draw.length()), 1 / 8)
        beta = draw.choice([1.0, 1.0, 0.3, 2.5])
        check("SOFTMAX", [x], replace(x, scale=2.0**-15), "Softmax", beta=beta)


@pytest.mark.parametrize("type", [QU8, QS8])
def test_softmax_of_bytes_into_words_and_odd_scales(type, draws):
    for draw in draws:
        x = draw.tensor(type, (9, draw.length()), scale=draw.scale() / 8)
        odd = replace(x, scale=1 / 255 if type == QU8 else 1.0005 / 256, zero_point=x.range[0])
        for like in draw.output(QS16, scale=2.0**-16, zero_point=-(2**15)), words(draw), odd:
            check("SOFTMAX", [x], like, "Softmax", beta=draw.choice([1.0, 0.3]))


def test_words_with_a_zero_point(draws):
    for draw in draws:
        x, small = draw.tensor(QS16, (1007,)), draw.tensor(QS8, (99,))
        check("QUANTIZE", [draw.tensor(F32, x.shape, spread=1e4)], x)
        check("QUANTIZE", [small], x)
        wide = draw.tensor(I32, (99,), scale=x.scale / 3, zero_point=draw.int(-999, 999))
        for like in small, wide:
            check("QUANTIZE", [x], like)
        check("QUANTIZE", [wide.holding(wide.data >> 16)], x)


@pytest.mark.parametrize("op", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
def test_reductions(op, draws):
    for draw in draws:
        x = words(draw, draw.shape(4))
        axes = i32([draw.axis(4) for _ in range(draw.int(1, 3))])
        like = x if op.startswith("REDUCE") else words(draw)
        check(op, [x, axes], like, "Reducer", keepDims=draw.chance())


@pytest.mark.parametrize("type", [QS8, SYMM16])
def test_quantized_products(type, draws):
    for draw in draws:
        x = draw.tensor(type, (2, 17, 3), scale=draw.rng.uniform(1, 2) / 64)
        x = x.holding(np.clip(x.zero_point + draw.rng.integers(-99, 99, x.shape), *x.range))
        axes = i32(draw.choice([[0], [2], [0, -1]]))
        like = draw.output(type, scale=draw.rng.uniform(1, 2) / 64)
        check("REDUCE_PROD", [x, axes], like, "Reducer", keepDims=draw.chance())


def test_top_k(draws):
    for draw in draws:
        x = words(draw, (3, 40))
        indices = Tensor(draw.choice([I32, "TENSOR_INT16"]), x.data).holding([0])
        check("TOPK_V2", [x, i32(draw.int(1, 40))], [x, indices])


@pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pooling(op, draws):
    for draw in draws:
        x = words(draw, (2, draw.int(4, 7), draw.int(4, 9), draw.length()))
        window = {
            name: draw.int(1, 4) for name in ("strideW", "strideH", "filterWidth", "filterHeight")
        }
        fields = {"padding": draw.int(0, 1), "fusedActivationFunction": draw.choice([0, 0, 1, 3])}
        check(op, [x], x, "Pool2D", **window, **fields)


@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_resizing(op, draws):
    for draw in draws:
        x = words(draw, (2, draw.int(1, 6), draw.int(1, 9), draw.int(1, 19)))
        flags = draw.choice([{}, {"alignCorners": True}, {"halfPixelCenters": True}])
        size = i32([draw.int(1, 13), draw.int(1, 20)])
        check(op, [x, size], x, op.title().replace("_", ""), **flags)
