"""NaN, infinities, plain integers and calls that XNNPACK declines, against LiteRT's back ends."""

from dataclasses import replace

import numpy as np
import pytest

import core_ops
from tests.oracle.tensors import BOOL8, F16, I32, I64, QS8, SYMM16
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, OPTIMIZED, XNNPACK
from tests.tflite.models import Fed, Net, assert_as_each_back_end, f32, i32, real, s8, single, u8

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, 1.5, -2, 3e38, -3e38])
KERNELS = ["litert-reference", OPTIMIZED]  # XNNPACK's order of a search depends on the CPU
INT8, UINT8, INT16, UINT32 = (f"TENSOR_{name}" for name in ("INT8", "UINT8", "INT16", "UINT32"))


def check(op, inputs, like=None, options=None, back_ends=BACK_ENDS, **fields):
    assert_as_each_back_end(single(op, inputs, like, options, **fields), back_ends, tolerance=1e-6)


def rows_with_special_values(length):
    rng = np.random.default_rng(length)
    rows = rng.uniform(0.9, 1.1, (60, length))
    rows = np.where(rng.random(rows.shape) < 1 / length, rng.choice(SPECIAL[:4], rows.shape), rows)
    rows[:3] = SPECIAL[:3, None]
    return rows


@pytest.mark.parametrize("op", ["ELU", "SQUARE", "RELU", "RELU_0_TO_1", "RELU_N1_TO_1", "TANH"])
def test_activations(op):
    check(op, [real(np.tile(SPECIAL, 5))])


@pytest.mark.parametrize("op", ["MAXIMUM", "MINIMUM"])
def test_extremes(op):
    column, row = SPECIAL[:, None], np.tile(SPECIAL, (8, 1))
    for a, b in (row, row.T), (row, column), (column, row):
        check(op, [Fed(real(a)), Fed(real(b))])
    for order in 1, -1:
        check(op, [Fed(real(row)), real([0])][::order], real(row))


@pytest.mark.parametrize("type", [I32, I64, INT8, UINT8, INT16, UINT32, BOOL8])
def test_casts(type):
    x, like = real(np.tile(SPECIAL, 5)), Draw(0).output(type)
    check("CAST", [x], like)
    check("CAST", [Draw(0).output(F16).holding(x.data)], like)


@pytest.mark.parametrize("like", [s8(1), s8(1, zero_point=3), u8(1), Draw(0).output(SYMM16)])
def test_quantizing(like):
    check("QUANTIZE", [real(np.tile(SPECIAL, 5)[:-1])], like)


@pytest.mark.parametrize("length", [3, 40])
def test_along_axes(length):
    rows = rows_with_special_values(length)
    for axis, x in (1, real(rows)), (0, real(rows.T.copy())):
        for op in "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD":
            check(op, [x, i32([axis])], x, "Reducer", KERNELS)
        for op in "ARG_MAX", "ARG_MIN":
            check(op, [x, i32(axis)], i32(0), op.title().replace("_", ""), outputType=2)
    for row in rows[:12]:
        check("REDUCE_MAX", [real(row), i32([0])], None, "Reducer", KERNELS)
    check("TOPK_V2", [real(rows), i32(2)], [f32(1), i32(0)])


@pytest.mark.parametrize("op", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
@pytest.mark.parametrize("stride", [2, 3])
def test_pooling_infinities(op, stride):
    x = real(np.repeat(SPECIAL[1:5], 6).reshape(1, 1, -1, 1))
    check(op, [x], x, "Pool2D", padding=1, strideW=stride, strideH=1, filterWidth=2, filterHeight=1)


PLAIN = {
    "ADD": [INT16],
    "MUL": [INT16, UINT32],
    "FLOOR_DIV": [INT8, INT16, QS8],
    "FLOOR_MOD": [INT8, INT16, I64],
    "MAXIMUM": [INT8, UINT8, INT16],
}


@pytest.mark.parametrize(("op", "type"), [(op, type) for op in PLAIN for type in PLAIN[op]])
def test_plain_integers(op, type):
    a, b = (Draw(seed).tensor(type, (3, 70), special=False) for seed in range(2))
    b = a.holding(b.data | 2)
    if op in ("ADD", "MUL"):
        check(op, [Fed(a), Fed(b)], a, op.title(), fusedActivationFunction=1)
    else:
        check(op, [Fed(a), Fed(b)], a)


@pytest.mark.parametrize("type", [BOOL8, INT8, UINT8, INT16])
def test_plain_types_along_axes_and_in_images(type):
    x = Draw(1).tensor(type, (2, 3, 4, 5))
    for op in "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD":
        back_ends = ["litert-reference"] if type == BOOL8 else BACK_ENDS  # the rest refuse some
        check(op, [x, i32([1])], x, "Reducer", back_ends)
    check("RESIZE_NEAREST_NEIGHBOR", [x, i32([7, 9])], x, "ResizeNearestNeighbor")
    if type != BOOL8:
        check("RESIZE_BILINEAR", [x, i32([7, 9])], x, "ResizeBilinear")
        check("MAX_POOL_2D", [x], x, "Pool2D", strideW=1, strideH=1, filterWidth=2, filterHeight=2)


@pytest.mark.parametrize("op", ["TANH", "FLOOR", "ROUND", "LOGISTIC"])
def test_bfloat16(op):
    net, halves = Net(), Draw(0).output("TENSOR_BFLOAT16")
    x = net.add("CAST", [Fed(f32(99))], halves)
    net.giving(net.add("CAST", [net.add(op, [x], halves)], f32(1)))
    assert_as_each_back_end(net, tolerance=2**-7)


@pytest.mark.parametrize("op", ["MUL", "MEAN"])
def test_bytes_without_a_scale_are_refused_where_litert_needs_one(op):
    x = Draw(0).tensor(INT8, (2, 3))
    with pytest.raises(core_ops.Invalid, match="INT8 input has no scale"):
        core_ops.load(single(op, [x, x if op == "MUL" else i32([1])]).build())


def test_a_quantized_sum_of_nothing():
    check("SUM", [s8(2, 0), i32([1])], s8(1), "Reducer", ["litert-reference", XNNPACK])


def test_xnnpack_declines_computed_axes_and_sizes_and_high_ranks():
    x, like = s8(2, 4, 4, 48, scale=0.125), s8(1, scale=0.25)
    check("MEAN", [Fed(x), Fed(i32([1]))], replace(like, scale=0.125), "Reducer")
    check("SUM", [Fed(x), Fed(i32([2]))], like, "Reducer")
    check("SUM", [x, i32([[2]])], like, "Reducer")
    check("RESIZE_BILINEAR", [Fed(x), Fed(i32([7, 9]))], x, "ResizeBilinear")
    deep = x.holding(x.data.reshape(1, 1, 1, 2, 4, 4, 48))
    check("LEAKY_RELU", [deep], like, "LeakyRelu", alpha=0.3)
    check("QUANTIZE", [deep], s8(1, scale=0.3))
    check("ADD", [Fed(deep), Fed(s8(*deep.shape, scale=0.125))], like, "Add")
