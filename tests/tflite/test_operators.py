"""Each mapped operator and option, in a small model, against LiteRT's reference kernels."""

import itertools
import struct

import numpy as np
import pytest

from core_ops.formats.tflite.context import BUILTINS, CUSTOMS
from tests.oracle.tensors import F16, Tensor
from tests.tflite import test_movement, test_one_layer
from tests.tflite.models import (
    Fed,
    Net,
    assert_as_litert,
    bias_for,
    by_channel,
    f32,
    i32,
    i64,
    ours,
    real,
    s8,
    single,
    truths,
    u8,
)

KINDS = f32, u8, s8
SAME, VALID = 0, 1


def rescaled(x, scale=0.11):
    return Tensor(x.type, x.data, scale, x.zero_point + 3) if x.is_quantized else x


def probabilities(x, scale=1 / 256, zero_point=None):
    zero_point = x.range[0] if zero_point is None and x.is_quantized else zero_point
    return Tensor(x.type, x.data, scale, zero_point) if x.is_quantized else x


def weights_for(kind, *shape, axis=0):
    if kind is s8:
        return by_channel(*shape, axis=axis)
    return u8(*shape, scale=0.002) if kind is u8 else f32(*shape)


def layers():
    for kind, (padding, activation) in itertools.product(KINDS, [(SAME, 3), (VALID, 0), (0, 2)]):
        x, y = kind(2, 9, 11, 4), rescaled(kind(1))
        window = {"padding": padding, "strideW": 1 + padding, "strideH": 2 - padding}
        window["fusedActivationFunction"] = activation
        dilated = window | {"dilationWFactor": 1 + padding, "dilationHFactor": 1 + activation % 2}
        for depth in 4, 2:  # the second is grouped
            w = weights_for(kind, 6, 3, 2, depth)
            if depth == 4 or kind is not u8:
                yield single("CONV_2D", [x, w, bias_for(x, w, 6)], y, "Conv2D", **dilated)
        w = weights_for(kind, 1, 3, 2, 8, axis=3)
        inputs = [x, w, bias_for(x, w, 8)]
        yield single("DEPTHWISE_CONV_2D", inputs, y, "DepthwiseConv2D", **dilated)
        w = weights_for(kind, 5, 3, 3, 4)
        shape = i32([2, 18, 11, 5] if padding == SAME else [2, 11, 23, 5])
        inputs = [shape, w, Fed(x), bias_for(x, w, 5)][: 3 + bool(activation)]
        yield single("TRANSPOSE_CONV", inputs, y, "TransposeConv", version=3, **window)
        for op in ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"][: 2 + (kind is f32)]:
            yield single(op, [x], x, "Pool2D", filterWidth=3, filterHeight=2, **window)
        w = weights_for(kind, 7, 4)
        inputs = [x, w, bias_for(x, w, 7) if activation else None]
        options = {"keepNumDims": bool(padding), "fusedActivationFunction": activation}
        yield single("FULLY_CONNECTED", inputs, y, "FullyConnected", **options)
    for kind, adjoint in itertools.product((f32, s8), (False, True)):
        a, b = kind(2, 1, 5, 5), kind(3, 5, 5)
        options = {"adjX": adjoint, "adjY": not adjoint}
        yield single("BATCH_MATMUL", [Fed(a), Fed(b)], rescaled(a, 0.5), "BatchMatMul", **options)


