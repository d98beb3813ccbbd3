"""The operators that place elements by index, and every type that moves, beside LiteRT's."""

from itertools import permutations

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import core_ops
from tests.cases import CASES
from tests.cases.movement import ints
from tests.cases.movement.indexing import some_box
from tests.oracle.tensors import BOOL8, DTYPES, F16, F32, I32, I64, QS8, SYMM16
from tests.support.drawing import Draw
from tests.support.litert import BACK_ENDS, run_litert
from tests.tflite.models import Fed, Net, assert_same, f32, i32, ours, single, subgraph

I16, U8, U32 = "TENSOR_INT16", "TENSOR_UINT8", "TENSOR_UINT32"
OPERATORS = {  # that have no test elsewhere
    *("BITCAST", "BROADCAST_ARGS", "DILATE", "DYNAMIC_UPDATE_SLICE", "MATRIX_DIAG"),
    *("MATRIX_SET_DIAG", "REVERSE_SEQUENCE", "SCATTER_ND", "SPARSE_TO_DENSE", "UNIQUE", "WHERE"),
    *("STABLEHLO_GATHER", "STABLEHLO_PAD", "STABLEHLO_SCATTER"),
}
MAKERS = {}


def maker(*types):
    """Registers `function(draw, type) -> Net`."""

    def register(function):
        MAKERS[function.__name__] = function, types
        return function

    return register


def plain(draw, type, shape=None):
    return draw.tensor(type, shape, special=False)


def fed_or_constant(draw, *tensors):
    return [Fed(x) if not index or draw.chance() else x for index, x in enumerate(tensors)]


def from_case(draw, op, type, index=None):
    case = CASES[op](draw, {"T": type, "I": index or draw.choice([I32, I64])}, op)
    return case.inputs, case.expected


@maker(F32, QS8, SYMM16, I16, I64, BOOL8, F16)
def gather(draw, type):
    x = plain(draw, type)
    axis = draw.axis(x.data.ndim)
    indices = draw.rng.integers(0, x.shape[axis], (3, 2)[: draw.int(0, 2)])
    inputs = fed_or_constant(draw, x, ints(indices, draw.choice([I16, I32, I64])))
    return single("GATHER", inputs, None, "Gather", axis=axis)


@maker(F32, SYMM16, BOOL8)
def gather_nd(draw, type):
    x = plain(draw, type)
    limits = x.shape[: draw.int(1, x.data.ndim)]
    indices = draw.rng.integers(0, limits, (*[3] * draw.int(0, 2), len(limits)))
    inputs = fed_or_constant(draw, x, ints(indices, draw.choice([I16, I32, I64])))
    return single("GATHER_ND", inputs)


@maker(F32, SYMM16, U32, I64)
def strided_slice_with_offset(draw, type):
    x = plain(draw, type)
    start, size, _ = some_box(draw, x.shape)
    mask = sum(draw.chance(0.3) << axis for axis in range(x.data.ndim))
    begin = [at - length * draw.int(0, 1) for at, length in zip(start, x.shape, strict=True)]
    lists = i32(begin), i32(size), i32([draw.int(1, 3) for _ in size])
    inputs = [*fed_or_constant(draw, x, lists[0]), *lists[1:]]  # LiteRT crashes if these are fed
    return single("STRIDED_SLICE", inputs, None, "StridedSlice", beginMask=mask, offset=True)


@maker(SYMM16, I16, U32)
def concatenation(draw, type):
    first = plain(draw, type)
    inputs = fed_or_constant(draw, first, plain(draw, type, first.shape))
    joined = first.holding(np.concatenate([first.data] * 2))
    return single("CONCATENATION", inputs, joined, "Concatenation")


@maker(F32, SYMM16, I32, I64)
def pad_with_value(draw, type):
    x = plain(draw, type)
    value, paddings = (
        x.holding(plain(draw, type, ()).data),
        draw.rng.integers(0, 3, (x.data.ndim, 2)),
    )
    return single("PADV2", fed_or_constant(draw, x, ints(paddings, draw.choice([I32, I64])), value))


@maker(F32, F16, SYMM16, I64, BOOL8)
def fill(draw, type):
    value, shape = plain(draw, type, ()), ints(draw.shape(), draw.choice([I32, I64]))
    return single("FILL", fed_or_constant(draw, shape, value), value)


@maker(F32, QS8, I64, BOOL8)
def dynamic_update_slice(draw, type):
    return single(
        "DYNAMIC_UPDATE_SLICE",
        fed_or_constant(draw, *from_case(draw, "DYNAMIC_UPDATE_SLICE", type)[0]),
    )


