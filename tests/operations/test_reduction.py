"""Softmax, normalization, reductions, ranking, pooling and resizing: refusals and extremes."""

import numpy as np
import pytest

import core_ops
from core_ops import profiles
from tests.oracle.image.pooling import pool
from tests.oracle.reduction.folds import reduce
from tests.oracle.tensors import F32, I64, QS8, QU8
from tests.support.comparing import argument, assert_elements_match
from tests.support.drawing import Draw

HUGE = 2**31 - 1
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
IMAGE = np.arange(24, dtype=np.float32).reshape(1, 3, 4, 2)
BYTES = core_ops.tensor(np.uint8([[1, 2, 2]]), QU8, scale=0.5, zero_point=0)
RESCALED = [{"type": QU8, "scale": 0.25, "zero_point": 3}]
FIRST, NO_AXES = np.int32([0]), np.int32([])


def result(op, inputs, outputs=None, arithmetic="nnapi"):
    return np.asarray(core_ops.run(op, inputs, outputs, arithmetic=arithmetic)[0])


@pytest.mark.parametrize("arithmetic", ["nnapi", "litert-reference"])
@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "operand"),
    [
        ("SOFTMAX", [MATRIX, 0.0], None, "beta"),
        ("SOFTMAX", [MATRIX, float("nan")], None, "beta"),
        ("SOFTMAX", [MATRIX, 1.0, 2], None, "axis"),
        ("SOFTMAX", [BYTES, 1.0], RESCALED, "output"),
        ("L2_NORMALIZATION", [BYTES], RESCALED, "output"),
        ("LOCAL_RESPONSE_NORMALIZATION", [IMAGE, -1, 1.0, 1.0, 0.5], None, "radius"),
        ("INSTANCE_NORMALIZATION", [MATRIX, 1.0, 0.0, 0.0, False], None, "input"),
        ("MEAN", [MATRIX, np.int32([2]), 1], None, "axes"),
        ("MEAN", [MATRIX, np.int32([[0]]), 0], None, "axes"),
        ("REDUCE_SUM", [MATRIX, np.int32([0, -3]), False], None, "axes"),
        ("ARGMAX", [MATRIX[:0], 0], None, "input"),
        ("REDUCE_MAX", [BYTES, FIRST, False], RESCALED, "output"),
        ("ARGMAX", [MATRIX, -3], None, "axis"),
        ("TOPK_V2", [MATRIX, -1], None, "k"),
        ("TOPK_V2", [MATRIX, 4], None, "k"),
        ("MAX_POOL_2D", [IMAGE, 1, 0, 1, 2, 2, 0], None, "stride_width"),
        ("MAX_POOL_2D", [IMAGE, 1, 1, 1, 2, 0, 0], None, "filter_height"),
        ("MAX_POOL_2D", [IMAGE, 2, 1, 1, 5, 2, 0], None, "input"),
        ("AVERAGE_POOL_2D", [IMAGE, 0, 2, 0, 0, 1, 1, 2, 2, 0], None, "padding_right"),
        ("L2_POOL_2D", [IMAGE[:, :0], 1, 1, 1, 1, 1, 1, 2, 2, 0], None, "input"),
        ("RESIZE_BILINEAR", [IMAGE, 0, 2], None, "output_width"),
        ("RESIZE_BILINEAR", [IMAGE[:, :0], 2, 2], None, "input"),
        ("RESIZE_BILINEAR", [IMAGE, 2, 2, False, True, True], None, "half_pixel_centers"),
        ("RESIZE_BILINEAR", [IMAGE, 1.0, 0.25], None, "height_scale"),
        ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, float("nan"), 1.0, False], None, "width_scale"),
        ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, 3e38, 1.0, False], None, "width_scale"),
        ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, 2, 2], None, "inputs"),
    ],
)
def test_refuses(op, inputs, outputs, operand, arithmetic):
    with pytest.raises(core_ops.Invalid) as refusal:
        result(op, inputs, outputs, arithmetic)
    assert refusal.value.operand == operand


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "operand", "expected"),
    [
        ("SOFTMAX", [np.zeros((1, 1, 1, 1, 2), np.float32), 1.0], None, "input", [0.5, 0.5]),
        ("SOFTMAX", [BYTES, 1e-9], None, "beta", [85, 85, 85]),
        ("MEAN", [BYTES, np.int32([1]), 0], RESCALED, "output", [6]),
        ("MEAN", [np.int32([-1, -2, -2]), FIRST, 0], None, "input", [-1]),
        ("REDUCE_SUM", [MATRIX, NO_AXES, False], None, "axes", range(6)),
        ("REDUCE_SUM", [BYTES, np.int32([1]), False], None, "input", [5]),
        ("ARGMAX", [MATRIX, 1], [{"type": I64}], "output", [2, 2]),
    ],
)
def test_only_nnapi_refuses(op, inputs, outputs, operand, expected):
    with pytest.raises(core_ops.Invalid, match="a limit of NNAPI") as refusal:
        result(op, inputs, outputs)
    assert refusal.value.operand == operand
    assert result(op, inputs, outputs, "litert-reference").ravel().tolist() == list(expected)


