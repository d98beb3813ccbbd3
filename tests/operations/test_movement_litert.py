"""The operations that move data, beside LiteRT's operators of the same names."""

import numpy as np
import pytest

import core_ops
from tests.cases import CASES
from tests.cases.movement import ints
from tests.oracle.tensors import F32, I32, QS8, QU8, Tensor
from tests.support.comparing import argument, assert_elements_match, metadata
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, one_operator, run_litert


def first_of(tensor):
    return tensor.holding(tensor.data[0])


def strided_slice(x, begin, end, strides, *masks):
    names = "beginMask", "endMask", "shrinkAxisMask", "ellipsisMask", "newAxisMask"
    options = dict(zip(names, masks, strict=False))
    if options.get("ellipsisMask") and len(begin.data) == x.data.ndim + 2:
        return None  # beside a new axis, LiteRT misreads a `...` that stands for no axis
    return [x, begin, end, strides], "StridedSliceOptions", options


def gather(x, axis, indices, batch_dims=0, from_end=False):
    return not from_end and ([x, indices], "GatherOptions", {"axis": axis, "batchDims": batch_dims})


def one_hot(indices, depth, on, off, axis):
    return [indices, ints(depth), first_of(on), first_of(off)], "OneHotOptions", {"axis": axis}


def split_v(x, sizes, axis):
    return [x, sizes, ints(axis)], "SplitVOptions", {"numSplits": len(sizes.data)}


def unpack(x, axis):
    return [x], "UnpackOptions", {"axis": axis, "num": x.shape[axis]}


def batch_and_space(x, block, *rest):
    """LiteRT has no NCHW, and always takes crops."""
    margins = next((r for r in rest if isinstance(r, Tensor)), ints([[0, 0]] * len(block.data)))
    return None if any(r is True for r in rest) else ([x, block, margins], None, {})


def depth_and_space(options):
    return lambda x, side, nchw=False: None if nchw else ([x], options, {"blockSize": side})


def same_inputs(*inputs):
    return inputs, None, {}


# From our inputs to LiteRT's inputs, options table and options.
TRANSLATIONS = {
    "BATCH_TO_SPACE_ND": batch_and_space,
    "BROADCAST_TO": lambda *inputs: (inputs, None, {"version": 3}),
    "DEPTH_TO_SPACE": depth_and_space("DepthToSpaceOptions"),
    "EMBEDDING_LOOKUP": same_inputs,
    "GATHER": gather,
    "GATHER_ND": lambda x, indices, *options: not any(options) and same_inputs(x, indices),
    "HASHTABLE_LOOKUP": same_inputs,
    "MIRROR_PAD": lambda x, paddings, mode: ([x, paddings], "MirrorPadOptions", {"mode": mode}),
    "ONE_HOT": lambda *inputs: one_hot(*inputs[:-1], inputs[-1] % (inputs[0].data.ndim + 1)),
    "PACK": lambda axis, *xs: (xs, "PackOptions", {"axis": axis, "valuesCount": len(xs)}),
    "PAD": same_inputs,
    "RANGE": lambda *inputs: same_inputs(*map(first_of, inputs)),
    "RESHAPE": same_inputs,
    "SLICE": same_inputs,
    "SPACE_TO_BATCH_ND": batch_and_space,
    "SPACE_TO_DEPTH": depth_and_space("SpaceToDepthOptions"),
    "SPLIT": lambda x, axis, count: ([ints(axis), x], "SplitOptions", {"numSplits": count}),
    "SPLIT_V": split_v,
    "STRIDED_SLICE": strided_slice,
    "TILE": same_inputs,
    "TRANSPOSE": lambda x, order: order and same_inputs(x, order),
    "UNPACK": unpack,
}


def assert_agrees(op, inputs, outputs, translated, arithmetic="litert-reference"):
    tensors, options, fields = translated
    fed = range(len(tensors))
    model = one_operator(op, tensors, outputs, options, variable=fed, **fields)
    theirs = run_litert(model, [x.data for x in tensors], arithmetic)
    arguments, declared = list(map(argument, inputs)), list(map(metadata, outputs))
    ours = core_ops.run(op, arguments, declared, arithmetic=arithmetic)
    for got, want in zip(ours, theirs, strict=True):
        assert_elements_match(got, np.atleast_1d(want))


def is_within_litert(op, case):
    """It stops at rank 5, and its int32 arithmetic overflows on huge strides and distant keys."""
    tensors = [x for x in case.inputs + case.expected if isinstance(x, Tensor)]
    numbers = {"STRIDED_SLICE": case.inputs[3:4], "HASHTABLE_LOOKUP": case.inputs[:2]}.get(op, [])
    is_moderate = all(np.abs(x.data.astype(np.int64)).max() < 2**30 for x in numbers)
    return is_moderate and all(x.data.ndim <= 5 and x.data.size for x in tensors)


@pytest.mark.parametrize(
    ("op", "arithmetic"),
    [(op, "litert-reference") for op in TRANSLATIONS]
    + [(op, name) for op in ("PAD", "MIRROR_PAD") for name in ("litert-optimized", "xnnpack")],
)
def test_the_same_elements_move(op, arithmetic):
    compared = 0
    for seed in range(60):
        type = F32 if op in ("RANGE", "ONE_HOT", "HASHTABLE_LOOKUP") or seed % 2 else QS8
        case = CASES[op](Draw(seed), {"T": type, "I": I32}, op)
        translated = TRANSLATIONS[op](*case.inputs)
        if translated and is_within_litert(op, case):
            assert_agrees(op, case.inputs, case.expected, translated, arithmetic)
            compared += 1
    assert compared >= 8


def assert_concatenation_agrees(inputs, output, arithmetic):
    output = output.holding(np.concatenate([x.data for x in inputs], 1))
    translated = inputs, "ConcatenationOptions", {"axis": 1}
    assert_agrees("CONCATENATION", [*inputs, 1], [output], translated, arithmetic)


@pytest.mark.parametrize("arithmetic", BACK_ENDS)
def test_concatenation_requantizes_every_byte_alike(arithmetic):
    draw, every_byte = Draw(1), np.arange(256).reshape(2, 128)
    for _ in range(60):
        inputs = [draw.output(QU8).holding(every_byte) for _ in range(3)]
        output = draw.choice([inputs[0], draw.output(QU8)])
        assert_concatenation_agrees(inputs, output, arithmetic)


@pytest.mark.parametrize("arithmetic", BACK_ENDS)
@pytest.mark.parametrize("scale", [1e-8, 1e-35, 1e-44, 1e30])
def test_concatenation_overflows_alike(arithmetic, scale):
    x = Tensor(QU8, np.arange(256, dtype=np.uint8).reshape(1, -1), 1.0, 100)
    assert_concatenation_agrees([x, x], Tensor(QU8, x.data, scale, 7), arithmetic)


@pytest.mark.parametrize("length", [1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 188, 300])
def test_lsh_projection_hashes_rows_of_every_length_alike(length):
    draw = Draw(length)
    seeds, weights = (draw.tensor(F32, shape, special=False) for shape in [(4, 16), (3,)])
    x = draw.tensor(QU8, (3, length))
    for ours, theirs, count in [(2, 2, 64), (3, 1, 4)]:  # dense, then sparse
        translated = [seeds, x, weights], "LSHProjectionOptions", {"type": theirs}
        assert_agrees("LSH_PROJECTION", [seeds, x, weights, ours], [ints([0] * count)], translated)