@maker(F32, QS8, U8, I32, I64, BOOL8)
def scatter_nd(draw, type):
    shape = draw.shape()
    limits = shape[: draw.int(1, len(shape))]
    indices = i32(draw.rng.integers(0, limits, (draw.int(1, 9), len(limits))))
    updates = plain(draw, type, (len(indices.data), *shape[len(limits) :]))
    return single("SCATTER_ND", fed_or_constant(draw, indices, updates, i32(shape)), updates)


@maker(F32, QS8, I64)
def sparse_to_dense(draw, type):
    shape, index = draw.shape(), draw.choice([I32, I64])
    indices = draw.rng.integers(0, shape, (4, len(shape)))
    if len(shape) == 1:
        indices = draw.choice([indices, indices[:, 0], indices[0, 0]])
    values = plain(draw, type, indices.shape[: draw.int(0, 1)])
    default = values.holding(plain(draw, type, ()).data)
    inputs = fed_or_constant(draw, ints(indices, index), ints(shape, index), values, default)
    return single("SPARSE_TO_DENSE", inputs, values, "SparseToDense", validateIndices=draw.chance())


@maker(F32, BOOL8, I32, QS8, U32)
def where(draw, type):
    inputs, (found,) = from_case(draw, "WHERE", type)
    x = inputs[0] if found.data.size else inputs[0].holding([1])  # LiteRT hands out no empty result
    return single("WHERE", [x], found)


@maker(F32, QS8, I16, I64)
def unique(draw, type):
    inputs, outputs = from_case(draw, "UNIQUE", type)
    return single(
        "UNIQUE", inputs, outputs, "Unique", idxOutType=2 if outputs[1].type == I32 else 4
    )


@maker(F32, I16, U8, I64)
def reverse_sequence(draw, type):
    (x, lengths, axis, batch), _ = from_case(draw, "REVERSE_SEQUENCE", type)
    inputs = fed_or_constant(draw, x, lengths)
    return single("REVERSE_SEQUENCE", inputs, None, "ReverseSequence", seqDim=axis, batchDim=batch)


@maker(F32, QS8, I16)
def matrix_diagonals(draw, type):
    op = draw.choice(["MATRIX_DIAG", "MATRIX_SET_DIAG"])
    return single(op, fed_or_constant(draw, *from_case(draw, op, type)[0]))


@maker(I32, I64)
def broadcast_args(draw, type):
    return single(
        "BROADCAST_ARGS", fed_or_constant(draw, *from_case(draw, "BROADCAST_ARGS", type, type)[0])
    )


@maker(I32)
def bitcast(draw, type):
    inputs, (result,) = from_case(draw, "BITCAST", type)
    return single("BITCAST", inputs, result)


@maker(F32, QS8, I64)
def dilate(draw, type):
    (x, dilations, value, *_), _ = from_case(draw, "DILATE", type)
    return single("DILATE", fed_or_constant(draw, x, dilations, value))


