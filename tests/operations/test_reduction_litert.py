"""Quantized softmax, reductions, pooling and resizing equal each of LiteRT's back ends."""

import os

import numpy as np
import pytest

import core_ops
from tests.oracle.tensors import F32, I32, I64, QS8, QU8, Tensor
from tests.support.comparing import argument, assert_elements_match, metadata
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, one_operator, run_litert

DRAWS = int(os.environ.get("OPSERVE_TEST_DRAWS", "12"))

every_back_end = pytest.mark.parametrize("arithmetic", BACK_ENDS)
both_types = pytest.mark.parametrize("type", [QU8, QS8])


def draws():
    return map(Draw, range(DRAWS))


def ints(values):
    return Tensor(I32, np.array(values, np.int32))


def assert_same(arithmetic, op, inputs, outputs, litert_op, constants, options, **fields):
    """`outputs` give only types and quantization."""
    declared = [metadata(y) for y in outputs]
    results = core_ops.run(op, list(map(argument, inputs)), declared, arithmetic=arithmetic)
    shaped = [y.holding(result) for y, result in zip(outputs, results, strict=True)]
    model = one_operator(litert_op, [inputs[0], *constants], shaped, options, **fields)
    for got, want in zip(results, run_litert(model, [inputs[0].data], arithmetic), strict=True):
        assert_elements_match(got, np.atleast_1d(want))


