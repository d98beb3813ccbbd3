"""Layers large or odd enough to reach what small random ones do not: many bands, wide units,
every special window, and windows that lie mostly in the padding."""

from dataclasses import replace

import numpy as np
import pytest

import core_ops
from tests.cases.linear import ARITHMETICS, draw_input, draw_weights, weighted_case
from tests.oracle.linear import convolve, finished, same_padding
from tests.oracle.tensors import F32, I32, PER_CHANNEL, QS8, QU8, Tensor
from tests.support.comparing import argument, assert_elements_match, assert_matches, metadata
from tests.support.drawing import Draw

pytestmark = pytest.mark.vector
every_kind = pytest.mark.parametrize(
    "types",
    [
        {"T": F32, "W": F32, "B": F32},
        {"T": QU8, "W": QU8, "B": I32},
        {"T": QS8, "W": PER_CHANNEL, "B": I32},
    ],
    ids=["float32", "uint8", "int8"],
)


def check(types, shape, channels, taps, strides=(1, 1), dilations=(1, 1), paddings=None):
    """With `channels` None, depthwise. Pairs are (y, x); the padding is SAME unless given."""
    op, axis = ("CONV_2D", 0) if channels else ("DEPTHWISE_CONV_2D", 3)
    filter_shape = (channels, *taps, shape[3]) if channels else (1, *taps, shape[3])
    extents = (np.subtract(taps, 1) * dilations + 1).tolist()
    paddings = paddings or list(map(same_padding, shape[1:3], extents, strides))

    def product(x, filters):
        groups = 1 if channels else shape[3]
        return convolve(x, filters.swapaxes(0, axis), paddings, strides, dilations, groups)

    for seed, arithmetic in enumerate(ARITHMETICS[:1] if types["T"] == F32 else ARITHMETICS):
        draw = Draw([seed, *shape])
        x, activation = draw_input(draw, types["T"], shape), draw.int(0, 1)
        filter, bias = draw_weights(draw, types, x, filter_shape, axis)
        case = weighted_case(draw, op, product, x, filter, bias, activation, arithmetic)
        inputs = [
            x,
            filter,
            bias,
            *paddings[1],
            *paddings[0],
            *strides[::-1],
            *[1] * (not channels),
        ]
        inputs = list(map(argument, [*inputs, activation, False, *dilations[::-1]]))
        outputs = [metadata(y) for y in case.expected]
        assert_matches(core_ops.run(op, inputs, outputs, arithmetic=arithmetic), case)


@every_kind
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("taps", [3, 5, 7])
@pytest.mark.parametrize(
    "shape",
    [
        (2, 61, 45, 24),
        (1, 23, 29, 144),
        (1, 7, 7, 333),
        (1, 150, 67, 7),
        (9, 3, 2, 2),
        (1, 90, 1, 20),
    ],
)
def test_depthwise_windows(types, shape, taps, stride):
    check(types, shape, None, (taps, taps), (stride, stride))


@every_kind
@pytest.mark.parametrize(
    ("shape", "channels", "taps"),
    [
        ((2, 45, 37, 3), 24, (3, 3)),
        ((1, 41, 29, 16), 81, (1, 1)),
        ((1, 7, 7, 350), 70, (1, 1)),
        ((1, 1, 1500, 10), 5, (1, 9)),
        ((1, 1500, 1, 10), 40, (9, 1)),
        ((3, 1, 1, 200), 150, (1, 1)),
        ((1, 1, 1, 70), 150, (1, 1)),
        ((1, 1, 1, 9), 128, (1, 1)),
    ],
)
def test_dense_bands(types, shape, channels, taps):
    check(types, shape, channels, taps)


@every_kind
@pytest.mark.parametrize("channels", [None, 20])
def test_windows_that_lie_mostly_in_the_padding(types, channels):
    check(types, (1, 9, 9, 18), channels, (3, 3), dilations=(12, 36))
    check(types, (1, 20, 20, 18), channels, (3, 3), (2, 3), (7, 18))
    check(types, (1, 2, 2, 18), channels, (2, 2), (9, 9), (8, 8), [(3, 4), (3, 4)])  # only padding


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("exponents", [(-36, -1), (-12, 20), (-2, 1)])
@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_any_sum_at_any_multiplier(op, exponents, arithmetic):
    """Each channel adds -128..127 to a bias that is near the output's range, or anywhere."""
    draw, channels = Draw(0), 1003
    powers = draw.rng.uniform(*exponents, channels)
    scales = np.exp2(np.where(np.arange(channels) % 3, powers, powers.round()), dtype=np.float32)
    near = np.clip(draw.rng.uniform(-150, 150, channels) / scales, -(2**31), 2**31 - 1)
    anywhere = draw.elements(np.dtype(np.int32), channels)
    check_sums(op, arithmetic, scales, np.where(np.arange(channels) % 4, near, anywhere))


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("zero_point", [-128, 3])
@pytest.mark.parametrize("exponents", [(-16, -8), (-23, -14)])
@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_sums_on_either_side_of_a_level(op, exponents, zero_point, arithmetic):
    """So close that float32 cannot tell, which the kernels' estimate must notice."""
    rng = np.random.default_rng(0)
    scales = np.exp2(rng.uniform(*exponents, 1003), dtype=np.float32)
    edges = rng.integers(-128, 127, scales.size) - zero_point + 0.5
    activation = int(zero_point < 0)
    check_sums(op, arithmetic, scales, edges / scales, activation, zero_point=zero_point)


def check_sums(op, arithmetic, scales, biases, activation=0, **output):
    channels, bias = scales.size, Tensor(I32, biases.astype(np.int32))
    x = Tensor(QS8, np.arange(-128, 128, dtype=np.int8).reshape(1, 16, 16, 1), 1.0)
    axis, extra = (0, []) if op == "CONV_2D" else (3, [channels])
    ones = np.ones((channels, 1, 1, 1), np.int8).swapaxes(0, axis)
    filter, y = (
        Tensor(PER_CHANNEL, ones, 0.0, 0, tuple(scales.tolist()), axis),
        replace(Draw(0).output(QS8, scale=1.0), **output),
    )
    inputs = list(map(argument, [x, filter, bias, 1, 1, 1, *extra, activation]))
    (got,) = core_ops.run(op, inputs, [metadata(y)], arithmetic=arithmetic)
    want = finished(op, arithmetic, x.steps() + bias.data, x, filter, activation, y)
    assert_elements_match(got, want.data)
