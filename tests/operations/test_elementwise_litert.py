"""Each arithmetic equals its LiteRT back end, on every 8-bit element or pair of them."""

import os
from dataclasses import replace

import numpy as np
import pytest

import core_ops
from tests.cases.elementwise.arithmetic import broadcasting_shapes
from tests.oracle.elementwise.arithmetic import COMPARISONS
from tests.oracle.tensors import BOOL8, F32, I32, QS8, QU8, Tensor
from tests.support.comparing import argument, assert_elements_match, metadata
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, OPTIMIZED, XNNPACK, one_operator, run_litert

DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "12"))
BYTES = np.arange(256)
ALL_AND_A_TAIL = np.arange(256 + 15)
REFERENCE = "litert-reference"

every_back_end = pytest.mark.parametrize("arithmetic", BACK_ENDS)
both_types = pytest.mark.parametrize("type", [QU8, QS8])


@pytest.fixture
def draws():
    return [Draw([7, index]) for index in range(DRAWS)]


def quantized(draw, type, data, times=1.0):
    """Tenths come near ties without meeting them, which tells the roundings apart."""
    scale = draw.scale() / 8 if draw.chance() else draw.int(5, 14) / 10 * 2.0 ** draw.int(-6, -3)
    return draw.output(type, scale=float(np.float32(scale * times))).holding(data)


def every_pair(draw, type):
    return quantized(draw, type, BYTES[:, None]), quantized(draw, type, BYTES[None, :])


def check(op, inputs, output, arithmetic=REFERENCE, scalars=(), options=None, **fields):
    output = output.holding(np.zeros(np.broadcast_shapes(*(x.shape for x in inputs))))
    name = {"RELU1": "RELU_N1_TO_1", "SELECT": "SELECT_V2"}.get(op, op)
    model = one_operator(name, inputs, [output], options, variable=range(len(inputs)), **fields)
    (expected,) = run_litert(model, [x.data for x in inputs], arithmetic)
    arguments = [*map(argument, inputs), *scalars]
    (got,) = core_ops.run(op, arguments, [metadata(output)], arithmetic=arithmetic)
    assert_elements_match(got, expected)


def check_activated(op, a, b, output, arithmetic=REFERENCE, activation=0):
    options = f"{op.title()}Options"
    check(op, [a, b], output, arithmetic, [activation], options, fusedActivationFunction=activation)


@every_back_end
@both_types
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_sums_and_products(op, type, arithmetic, draws):
    for draw in draws:
        a, b = every_pair(draw, type)
        output = quantized(draw, type, 0, a.scale * b.scale * 2200 if op == "MUL" else 4)
        activation = draw.choice([0, 0, 1, 2, 3])
        check_activated(op, a, b, output, arithmetic, activation)
        a, b = (x.holding(np.broadcast_to(x.data, (256, 256)).ravel()[:-1]) for x in (a, b))
        check_activated(op, a, b, output, arithmetic, activation)


@both_types
def test_optimized_sums_depend_on_position_and_broadcast(type):
    # With these scales, each of the three roundings gives a result of its own for some pairs.
    lowest = -128 * (type == QS8)
    a, b, output = (
        Tensor(type, BYTES, float(np.float32(scale)), lowest + 128) for scale in (0.1, 0.03, 0.02)
    )
    for index in range(6 * DRAWS):
        draw = Draw(index)
        shapes = broadcasting_shapes(draw, rank=draw.int(1, 5))
        x, y = (
            like.holding(like.zero_point + draw.rng.integers(-12, 13, shape))
            for like, shape in zip((a, b), shapes, strict=True)
        )
        check_activated("ADD", x, y, output, OPTIMIZED)


@both_types
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_scales_that_xnnpack_leaves_to_litert(op, type, draws):
    for draw in draws:
        a, b = every_pair(draw, type)
        b = replace(b, scale=b.scale / 2 ** draw.int(8, 18))
        check_activated(op, a, b, quantized(draw, type, 0, 4), XNNPACK)


@every_back_end
@pytest.mark.parametrize("scale", [1e-35, 3e-36, 7e-34])
def test_a_product_with_a_degenerate_scale(scale, arithmetic):
    a, b = (Tensor(QU8, np.uint8(data), 2.0**-7, 128) for data in np.meshgrid(BYTES, BYTES))
    check_activated(
        "MUL", a, b, replace(a, scale=float(np.float32(scale)), zero_point=0), arithmetic
    )


@every_back_end
@both_types
def test_quotients(type, arithmetic, draws):
    for draw in draws:
        a, b = every_pair(draw, type)
        b = b.holding(b.data[b.data != b.zero_point])
        # LiteRT's last shift is undefined beyond 31 bits, which small quotients reach.
        a = a.holding(a.data[np.abs(a.steps()) > 8, None])
        output = quantized(draw, type, 0, a.scale / b.scale / 8)
        check_activated("DIV", a, b, output, arithmetic, draw.int(0, 3))


@every_back_end
@both_types
@pytest.mark.parametrize("op", [*COMPARISONS, "MAXIMUM", "MINIMUM"])
def test_comparisons_and_extremes(op, type, arithmetic, draws):
    for draw in draws[:4]:
        a, b = every_pair(draw, type)
        output = Tensor(BOOL8, BYTES) if op in COMPARISONS else quantized(draw, type, 0)
        check(op, [a, b], output, arithmetic)


