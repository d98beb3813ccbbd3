"""Float 3x3 convolutions that are large enough for Winograd's algorithm, against plain sums."""

import numpy as np
import pytest
from onnx import helper

import core_ops
from core_ops.kernels.linear import winograd
from tests.onnx.building import model, session
from tests.oracle.linear import convolve
from tests.support.threads import every_launch_splits  # noqa: F401

pytestmark = pytest.mark.vector
SAME = (1, 1), (1, 1)


@pytest.fixture(autouse=True)
def takes_winograd(monkeypatch):
    launches, over = [], winograd.convolve.over
    monkeypatch.setattr(winograd.convolve, "over", lambda *x: launches.append(1) or over(*x))
    yield
    assert launches


def layer(shape, channels):
    rng = np.random.default_rng([*shape, channels])
    shapes = shape, (channels, 3, 3, shape[3]), channels
    return [rng.standard_normal(x, np.float32) for x in shapes]


def run(x, filter, bias, paddings=SAME, activation=0, threads=1):
    inputs = [x, filter, bias, *paddings[1], *paddings[0], 1, 1, activation]
    return np.asarray(core_ops.run("CONV_2D", inputs, arithmetic="onnxruntime", threads=threads)[0])


def sums(x, filter, paddings):
    return convolve(np.float64(x), np.float64(filter), paddings, (1, 1), (1, 1), 1)


def check(x, filter, bias, paddings=SAME):
    """With the allowance that every float convolution has in these tests."""
    got, wanted = run(x, filter, bias, paddings), sums(x, filter, paddings) + bias
    is_finite = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~is_finite], wanted[~is_finite])
    allowance = 2.0**-21 * (sums(abs(x), abs(filter), paddings) + abs(bias))
    assert (abs(got[is_finite] - wanted[is_finite]) <= allowance[is_finite]).all()


@pytest.mark.parametrize(
    ("shape", "channels", "paddings"),
    [
        ((1, 6, 6, 16), 24, SAME),
        ((2, 7, 9, 17), 33, SAME),
        ((1, 9, 8, 40), 47, ((0, 0), (0, 0))),
        ((1, 5, 6, 19), 65, ((2, 1), (0, 2))),
        ((2, 23, 41, 16), 25, SAME),  # in several bands
    ],
)
def test_shapes(shape, channels, paddings):
    check(*layer(shape, channels), paddings)


def test_infinities_and_nan_are_those_of_the_plain_sum():
    x, filter, bias = layer((1, 11, 12, 16), 25)
    x[0, 0, 0, 3], x[0, 5, 4, 0], x[0, 6, 5, 1], x[0, 10, 9, 2] = np.inf, np.inf, -np.inf, np.nan
    filter[3, 1, 1, 0] = 0
    check(x, filter, bias)
    assert (run(x, filter, bias, activation=1)[np.isneginf(run(x, filter, bias))] == 0).all()


def test_an_infinite_weight():
    x, filter, bias = layer((1, 8, 9, 16), 24)
    filter[2, 1, 0, 5] = np.inf
    check(x, filter, bias, ((0, 0), (0, 0)))


def test_inputs_whose_sum_overflows():
    x, filter, bias = layer((1, 6, 7, 16), 24)
    check(np.sign(x) * np.float32(3e38), filter / 1024, bias)


def test_a_huge_pixel_reaches_only_the_results_that_weigh_it():
    x, filter, bias = layer((1, 8, 10, 16), 24)
    x[0, 3, 2], x[0, 4, 7] = 1e30, -1e12
    filter[:8, 0], filter[8:16, :, 1], filter[16:20, 1, 2] = 0, 0, 0
    check(x, filter, bias)


def test_the_same_bytes_alone_in_a_batch_and_on_threads(every_launch_splits):  # noqa: F811
    x, filter, bias = layer((3, 21, 30, 16), 72)
    alone = np.concatenate([run(image[None], filter, bias) for image in x])
    assert run(x, filter, bias).tobytes() == run(x, filter, bias, threads=3).tobytes()
    assert run(x, filter, bias).tobytes() == alone.tobytes()


def test_the_same_bytes_from_weights_that_stay_quantized():
    x, filter, bias = layer((1, 7, 8, 32), 150)
    levels, scale = np.int8(filter * 20), np.float32(0.013)
    nodes = [
        helper.make_node("DequantizeLinear", ["levels", "scale"], ["w"]),
        helper.make_node("Conv", ["x", "w", "b"], ["y"], pads=[1] * 4),
    ]
    inputs = {"x": x.transpose(0, 3, 1, 2).copy()}
    constants = {"levels": levels.transpose(0, 3, 1, 2), "scale": scale, "b": bias}
    y = np.asarray(core_ops.load(model(nodes, inputs, ["y"], constants)).run(inputs)["y"])
    assert y.transpose(0, 2, 3, 1).tobytes() == run(x, levels * scale, bias).tobytes()


def test_compare_finds_no_fault_in_a_plain_sum_and_finds_a_small_one():
    x, filter, bias = (np.moveaxis(a, -1, min(a.ndim - 1, 1)) for a in layer((1, 9, 9, 64), 32))
    inputs = {"x": np.ascontiguousarray(x + 100)}  # which makes the sums cancel
    nodes = [helper.make_node("Conv", ["x", "w", "b"], ["y"])]
    file = model(nodes, inputs, ["y"], {"w": filter - filter.mean(1, keepdims=True), "b": bias})
    (y,) = session(file).run(None, inputs)
    assert core_ops.compare(file, inputs | {"y": y})["conclusion"] == "no_fault"
    assert core_ops.compare(file, inputs | {"y": y + 1})["conclusion"] == "fault"
