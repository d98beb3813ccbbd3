"""Refusals and edges of the elementwise operations that random cases do not reach."""

import itertools
from contextlib import suppress

import numpy as np
import pytest

import core_ops
from core_ops.blocks.broadcasting import pair_step
from core_ops.kernels.elementwise import binary
from core_ops.kernels.jit import Share
from tests.oracle.elementwise import activation, arithmetic
from tests.oracle.tensors import BOOL8, DTYPES, F32, QS8, QU8, Tensor
from tests.support.comparing import argument, assert_elements_match, metadata
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS

BYTES = np.arange(256)


def floats(*shape):
    return np.ones(shape, np.float32)


def quantized(scale, type=QU8, data=(1, 2), zero_point=0):
    return Tensor(type, np.array(data).astype(DTYPES[type]), float(np.float32(scale)), zero_point)


def run(op, inputs, output=None, profile="nnapi"):
    outputs = output and [metadata(output)]
    return core_ops.run(op, [argument(x) for x in inputs], outputs, arithmetic=profile)[0]


ONLY_NNAPI_REFUSES = [
    ("ADD", [floats(1, 1, 1, 1, 2), floats(2), 0], None, "a", "rank 4 at most"),
    ("SUB", [np.int32([1]), np.int32([1]), 1], None, "activation", "must be 0"),
    ("ADD", [np.int64([1]), np.int64([1]), 0], None, "a", "TENSOR_INT64"),
    ("ADD", [quantized(1), quantized(0.5), 0], quantized(2**-19), "output", "must be above"),
    ("MUL", [quantized(0.5), quantized(0.5), 0], quantized(0.25), "output", "above 0.25"),
    ("MUL", [quantized(1e-30), quantized(1e-30), 0], quantized(1), "b", "underflow"),
    ("DIV", [quantized(1), quantized(1), 0], quantized(1), "a", "QUANT8_ASYMM"),
    ("SELECT", [np.array([True]), floats(2), floats(2)], None, "condition", r"must be \[2\]"),
    ("SELECT", [np.array([True]), floats(1), floats(2)], None, "b", r"must be \[1\]"),
    ("RELU6", [quantized(0.5)], quantized(0.25), "output", "must have scale 0.5"),
    ("RELU", [floats(1, 1, 1, 1, 2)], None, "input", "rank 4 at most"),
    ("LOGISTIC", [quantized(0.5)], quantized(0.25), "output", "scale 0.00390625"),
    ("TANH", [quantized(0.5)], quantized(1 / 128), "output", "zero_point 128"),
    ("TANH", [quantized(2**-27)], None, "input", "must be above"),
    ("QUANTIZE", [quantized(0.5)], quantized(0.25), "input", "TENSOR_FLOAT32"),
    ("GELU", [floats(2), False], None, None, "no such operation"),
]
ALWAYS_REFUSED = [
    ("ADD", [floats(2, 3), floats(2), 0], None, "b", "does not broadcast"),
    ("MUL", [floats(0), floats(2), 0], None, "b", "does not broadcast"),
    ("PRELU", [floats(2, 3), floats(2)], None, "alpha", "of `input`"),
    ("SELECT", [np.ones(3, bool), floats(2), floats(2)], None, "condition", "does not broadcast"),
    ("DIV", [floats(2), floats(2), 4], None, "activation", "RELU6"),
    ("ADD", [quantized(1), quantized(1), 0], None, "output", "declare it"),
    ("HARD_SWISH", [quantized(1)], quantized(1 / 128), "output", "divided by 128"),
    ("LEAKY_RELU", [quantized(1), float("nan")], quantized(1), "alpha", "finite"),
]


@pytest.mark.parametrize(("op", "inputs", "output", "operand", "cause"), ONLY_NNAPI_REFUSES)
def test_only_nnapi_refuses(op, inputs, output, operand, cause):
    with pytest.raises(core_ops.Invalid, match=cause) as refusal:
        run(op, inputs, output)
    assert refusal.value.operand == operand
    assert run(op, inputs, output, "litert-reference").size


@pytest.mark.parametrize(("op", "inputs", "output", "operand", "cause"), ALWAYS_REFUSED)
def test_every_arithmetic_refuses(op, inputs, output, operand, cause):
    with pytest.raises(core_ops.Invalid, match=cause) as refusal:
        run(op, inputs, output, "litert-reference")
    assert refusal.value.operand == operand


@pytest.mark.vector
def test_every_way_to_stretch_five_axes():
    full = (2, 3, 2, 90, 3)
    for kinds in itertools.product("=ab", repeat=5):
        shapes = [
            [1 if k == side else n for k, n in zip(kinds, full, strict=True)] for side in "ab"
        ]
        a, b = (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) for shape in shapes)
        assert_elements_match(run("SUB", [a, b / 8, 0], None, "litert-reference"), a - b / 8)