@both_types
def test_select(type, draws):
    for draw in draws[:4]:
        inputs = [draw.tensor(BOOL8, (256, 256)), *every_pair(draw, type)]
        check("SELECT", inputs, quantized(draw, type, 0))


@every_back_end
@both_types
def test_prelu(type, arithmetic, draws):
    for draw in draws:
        x, alpha = every_pair(draw, type)
        x = x.holding(np.repeat(x.data, 256, axis=1))
        check("PRELU", [x, alpha], quantized(draw, type, 0), arithmetic)


@every_back_end
def test_squared_difference(arithmetic, draws):
    for draw in draws:
        a, b = every_pair(draw, QS8)
        output = quantized(draw, QS8, 0, max(a.scale, b.scale) ** 2 * 9e3)
        check("SQUARED_DIFFERENCE", [a, b], output, arithmetic)


@every_back_end
@both_types
def test_quantizing_and_dequantizing(type, arithmetic, draws):
    for draw in draws:
        x, output = quantized(draw, type, ALL_AND_A_TAIL), quantized(draw, type, 0)
        halves = draw.rng.integers(-400, 400, x.shape) / 2 * output.scale
        check("QUANTIZE", [Tensor(F32, np.float32(halves))], output, arithmetic)
        check("DEQUANTIZE", [x], Tensor(F32, BYTES), arithmetic)
        for other in QU8, QS8:
            check("QUANTIZE", [x], quantized(draw, other, 0), arithmetic)
            check("QUANTIZE", [x], draw.output(other, scale=x.scale), arithmetic)
        check(
            "QUANTIZE", [x], replace(x, scale=x.scale * draw.choice([2**-7, 256, 512])), arithmetic
        )


@every_back_end
@both_types
@pytest.mark.parametrize("op", ["RELU", "RELU1", "RELU6", "LOGISTIC", "TANH"])
def test_activations(op, type, arithmetic, draws):
    for draw in draws:
        x, output = quantized(draw, type, ALL_AND_A_TAIL), quantized(draw, type, 0)
        usual = {"LOGISTIC": (1 / 256, x.range[0]), "TANH": (1 / 128, x.range[0] + 128)}
        check(op, [x], Tensor(type, x.data, *usual[op]) if op in usual else x, arithmetic)
        check(op, [x], replace(output, scale=1 / 256) if op == "LOGISTIC" else output, arithmetic)


@every_back_end
def test_elu(arithmetic, draws):
    for draw in draws:
        check("ELU", [quantized(draw, QS8, BYTES)], quantized(draw, QS8, 0), arithmetic, [1.0])


@every_back_end
@pytest.mark.parametrize("op", ["ABS", "EXP", "LOG", "NEG", "RSQRT", "SQRT"])
def test_mathematical_functions(op, arithmetic, draws):
    for draw in draws:
        x = quantized(draw, QS8, BYTES)
        if op.endswith("SQRT"):  # LiteRT stops at a negative input
            x = x.holding(np.maximum(x.data, x.zero_point))
        check(op, [x], quantized(draw, QS8, 0, draw.choice([0.25, 1, 4])), arithmetic)


@every_back_end
@both_types
@pytest.mark.parametrize("op", ["HARD_SWISH", "LEAKY_RELU", "GELU"])
def test_activations_with_a_gate_or_a_slope(op, type, arithmetic, draws):
    for draw in draws:
        x, output = quantized(draw, type, BYTES), quantized(draw, type, 0, 4)
        name, value = {
            "LEAKY_RELU": ("alpha", draw.choice([0, 0.01, 0.1, 0.2, 0.5, -0.3, 1.5])),
            "GELU": ("approximate", draw.chance()),
        }.get(op, (None, None))
        if name is None:
            check(op, [x], output, arithmetic)
        else:
            options = f"{op.title().replace('_', '')}Options"
            check(op, [x], output, arithmetic, [value], options, **{name: value})


@pytest.mark.parametrize("type", [F32, I32])
@pytest.mark.parametrize("op", ["DIV", "FLOOR_DIV", "FLOOR_MOD"])
def test_signs_of_quotients_and_remainders(op, type):
    like, step = Tensor(type, BYTES), 0.1 if type == F32 else 1
    a = like.holding(np.arange(-30, 31)[:, None] * step)
    b = like.holding(np.array([-7, -3, -1, 1, 2, 5]) * step)
    if op == "DIV":
        check_activated(op, a, b, like)
    else:
        check(op, [a, b], like)


@every_back_end
def test_infinite_sums(arithmetic):
    x = Tensor(F32, np.float32([np.inf, -np.inf, np.nan, 3e38]))
    check_activated("ADD", x, x, x, arithmetic)


@pytest.mark.parametrize("op", ["SIGN", "ROUND", "CEIL", "SQUARE", "RELU", "RELU6"])
def test_special_floats(op):
    x = Tensor(F32, np.float32([np.inf, -np.inf, np.nan, 0.0, -0.0, -0.5, 0.5, 1.5, 2.5, -2.5]))
    check(op, [x], x)
