"""Small models of the operators and types that the other lists of models lack."""

import numpy as np

from tests.oracle.tensors import C64, SYMM16
from tests.support.drawing import Draw
from tests.tflite import test_one_layer
from tests.tflite.models import Fed, Net, f32, i32, i64, real, s8, single


def more_samples():
    x, pair, words = f32(4, 4), [Fed(i32([1]))] * 2, Draw(0).tensor("TENSOR_UINT64", (2,))
    for op in "BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_SHIFT_LEFT", *test_one_layer.STABLEHLO:
        yield single(op, pair)
    yield single("ATAN2", [Fed(x), Fed(f32(4, 4))])
    yield single("MATRIX_SET_DIAG", [Fed(x), Fed(f32(4))])
    for op in "REAL", "IMAG", "COMPLEX_ABS":
        yield single(op, [Draw(0).output(C64)], x)
    for op in test_one_layer.SEGMENTS:
        yield single(op, [x, i32([0] * 4), i32(1)])
    for op in "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL":
        yield single(op, [i32([999])], x, "Random", seed=1)
    yield single("MULTINOMIAL", [x, i32(99)], i32(0), "Random", seed=1)
    yield single("STABLEHLO_RNG_BIT_GENERATOR", [words], [words, i32([0])])
    yield single("SEGMENT_SUM", [x, i32([0] * 4)])
    yield single("BATCH_MATMUL", [x, x], x, "BatchMatMul")
    yield single("QUANTIZE", [x], s8(1))
    yield single("PRELU", [Draw(0).output(SYMM16), s8(1)])
    window = dict.fromkeys(("strideW", "strideH", "filterWidth", "filterHeight"), 1)
    for op in "AVERAGE_POOL_2D", "MAX_POOL_2D":
        yield single(op, [f32(1, 1, 1, 1)], x, "Pool2D", **window)
    yield single("RFFT2D", [x, i32([4, 4])], Draw(0).output(C64))
    yield single("BUCKETIZE", [x], i32(0), "Bucketize", boundaries=[0])
    yield single("FAKE_QUANT", [x], x, "FakeQuant", max=1, numBits=8)
    yield single(
        "REDUCE_WINDOW", [x, real(0), *[i64([1, 1])] * 3], x, "ReduceWindow", reduceFunction=1
    )
    yield test_one_layer.padded_windows("ADD", windowDimensions=[1] * 3)
    boxes = [x, f32(4), i32(1), real(0), real(0)]
    yield single("NON_MAX_SUPPRESSION_V4", boxes, [i32(0)] * 2)
    yield single("NON_MAX_SUPPRESSION_V5", [*boxes, real(0)], [i32(0), x, i32(0)])
    volume, strides = f32(1, 1, 1, 1, 2), {"strideD": 1, "strideW": 1, "strideH": 1}
    inputs = [Fed(volume), f32(1, 1, 1, 2, 2), f32(2)]
    yield single("CONV_3D", inputs, x, "Conv3D", **strides)
    yield single("CONV_3D_TRANSPOSE", [i32(volume.shape), *inputs[1::-1]], x, "Conv3D", **strides)
    net, times = Net(), Draw(0).tensor(SYMM16, (4, 3))
    inputs = [Fed(s8(2, 4)), s8(4, 4, zero_point=0), times, i32([0] * 4)]
    state = net.state(times.holding(np.zeros((2, 12))))
    yield net.giving(
        net.add("SVDF", [*inputs, state], s8(1), "SVDF", rank=1, fusedActivationFunction=1)
    )