def test_a_quantized_log_softmax_needs_a_positive_beta():
    with pytest.raises(core_ops.Invalid, match="`beta` is -1"):
        result("LOG_SOFTMAX", [BYTES, -1.0, 1], arithmetic="litert-reference")


def test_nnapi_truncates_a_mean_that_litert_rounds():
    inputs = [BYTES, np.int32([1]), 0]
    assert (result("MEAN", inputs), result("MEAN", inputs, None, "litert-reference")) == (1, 2)


def test_undeclared_indices_are_int32_under_every_arithmetic():
    assert result("ARGMIN", [MATRIX, 0], None, "xnnpack").dtype == np.int32


@pytest.mark.parametrize("classes", [512, 5000])
def test_a_softmax_whose_sum_overflows_the_originals_gives_zeros(classes):
    x = core_ops.tensor(np.full((1, classes), 7, np.uint8), QU8, scale=0.5)
    assert not result("SOFTMAX", [x, 1.0]).any()


def test_a_huge_window_costs_only_the_image():
    means = result("AVERAGE_POOL_2D", [IMAGE, 1, 1, 1, HUGE, HUGE, 0])
    assert_elements_match(means, np.broadcast_to(np.float32([11, 12]), IMAGE.shape))
    corner = result("MAX_POOL_2D", [IMAGE, HUGE - 1, 0, HUGE - 1, 0, HUGE, HUGE, HUGE, HUGE, 0])
    assert corner.tolist() == [[[[0, 1]]]]


def test_a_huge_resize_is_refused_before_its_tables_are_made():
    pixel = core_ops.tensor(np.zeros((1, 1, 1, 1), np.uint8), QU8, scale=1.0)
    with pytest.raises(core_ops.TooLarge):
        result("RESIZE_BILINEAR", [pixel, HUGE, 1])


def test_any_byte_but_zero_is_true():
    x = np.uint8([[2, 4], [0, 128], [0, 0]]).view(np.bool_)
    for op, expected in ("REDUCE_ANY", [1, 1, 0]), ("REDUCE_ALL", [1, 0, 0]):
        assert result(op, [x, np.int32([1]), False]).view(np.uint8).tolist() == expected


@pytest.mark.vector
@pytest.mark.parametrize("op", ["MEAN", "REDUCE_MIN"])
@pytest.mark.parametrize("type", [F32, QU8, QS8])
@pytest.mark.parametrize("shape", [(2, 36, 30, 3), (1, 1031, 1, 40), (2, 7, 7, 130)])
def test_reducing_whole_images(op, type, shape):
    x = Draw(0).tensor(type, shape, special=False)
    x = x.holding(np.round(x.real()) + 0) if type == F32 else x
    got = result(op, [argument(x), np.int32([1, 2]), 0 if op == "MEAN" else False])
    assert_elements_match(got, reduce(op, x, [1, 2], False, x).data)


@pytest.mark.vector
@pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize("type", [F32, QS8])
@pytest.mark.parametrize(("depth", "stride"), [(1, 1), (3, 2), (21, 1), (40, 3)])
def test_pooling_wide_images(op, type, depth, stride):
    x = Draw(0).tensor(type, (2, 4, 45, depth))
    got = result(op, [argument(x), 1, 2, 1, 0, stride, 1, 3, 2, 0])
    assert_elements_match(got, pool(op, x, (2, 1, 1, 0), (3, stride, 1, 2), 0).data)


@pytest.mark.parametrize("arithmetic", profiles.catalogue())
@pytest.mark.parametrize("scale", [1e-45, 3e38])
@pytest.mark.filterwarnings("error")
def test_extreme_scales_give_results(arithmetic, scale):
    x = core_ops.tensor(np.int8([-128, 5, 127, 0]).reshape(1, 2, 2, 1), QS8, scale=scale)
    if scale > 1:
        certain = result("SOFTMAX", [x, float("inf"), 1], None, arithmetic)
        assert certain.ravel().tolist() == [-128, 127, 127, -128]
    assert result("MAX_POOL_2D", [x, 2, 1, 1, 2, 2, 3], None, arithmetic) == (
        0 if scale > 1 else 127
    )
    if arithmetic != "nnapi":
        zeros = core_ops.tensor(np.zeros(x.shape, np.int8), QS8, scale=1.0)
        outputs = [{"type": QS8, "scale": scale}]
        means = result("MEAN", [zeros, np.int32([1, 2]), 1], outputs, arithmetic)
        sums = result("REDUCE_SUM", [zeros, np.int32([1, 2]), True], outputs, arithmetic)
        assert (means, sums) == (0, 0)