def images():
    for kind, (corners, halves) in itertools.product(KINDS, [(0, 0), (1, 0), (0, 1)]):
        x, flags = kind(1, 5, 7, 3), {"alignCorners": corners, "halfPixelCenters": halves}
        yield single("RESIZE_BILINEAR", [x, i32([11, 4])], x, "ResizeBilinear", **flags)
        inputs = [Fed(x), Fed(i32([3, 13]))]
        yield single("RESIZE_NEAREST_NEIGHBOR", inputs, x, "ResizeNearestNeighbor", **flags)
    for kind in KINDS:
        x = kind(4, 4, 6, 8)
        yield single("SOFTMAX", [x], probabilities(x), "Softmax", beta=0.7)
        yield single("LOG_SOFTMAX", [x], probabilities(x, 1 / 16, 255 if kind is u8 else 127))
        yield single(
            "L2_NORMALIZATION", [x], probabilities(x, 1 / 128, 128 * (kind is u8)), "L2Norm"
        )
        yield single("SPACE_TO_DEPTH", [x], x, "SpaceToDepth", blockSize=2)
        yield single("DEPTH_TO_SPACE", [x], x, "DepthToSpace", blockSize=2)
        yield single("SPACE_TO_BATCH_ND", [x, i32([2, 3]), i32([[1, 1], [2, 1]])])
        for crops in [[0, 0], [0, 0]], [[1, 0], [2, 1]]:
            yield single("BATCH_TO_SPACE_ND", [x, i32([2, 2]), i32(crops)])
    yield single("SOFTMAX", [u8(3, 9)], u8(1, scale=1 / 255, zero_point=0), "Softmax", beta=1.0)
    options = {"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.6}
    op, table = "LOCAL_RESPONSE_NORMALIZATION", "LocalResponseNormalization"
    yield single(op, [f32(1, 2, 3, 9)], None, table, **options)


def elementwise():
    for op in [
        "ABS",
        "EXP",
        "SIN",
        "COS",
        "NEG",
        "SQUARE",
        "SIGN",
        "FLOOR",
        "CEIL",
        "ROUND",
        "ELU",
    ]:
        yield single(op, [f32(3, 21)])
    for op in "LOG", "SQRT", "RSQRT":
        yield single(op, [f32(3, 21, low=0.1)])
        yield single(op, [s8(300, low=-100, zero_point=-128)], s8(1, scale=0.021))
    for op in "ABS", "EXP":
        yield single(op, [s8(300, scale=0.021)], s8(1, scale=0.0473, zero_point=-128))
    for kind in KINDS:
        x, other = kind(2, 5, 13), rescaled(kind(5, 1), 0.03)
        for op in ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"]:
            yield single(op, [x], rescaled(x, 0.021))
        yield single("LOGISTIC", [x], probabilities(x))
        yield single("TANH", [x], probabilities(x, 1 / 128, 128 * (kind is u8)))
        yield single("LEAKY_RELU", [x], rescaled(x), "LeakyRelu", alpha=0.2)
        yield single("PRELU", [x, other], rescaled(x))
        for approximate in False, True:
            yield single("GELU", [x], rescaled(x), "Gelu", approximate=approximate)
        for op, activation in itertools.product(("ADD", "SUB", "MUL"), (0, 1)):
            inputs = [Fed(x), Fed(other)]
            yield single(op, inputs, rescaled(x), op.title(), fusedActivationFunction=activation)
        for op in "MAXIMUM", "MINIMUM":
            yield single(op, [x, kind(13)])
        for op in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
            yield single(op, [x, x.holding(x.data[0])], truths(1))
        yield single("SELECT", [truths(2), Fed(x), kind(2, 5, 13)])
        yield single("SELECT_V2", [truths(5, 1), Fed(x), kind(13)])
    for x, y in (f32(4, 9), f32(9, low=0.5)), (i32([[7, -7, 9]]), i32([[2], [-4]])):
        yield single("DIV", [x, y], x, "Div")
        for op in "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE":
            yield single(op, [x, y])
        yield single("ADD_N", [Fed(x), x, Fed(x)])
    yield single("SQUARED_DIFFERENCE", [s8(4, 9), s8(9, scale=0.03)], s8(1, scale=0.3))
    yield single("POW", [f32(4, 9, low=0.1), real(1.5)])
    yield single("LOGICAL_NOT", [truths(9)])
    for op in "LOGICAL_AND", "LOGICAL_OR":
        yield single(op, [truths(4, 9), truths(9)])


def conversions():
    for source, target in itertools.product(KINDS, (u8, s8)):
        yield single("QUANTIZE", [source(70)], rescaled(target(1), 0.031))
    for x in u8(70), s8(70), Tensor(F16, f32(70).data.astype(np.float16)):
        yield single("DEQUANTIZE", [x], f32(1), version=3)
    bytes = Tensor("TENSOR_UINT8", np.arange(0, 250, 9, np.uint8))
    kinds = [f32(9, low=0, high=200), i32([1, 0, 300, -5]), i64([2**40 + 3, -1]), truths(9), bytes]
    for x, like in itertools.permutations(kinds, 2):
        yield single("CAST", [x], like)


def reductions():
    for kind, keep in itertools.product(KINDS, (False, True)):
        x = kind(2, 5, 6, 7)
        for axes in i32([1, 2]), i32(-1), i32([0, 1, 2, 3]):
            yield single("MEAN", [x, axes], rescaled(x, 0.03), "Reducer", keepDims=keep)
        yield single("SUM", [x, i32([1])], rescaled(x), "Reducer", keepDims=keep)
        for op in "REDUCE_MAX", "REDUCE_MIN":
            yield single(op, [x, i32([0, -1])], x, "Reducer", keepDims=keep)
        for op, table in ("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"):
            like, type = (i64(0), 4) if keep else (i32(0), 2)
            yield single(op, [x, i64(-1) if keep else i32([1])], like, table, outputType=type)
        yield single("TOPK_V2", [Fed(x), Fed(i32(3)) if keep else i32(3)], [x, i32(0)])
    yield single("REDUCE_PROD", [f32(3, 4), i32([1])], None, "Reducer")
    for op in "REDUCE_ANY", "REDUCE_ALL":
        yield single(op, [truths(9, 2), i32([1])], None, "Reducer")
    for exclusive, reverse in itertools.product((False, True), repeat=2):
        options = {"exclusive": exclusive, "reverse": reverse}
        yield single("CUMSUM", [f32(3, 4), i32(1)], None, "Cumsum", **options)


def movement():
    for kind in KINDS:
        x, pads = kind(2, 1, 6, 4), [[0, 1], [0, 0], [2, 1], [1, 3]]
        yield single("RESHAPE", [x, i32([-1, 8])])
        yield single("RESHAPE", [Fed(x), Fed(i32([3, -1]))])
        yield single("RESHAPE", [x], x, "Reshape", newShape=[4, 12])
        yield single("SQUEEZE", [x], x, "Squeeze")
        yield single("SQUEEZE", [x], x, "Squeeze", squeezeDims=[-3])
        yield single("EXPAND_DIMS", [x, i32(-2)])
        yield single("TRANSPOSE", [x, i32([2, 0, 3, 1])])
        yield single("TILE", [x, i64([1, 2, 1, 3])])
        yield single("PAD", [x, i32(pads)])
        yield single("PADV2", [x, i64(pads), x.holding(np.array(7))])
        for mode in 0, 1:
            yield single("MIRROR_PAD", [x, i32(pads)], x, "MirrorPad", mode=mode)
        yield single("SLICE", [x, i32([1, 0, 2, 1]), i32([1, -1, 3, 2])], kind(1, 1, 3, 2))
        yield single("CONCATENATION", [x, kind(2, 1, 3, 4)], x, "Concatenation", axis=-2)
        yield single("PACK", [x, x], x, "Pack", axis=-1, valuesCount=2)
        yield single("UNPACK", [x], [x] * 4, "Unpack", axis=-1, num=4)
        yield single("SPLIT", [i32(-2), Fed(x)], [x] * 3, "Split", numSplits=3)
        yield single("SPLIT_V", [x, i32([1, -1, 2]), i32(2)], [x] * 3, "SplitV", numSplits=3)
        yield single("REVERSE_V2", [x, i32([-2])])
        yield single("BROADCAST_TO", [x, i32([3, 2, 5, 6, 4])], version=3)
        yield single("GATHER", [Fed(x), Fed(i32([[5, 0], [1, 1]]))], x, "Gather", axis=2)
        yield single("GATHER", [x, i64(3)], x, "Gather", axis=-2)
        yield single("GATHER", [x, i32([[3], [0]])], x, "Gather", axis=3, batchDims=-1)
        yield single("GATHER_ND", [x, i32([[1, 0, 5], [0, 0, 2]])])
        yield single("SHAPE", [x], i64(0), "Shape", outType=4)
        yield single("RANK", [x], i32(0))
    yield single("CONCATENATION", [u8(2, 9), rescaled(u8(3, 9))], u8(1), "Concatenation")
    yield single("ZEROS_LIKE", [f32(2, 3)])
    yield single("EMBEDDING_LOOKUP", [i32([2, 0, 2]), f32(3, 5)], f32(1))
    yield single("EMBEDDING_LOOKUP", [i32([2, 0, 2]), s8(3, 5, zero_point=0)], f32(1))
    hits = Tensor("TENSOR_UINT8", np.zeros(1, np.uint8))
    yield single("HASHTABLE_LOOKUP", [i32([7, 4]), i32([1, 7, 9]), f32(3, 2)], [f32(1), hits])
    for type, weights in (1, []), (2, [f32(4)]):
        inputs = [f32(3, 2), Fed(i32([5, 8, 1, 9])), *weights]
        yield single("LSH_PROJECTION", inputs, i32(0), "LSHProjection", type=type)


def slices():
    x = f32(4, 5, 6)
    for bounds, options in [
        (([1, -1, 0], [3, 0, 6], [1, -2, 2]), {}),
        (([1, 2, 3], [2, 3, 4], [1, 1, 1]), {"beginMask": 2, "endMask": 4, "shrinkAxisMask": 1}),
        (([1, 2, 3], [2, 3, 4], [1, 1, 1]), {"shrinkAxisMask": 7}),
        (([0, 1], [0, 4], [1, 2]), {"ellipsisMask": 1}),
        (([0, 0, 1], [2, 0, 4], [1, 1, 1]), {"newAxisMask": 2}),
        (([1, 1, 2], [2, 3, 2], [1, 1, 1]), {"offset": True}),
    ]:
        yield single("STRIDED_SLICE", [x, *map(i32, bounds)], x, "StridedSlice", **options)


def scalars():
    yield single("PACK", [i32(4), i32(9)], i32([0, 0]), "Pack", valuesCount=2)
    yield single("EXPAND_DIMS", [real(2.5), i32(0)])
    yield single("RESHAPE", [f32(1, 1), i32([])])
    yield single("MUL", [real(2.5), real(3)], None, "Mul")
    yield single("RANGE", [i32(2), i32(11), i32(4)])
    yield single("FILL", [i32([2, 3]), Fed(real(1.5))])
    yield single("FILL", [Fed(i64([2, 3])), i32(7)], i32(0))
    yield single("PADV2", [Fed(f32(2, 2)), i32([[1, 0], [0, 1]]), Fed(real(-3))])
    yield single("EXPAND_DIMS", [Fed(f32(2, 3)), Fed(i32(1))])
    for indices, axis in (i32(2), -1), (i32([[0, 3], [9, 1]]), 1):
        yield single("ONE_HOT", [indices, i32(4), real(5), real(-1)], f32(1), "OneHot", axis=axis)


FAMILIES = layers, images, elementwise, conversions, reductions, movement, slices, scalars
NETS = [net for family in FAMILIES for net in family()]


def name_of(net):
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    code = net.model.operatorCodes[0].builtinCode
    members = vars(BuiltinOperator).items()
    return next(name for name, value in members if value == code and name.isupper())


@pytest.mark.parametrize("net", NETS, ids=name_of)
def test_equals_litert(net):
    assert_as_litert(net)


@pytest.mark.parametrize(("padding", "taps"), [(1, 2), (1, 3), (1, 4), (2, 3)])
def test_mediapipe_transposed_convolution(padding, taps):
    height, width = (10, 14) if padding == 1 else (8 + taps, 12 + taps)
    net, inputs = Net(), [Fed(f32(1, 5, 7, 4)), f32(3, taps, taps, 4), f32(3)]
    options = struct.pack("<3i", padding, 2, 2)
    y = net.custom("Convolution2DTransposeBias", inputs, f32(1, height, width, 3), options)
    assert_as_litert(net.giving(y), "xnnpack")  # the only back end that has it


def test_every_translation_has_a_test():
    in_other_files = {"DENSIFY", "IF", "WHILE", "SVDF", "CONV_3D", "CONV_3D_TRANSPOSE"}
    in_other_files |= {"STABLEHLO_CASE", "STABLEHLO_COMPOSITE", *test_movement.OPERATORS}
    in_other_files |= {"VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE"}
    in_other_files |= test_one_layer.OPERATORS
    recurrent = {name for name in BUILTINS if name.endswith(("RNN", "LSTM"))}
    assert set(BUILTINS) == set(map(name_of, NETS)) | in_other_files | recurrent
    assert set(CUSTOMS) == {
        "Convolution2DTransposeBias",
        "TFLite_Detection_PostProcess",
        "MaxPoolingWithArgmax2D",
        "MaxUnpooling2D",
    }


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_field_may_hold_the_operator_code(unset):
    net = single("MUL", [real([2, 3]), real([10, 10])], options="Mul")
    setattr(net.model.operatorCodes[0], unset, 0)
    assert ours(net.build(), net.feed)[0].tolist() == [20, 30]