@pytest.mark.vector
@pytest.mark.parametrize("op", ["ADD", "SUB"])
def test_the_estimated_sum_is_exact_for_every_pair(op):
    for seed in range(40):
        draw = Draw(seed)
        type, gain = draw.choice([QU8, QS8]), 2.0 ** draw.choice([0, 0, -3, 5, draw.int(-10, 30)])
        a, b = (draw.output(type).holding(data) for data in (BYTES[:, None], BYTES))
        output = draw.output(type, scale=draw.scale() * gain)
        expected = arithmetic.arithmetic(op, a, b, 0, output)
        assert_elements_match(run(op, [a, b, 0], output), expected.data)


def test_any_byte_but_zero_is_true():
    a, b = (Tensor(BOOL8, np.uint8(x).view(bool)) for x in ([0, 0, 2, 255], [0, 4, 0, 1]))
    expected = {"LOGICAL_AND": [0, 0, 0, 1], "LOGICAL_OR": [0, 1, 1, 1], "EQUAL": [1, 0, 0, 1]}
    for op, truths in expected.items():
        assert np.asarray(run(op, [a, b])).view(np.uint8).tolist() == truths
    assert np.asarray(run("LOGICAL_NOT", [a])).view(np.uint8).tolist() == [1, 1, 0, 0]
    assert np.asarray(run("SELECT", [b, floats(4), -floats(4)])).tolist() == [-1, 1, -1, 1]


@pytest.mark.vector
def test_special_powers():
    values = np.float32([0, 1e-45, 0.5, 1, 1.5, 2, 3, 2**24 - 1, 3e38, np.inf, np.nan])
    base, exponent = (Tensor(F32, x) for x in np.meshgrid(*[np.r_[values, -values]] * 2))
    expected = arithmetic.binary("POW", base, exponent, base).data
    got = np.asarray(run("POW", [base, exponent]))
    assert_elements_match(got, expected, max_ulp=1)
    is_limit = np.isin(np.abs(expected), [0, 1])
    assert_elements_match(got[is_limit], expected[is_limit])


@pytest.mark.parametrize("op", ["LOGISTIC", "TANH"])
def test_the_fixed_point_sigmoid_is_the_real_one_rounded(op):
    x = quantized(0.03, data=BYTES, zero_point=120)
    output = activation.quantized_sigmoid(op, x)
    assert_elements_match(run(op, [x]), activation.function(op, x, output).data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("profile", ["nnapi", *BACK_ENDS])
def test_extreme_scales_give_a_result_or_a_refusal(profile):
    unary = dict.fromkeys(["RELU6", "LOGISTIC", "TANH", "HARD_SWISH", "QUANTIZE"], ())
    unary |= {"ELU": [3e38], "LEAKY_RELU": [-3e38], "GELU": [True]}
    binary = dict.fromkeys(["ADD", "SUB", "MUL", "DIV"], (3,))
    binary |= dict.fromkeys(["PRELU", "MAXIMUM", "SQUARED_DIFFERENCE"], ())
    results = []
    for scales in itertools.product([1e-45, 1.0, 3e38], repeat=3):
        a, b, output = (quantized(scale, QS8, BYTES[::5], 3) for scale in scales)
        calls = [(op, [a, *rest], output) for op, rest in unary.items()]
        calls += [(op, [a, b, *rest], output) for op, rest in binary.items()]
        calls += [("LESS", [a, b], None), ("DEQUANTIZE", [a], None), ("TANH", [a], None)]
        for op, inputs, declared in [*calls, ("QUANTIZE", [floats(52)], output)]:
            with suppress(core_ops.Invalid):
                results.append(run(op, inputs, declared, profile).shape)
    assert len(results) > 200
    assert set(results) == {(52,)}


@pytest.mark.vector
@pytest.mark.parametrize("seed", range(30))
def test_any_share_of_a_broadcast_writes_only_its_own_elements(seed):
    rng = np.random.default_rng(seed)
    shape = rng.permutation([3, rng.integers(1, 9), rng.integers(1, 70), rng.integers(20, 300)])
    a, b = (rng.random(np.where(rng.random(4) < 0.6, shape, 1), np.float32) for _ in "ab")
    want, out = (a - b).reshape(-1), np.empty((a - b).size, np.float32)
    (launch,) = pair_step(binary.subtract, a, b, (-1.0, 1.0))(a, b, out)
    (_, units), *arguments = launch.arguments
    edges, done = sorted({0, *rng.integers(units, size=5).tolist(), units}), 0
    for share in map(Share, edges, edges[1:]):
        out[...] = np.nan
        launch.function.entry_point(share, *arguments)
        written = np.flatnonzero(out == out)
        assert written.tolist() == list(range(done, done + written.size))
        np.testing.assert_array_equal(out[written], want[written])
        done += written.size
    assert done == out.size