@maker(F32, QS8)
def stablehlo_pad(draw, type):
    x = plain(draw, type)
    low, high = ([draw.int(-((size - 1) // 2), 3) for size in x.shape] for _ in range(2))
    fields = {"edgePaddingLow": low, "edgePaddingHigh": high}
    fields["interiorPadding"] = [draw.int(0, 2) for _ in x.shape]
    inputs = fed_or_constant(draw, x, x.holding(plain(draw, type, (1,)).data))
    return single("STABLEHLO_PAD", inputs, None, "StablehloPad", **fields)


def some_axes(draw, rank, count):
    return sorted(draw.rng.permutation(rank)[:count].tolist())


def windows(draw, type):
    """An operand, starts that may lie outside it, a window, and the axes that StableHLO names."""
    rank = draw.int(1, 3)
    x = plain(draw, type, tuple(draw.int(2, 5) for _ in range(rank)))
    dropped = some_axes(draw, rank, draw.int(0, rank))
    window = [1 if axis in dropped else draw.int(1, size) for axis, size in enumerate(x.shape)]
    mapped = draw.choice(list(permutations(range(rank), draw.int(1, rank))))
    batches = [draw.int(1, 3) for _ in range(draw.int(1, 2))]
    vector_axis = draw.int(0, len(batches))
    starts = draw.rng.integers(-1, 6, np.insert(batches, vector_axis, len(mapped)))
    shape, kept = list(batches), [size for axis, size in enumerate(window) if axis not in dropped]
    placed = some_axes(draw, len(batches) + len(kept), len(kept))
    for place, size in zip(placed, kept, strict=True):
        shape.insert(place, size)
    axes = placed, dropped, list(mapped), vector_axis
    return x, ints(starts, draw.choice([I32, I64])), window, plain(draw, type, tuple(shape)), axes


@maker(F32, I32)
def stablehlo_gather(draw, type):
    x, starts, window, result, axes = windows(draw, type)
    names = "offsetDims", "collapsedSliceDims", "startIndexMap", "indexVectorDim"
    fields = dict(zip(names, axes, strict=True), sliceSizes=window)
    return single(
        "STABLEHLO_GATHER", fed_or_constant(draw, x, starts), result, "StablehloGather", **fields
    )


@maker(F32, I32)
def stablehlo_scatter(draw, type):
    x, starts, _, updates, axes = windows(draw, type)
    net, one = Net(), x.holding(0)
    op = draw.choice([None, "ADD", "MULTIPLY", "MINIMUM", "MAXIMUM"])
    computation = subgraph(
        net, lambda a, b: net.add(f"STABLEHLO_{op}", [a, b], one) if op else b, one, one
    )
    names = "updateWindowDims", "insertedWindowDims", "scatterDimsToOperandDims", "indexVectorDim"
    fields = dict(zip(names, axes, strict=True), updateComputationSubgraphIndex=computation)
    inputs = fed_or_constant(draw, x, starts, updates)
    return net.giving(net.add("STABLEHLO_SCATTER", inputs, x, "StablehloScatter", **fields))


@pytest.mark.parametrize(
    ("name", "type"), [(name, type) for name, (_, types) in MAKERS.items() for type in types]
)
def test_equals_litert(name, type):
    for seed, back_end in enumerate([*BACK_ENDS] * 3):
        net = MAKERS[name][0](Draw([seed, DTYPES[type].num]), type)
        model = net.build()
        want = run_litert(model, net.feed, back_end)
        for mine, theirs in zip(ours(model, net.feed, back_end), want, strict=True):
            np.testing.assert_array_equal(mine, np.atleast_1d(theirs), strict=True)


def samples():
    return [make(Draw(1), types[0]) for make, types in MAKERS.values()]


def test_every_operator_here_is_listed():
    nets = [make(Draw(seed), types[0]) for make, types in MAKERS.values() for seed in range(4)]
    codes = {net.model.operatorCodes[-1].builtinCode for net in nets}
    assert {getattr(schema.BuiltinOperator, name) for name in OPERATORS} <= codes


def test_an_output_that_is_listed_twice_is_given_twice():
    net = Net()
    x = net.place(Fed(f32(2, 3)))
    y = net.add("NEG", [x], f32(2, 3))
    model = net.giving([y, x, y, x]).build()
    assert_same(ours(model, net.feed), run_litert(model, net.feed))


VECTOR = np.float32([1, 2, 3])


@pytest.mark.parametrize(
    ("op", "inputs", "cause"),
    [
        ("SCATTER_ND", [VECTOR, np.int32([[0], [3]]), VECTOR[:2]], r"holds 3 at \[1, 0\]"),
        ("SCATTER_ND", [VECTOR, np.int32([[0]]), VECTOR], "`updates` has shape"),
        ("SCATTER_ND", [np.int16([1]), np.int32([[0]]), np.int16([1]), 1], "cannot combine"),
        ("DYNAMIC_SLICE", [VECTOR, np.int64([2**40]), np.int64([2])], "from 0 to 1"),
        ("DYNAMIC_SLICE", [VECTOR, np.int32([0]), np.int32([4])], "may be 3 at most"),
        ("DYNAMIC_UPDATE_SLICE", [VECTOR[:2], VECTOR, np.int32([0])], "may be 2 at most"),
        ("REVERSE_SEQUENCE", [VECTOR[None], np.int32([4]), 1, 0], "from 0 to 3"),
        ("REVERSE_SEQUENCE", [VECTOR[None], np.int32([-1]), 1, 0], "holds -1"),
        ("UNIQUE", [np.float32([1, np.nan])], "NaN"),
        ("BROADCAST_ARGS", [np.int32([2]), np.int32([3])], "must be equal"),
        ("DILATE", [VECTOR, np.int32([2]), VECTOR[:1], np.int32([[-3, -3]])], "trims 1 more"),
        ("STRIDED_SLICE", [VECTOR, *np.int32([[2], [2], [1]]), 0, 0, 0, 0, 0, True], "index 3"),
    ],
)
def test_a_place_outside_the_tensor_is_refused(op, inputs, cause):
    with pytest.raises(core_ops.Invalid, match=cause):
        core_ops.run(op, inputs, arithmetic="litert-reference")
