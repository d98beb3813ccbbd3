"""Spectra, groups, suppression, bits and random numbers, each against LiteRT's back ends."""

import os
import struct

import numpy as np
import pytest

import core_ops
from tests.cases.elementwise.arithmetic import pair
from tests.oracle.tensors import BOOL8, C64, F16, F32, I32, I64, QS8
from tests.support.devices import litert_dump
from tests.support.drawing import Draw
from tests.support.litert import OPTIMIZED, XNNPACK, interpreter, invoke
from tests.tflite.models import Fed, Net, assert_as_each_back_end, f32, i32, i64, real, single

DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "5"))
WITHOUT_REFERENCE = [OPTIMIZED, XNNPACK]  # its resolver lacks some operators
INT8, INT16, UINT8 = "TENSOR_INT8", "TENSOR_INT16", "TENSOR_UINT8"
SEGMENTS = [f"UNSORTED_SEGMENT_{name}" for name in ("SUM", "PROD", "MAX", "MIN")]
STABLEHLO = [f"STABLEHLO_{name}" for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM", "AND")]
RANDOM = ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"]
OPERATORS = {
    *("RFFT2D", "REAL", "IMAG", "COMPLEX_ABS", "ATAN2", "BITWISE_XOR", "RIGHT_SHIFT"),
    *("BUCKETIZE", "FAKE_QUANT", "SEGMENT_SUM", "REDUCE_WINDOW", "STABLEHLO_REDUCE_WINDOW"),
    *("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "STABLEHLO_SHIFT_LEFT"),
    *("STABLEHLO_RNG_BIT_GENERATOR", *SEGMENTS, *STABLEHLO, *RANDOM),
}


@pytest.fixture
def draws():
    return [Draw([11, index]) for index in range(DRAWS)]


def spectrum(x, lengths, then):
    net = Net()
    bins = net.add("RFFT2D", [Fed(x), i32(lengths)], Draw(0).output(C64))
    flat = net.add("RESHAPE", [bins, i32([-1])], Draw(0).output(C64))
    return net.giving([net.add(then, [flat], f32(1)), bins])


@pytest.mark.parametrize("then", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_spectra(then, draws):
    for draw in draws:
        x = draw.tensor(F32, draw.shape(draw.int(2, 4)), special=False)
        lengths = [2 ** draw.int(0, 3), 2 ** draw.int(1, 8)]
        assert_as_each_back_end(spectrum(x, lengths, then), tolerance=2e-7)


def test_a_fault_in_a_spectrum_is_found():
    net = spectrum(f32(3, 1, 50), [1, 64], "COMPLEX_ABS")
    model, bins = net.build(), net.graph.outputs[1]
    dump = litert_dump(model, net.feed, "litert-reference", [0, *net.graph.outputs])
    assert not core_ops.compare(model, dump)["faults"]
    assert not core_ops.compare(model, core_ops.load(model).trace(net.feed).files())["faults"]
    dump[bins] = dump[bins].conj()
    assert core_ops.compare(model, dump)["faults"][0]["op"] == "RFFT2D"


def test_complex_products_and_casts(draws):
    for draw in draws:
        a, b = pair(draw, C64, special=False)
        assert_as_each_back_end(single("MUL", [Fed(a), Fed(b)], a, "Mul"))
        for other in F32, I32:
            assert_as_each_back_end(single("CAST", [a], draw.output(other)))
            assert_as_each_back_end(single("CAST", [draw.tensor(other)], a))


@pytest.mark.parametrize("type", [F32, F16])
def test_atan2(type, draws):
    for draw in draws:
        y, x = (draw.tensor(type, (300,)) for _ in range(2))
        net = single("ATAN2", [Fed(y), Fed(x)])
        assert_as_each_back_end(net, tolerance=float(np.finfo(y.data.dtype).eps))


@pytest.mark.parametrize("op", ["BITWISE_XOR", "RIGHT_SHIFT"])
@pytest.mark.parametrize("type", [INT8, UINT8, INT16, "TENSOR_UINT16", I32, "TENSOR_UINT32"])
def test_bits(op, type, draws):
    for draw in draws[:2]:
        a, b = pair(draw, type)
        b = b.holding(draw.rng.integers(-2, 35, b.shape)) if op == "RIGHT_SHIFT" else b
        assert_as_each_back_end(single(op, [Fed(a), Fed(b)]))


@pytest.mark.parametrize("op", [*STABLEHLO, "STABLEHLO_SHIFT_LEFT"])
def test_stablehlo(op):
    types = [QS8, INT16, I32]
    if op != "STABLEHLO_SHIFT_LEFT":
        types += [I64, UINT8, "TENSOR_UINT32", BOOL8, *[F32] * (op != "STABLEHLO_AND")]
    for draw, type in zip(map(Draw, range(9)), types, strict=False):
        a, b = (draw.tensor(type, (5, 41), special=op.endswith("MUM")) for _ in range(2))
        if op == "STABLEHLO_SHIFT_LEFT":
            b = b.holding(draw.rng.integers(0, 32, b.shape))
        assert_as_each_back_end(single(op, [Fed(a), Fed(b)]), WITHOUT_REFERENCE)


@pytest.mark.parametrize("type", [F32, I32, I64])
def test_bucketize(type, draws):
    for draw in draws:
        boundaries = np.sort(draw.rng.integers(-6, 7, draw.int(1, 9))).tolist()
        net = single("BUCKETIZE", [draw.tensor(type)], i32(0), "Bucketize", boundaries=boundaries)
        assert_as_each_back_end(net)


def test_fake_quant(draws):
    for draw in draws:
        low = draw.rng.uniform(-6, 1)
        fields = {"min": low, "max": low + draw.rng.uniform(1, 9), "numBits": draw.int(2, 16)}
        net = single(
            "FAKE_QUANT", [draw.tensor(F32, (999,), special=False)], None, "FakeQuant", **fields
        )
        assert_as_each_back_end(net)


@pytest.mark.parametrize("type", [F32, I32])
def test_segments(type, draws):
    for draw in draws:
        x = draw.tensor(type)
        ids = i32(draw.rng.integers(-1, 4, x.shape[: draw.int(1, 2)]))
        for op in SEGMENTS:
            assert_as_each_back_end(single(op, [Fed(x), Fed(ids), i32(5)]))
        ids = i32(np.cumsum([0, *draw.rng.integers(0, 2, len(x.data) - 1)]))
        assert_as_each_back_end(single("SEGMENT_SUM", [Fed(x), Fed(ids)]), WITHOUT_REFERENCE)


def test_an_id_beyond_the_segments_is_refused():
    net = single(SEGMENTS[0], [Fed(f32(3)), Fed(i32([0, 2, 1])), i32(2)])
    with pytest.raises(core_ops.Invalid, match="`ids` has 2; each must be less than 2"):
        core_ops.load(net.build()).run(net.feed)


@pytest.mark.parametrize("type", [F32, I32, INT8, BOOL8])
def test_windows(type, draws):
    for draw in draws:
        x, initial = draw.tensor(type, (6, 7, 9)), draw.tensor(type, (), special=False)
        settings = [i64(draw.rng.integers(1, top, 3)) for top in (4, 4, 3)]
        function = draw.int(5, 6) if type == BOOL8 else draw.int(1, 4)
        inputs = [x, initial.holding(initial.data), *settings]
        net = single("REDUCE_WINDOW", inputs, x, "ReduceWindow", reduceFunction=function)
        assert_as_each_back_end(net)


def padded_windows(body, **fields):
    inputs = [f32(4, 5, 6), real(0.5)]
    net = single(
        "STABLEHLO_REDUCE_WINDOW",
        inputs,
        None,
        "StablehloReduceWindow",
        bodySubgraphIndex=1,
        **fields,
    )
    inner = single(body, [Fed(real(0)), Fed(real(0))], None, "Add" * (body == "ADD") or None)
    inner.graph.operators[0].opcodeIndex = 1
    net.model.operatorCodes += inner.model.operatorCodes
    net.model.subgraphs.append(inner.graph)
    return net


@pytest.mark.parametrize("body", ["ADD", "STABLEHLO_MULTIPLY", "MINIMUM", "STABLEHLO_MAXIMUM"])
def test_padded_windows(body, draws):
    for draw in draws:
        names = "windowDimensions", "windowStrides", "windowDilations"
        fields = {name: draw.rng.integers(1, 3, 3).tolist() for name in names}
        fields |= {"baseDilations": [1] * 3, "padding": draw.rng.integers(0, 3, 6).tolist()}
        assert_as_each_back_end(padded_windows(body, **fields))


@pytest.mark.parametrize("sigma", [None, 0.0, 0.5])
def test_suppression(sigma, draws):
    """With many equal scores, and some boxes without an area."""
    for draw in draws:
        count = draw.length()
        boxes = real(draw.rng.integers(0, 40, (count, 4)))
        scores = real(
            draw.rng.integers(0, 9, count) / 8 if draw.chance() else draw.rng.random(count)
        )
        most = i32(draw.int(0, 30))
        inputs = [Fed(boxes), Fed(scores), most, real(draw.rng.random()), real(0.125)]
        if sigma is None:
            net = single("NON_MAX_SUPPRESSION_V4", inputs, [most, most])
        else:
            net = single("NON_MAX_SUPPRESSION_V5", [*inputs, real(sigma)], [most, scores, most])
        assert_as_each_back_end(net, tolerance=1e-6)


@pytest.mark.parametrize("op", RANDOM)
def test_a_session_goes_on_in_a_seeded_stream(op, draws):
    for draw in draws:
        inputs, like = [i32([draw.int(1, 3), draw.int(1, 9)])], f32(1)
        if op == "MULTINOMIAL":
            inputs, like = [f32(3, 7), i32(draw.int(1, 9))], draw.output(draw.choice([I32, I64]))
        net = single(op, inputs, like, "Random", seed=draw.int(1, 2**40), seed2=draw.int(-9, 9))
        litert, session = interpreter(net.build()), core_ops.load(net.build()).session()
        for _ in range(3):
            (got,), (want,) = session.run(net.feed).values(), invoke(litert, net.feed)
            np.testing.assert_allclose(got, want, 0, 2e-6, strict=True)


def test_a_stream_without_seeds_is_new_on_each_run():
    net = single("RANDOM_UNIFORM", [i32([64])], f32(1), "Random")
    model = core_ops.load(net.build())
    assert not np.array_equal(*(next(iter(model.run(net.feed).values())) for _ in range(2)))


@pytest.mark.parametrize("algorithm", [0, 1, 2])
def test_random_bits(algorithm, draws):
    for draw in draws:
        state = draw.tensor("TENSOR_UINT64", (2 if algorithm == 2 else draw.int(2, 3),))
        like = draw.tensor(draw.choice([I32, I64, "TENSOR_UINT32", "TENSOR_UINT64"]))
        net = single(
            "STABLEHLO_RNG_BIT_GENERATOR",
            [state],
            [state, like],
            "StablehloRngBitGenerator",
            algorithm=algorithm,
        )
        assert_as_each_back_end(net)


@pytest.mark.parametrize("padding", [1, 2])
def test_mediapipe_s_pooling_and_unpooling(padding, draws):
    """Only XNNPACK has them. Few distinct values make the order of the search show."""
    for draw in draws:
        width, height = draw.int(2, 3), draw.int(1, 3)
        x = real(draw.rng.integers(0, 3, (2, draw.int(3, 9), draw.int(3, 9), draw.length())))
        net, options = Net(), struct.pack("<10i", padding, *[width, height] * 2, *[0] * 5)
        tiles = [
            -(-n // t) if padding == 1 else n // t
            for n, t in zip(x.shape[1:], (height, width), strict=False)
        ]
        pooled, whole = (
            f32(2, *tiles, x.shape[3]),
            f32(2, tiles[0] * height, tiles[1] * width, x.shape[3]),
        )
        maxima, places = net.custom("MaxPoolingWithArgmax2D", [Fed(x)], [pooled] * 2, options)
        valid = struct.pack("<i", 2) + options[4:]
        spread = net.custom("MaxUnpooling2D", [Fed(pooled), places], whole, valid)
        assert_as_each_back_end(net.giving([maxima, spread]), [XNNPACK])