def logits(draw, type):
    """With the lengths and scales of real classifiers among them."""
    real = [(1001, 0.06336502), (1001, 0.09889254), (10, 0.17185351), (12, 0.14469251), (2, 0.1)]
    classes, scale = draw.choice(real) if draw.chance() else (draw.length(), draw.scale())
    x = draw.tensor(type, (40, classes), scale=scale)
    return x.holding(x.data // draw.choice([1, 1, 3]))


@every_back_end
@both_types
def test_softmax(arithmetic, type):
    for draw in draws():
        x, beta = logits(draw, type), draw.choice([1.0, 1.0, 0.75, 3.0, 500.0])
        y = draw.output(type, scale=1 / 256, zero_point=x.range[0])
        assert_same(
            arithmetic, "SOFTMAX", [x, beta], [y], "SOFTMAX", [], "SoftmaxOptions", beta=beta
        )


@every_back_end
@both_types
def test_log_softmax(arithmetic, type):
    for draw in draws():
        x = logits(draw, type)
        y = draw.output(type, scale=1 / 16, zero_point=x.range[1])
        assert_same(arithmetic, "LOG_SOFTMAX", [x, 1.0, -1], [y], "LOG_SOFTMAX", [], None)


@every_back_end
@both_types
@pytest.mark.parametrize(("op", "litert_op"), [("MEAN", "MEAN"), ("REDUCE_SUM", "SUM")])
def test_mean_and_sum(arithmetic, type, op, litert_op):
    for draw in draws():
        spatial = (2, draw.int(1, 4), draw.int(1, 4), 203), [1, -2], True
        shape = draw.shape(draw.int(1, 5))
        other = shape, [draw.axis(len(shape)) for _ in range(draw.int(1, 2))], draw.chance()
        for shape, axes, keep in spatial, other:
            x = draw.tensor(type, shape)
            ratio = draw.choice([1, 0.5, 2, 1.2, 3]) * (1 if op == "MEAN" else 4)
            y = x if draw.chance(0.2) else draw.output(type, scale=x.scale * ratio)
            inputs = [x, ints(axes), int(keep) if op == "MEAN" else keep]
            assert_same(
                arithmetic, op, inputs, [y], litert_op, inputs[1:2], "ReducerOptions", keepDims=keep
            )


@every_back_end
def test_the_mean_of_mobilenet(arithmetic):
    x = Draw(0).tensor(QS8, (4, 7, 7, 1280), scale=0.02352941, zero_point=-128)
    y = Draw(0).output(QS8, scale=0.01907783, zero_point=-128)
    inputs = [x, ints([1, 2]), 1]
    assert_same(arithmetic, "MEAN", inputs, [y], "MEAN", inputs[1:2], "ReducerOptions", keepDims=1)


@every_back_end
@both_types
@pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pooling(arithmetic, type, op):
    for draw in draws():
        scale = draw.choice([2.0, 4.0, 0.4, draw.scale()])  # the first three put bounds on ties
        x = draw.tensor(type, (2, draw.int(1, 25), draw.int(1, 20), draw.length()), scale=scale)
        height, width = draw.choice([x.shape[1:3], [draw.int(1, n) for n in x.shape[1:3]]])
        down, along = draw.int(1, 3), draw.int(1, 3)
        padding, activation = draw.int(1, 2), draw.choice([0, 0, 1, 2, 3])
        inputs = [x, padding, along, down, width, height, activation]
        fields = {"strideH": down, "strideW": along, "filterHeight": height, "filterWidth": width}
        fields |= {"padding": padding - 1, "fusedActivationFunction": activation}
        assert_same(arithmetic, op, inputs, [x], op, [], "Pool2DOptions", **fields)


@pytest.mark.parametrize("type", [F32, I32, I64])
def test_cumsum(type):
    for draw in draws():
        x = draw.tensor(type, special=False)
        axis, exclusive, reverse = draw.axis(x.data.ndim), draw.chance(), draw.chance()
        inputs, fields = [x, axis, exclusive, reverse], {"exclusive": exclusive, "reverse": reverse}
        assert_same(
            "litert-reference",
            "CUMSUM",
            inputs,
            [x],
            "CUMSUM",
            [ints(axis)],
            "CumsumOptions",
            **fields,
        )


@every_back_end
@both_types
@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_resizing(arithmetic, type, op):
    options = op.title().replace("_", "") + "Options"
    for draw in draws():
        x = draw.tensor(type, (2, draw.int(1, 9), draw.int(1, 33), draw.choice([1, 3, 8, 21])))
        times = draw.choice([2, 8])
        size = draw.choice([[draw.int(1, 40), draw.int(1, 130)], [times * n for n in x.shape[1:3]]])
        for align, half in (False, False), (True, False), (False, True):
            inputs = [x, size[1], size[0], False, align, half]
            fields = {"alignCorners": align, "halfPixelCenters": half}
            assert_same(arithmetic, op, inputs, [x], op, [ints(size)], options, **fields)


@every_back_end
@both_types
def test_nearest_neighbours_on_which_the_back_ends_disagree(arithmetic, type):
    x = Draw(0).tensor(type, (1, 26, 14, 4), special=False)
    op, options = "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"
    assert_same(arithmetic, op, [x, 46, 22, False], [x], op, [ints([22, 46])], options)


@every_back_end
@both_types
def test_l2_normalization(arithmetic, type):
    for draw in draws():
        x = draw.tensor(type, (50, draw.length()))
        y = draw.output(type, scale=1 / 128, zero_point=x.range[0] + 128)
        assert_same(
            arithmetic, "L2_NORMALIZATION", [x], [y], "L2_NORMALIZATION", [], "L2NormOptions"
        )


@every_back_end
@pytest.mark.parametrize("type", [QU8, QS8, I32, F32])
def test_ranking_and_extremes_with_ties(arithmetic, type):
    for draw in draws():
        x = draw.tensor(type, (5, draw.length()), special=False)
        x = x.holding(draw.rng.choice(x.data.ravel()[:9], x.shape))
        k, axis = draw.int(1, x.shape[1]), draw.axis(2)
        assert_same(arithmetic, "TOPK_V2", [x, k], [x, ints(0)], "TOPK_V2", [ints(k)], None)
        end, axes, longs = draw.choice(["MAX", "MIN"]), ints([axis]), draw.output(I64)
        op, options = f"ARG_{end}", f"Arg{end.title()}Options"
        assert_same(arithmetic, f"ARG{end}", [x, axis], [longs], op, [axes], options, outputType=4)
        op = f"REDUCE_{end}"
        assert_same(arithmetic, op, [x, axes, False], [x], op, [axes], "ReducerOptions")
