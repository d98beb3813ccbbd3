"""What the operations that move data refuse, and the corners that random calls seldom reach."""

import numpy as np
import pytest

import core_ops
from core_ops import ops
from tests.oracle import randomized
from tests.oracle.tensors import F32, I32, QS8, QU8

f32, i32, i64, HUGE = np.float32, np.int32, np.int64, 2**31 - 1
LITERT = "litert-reference"


def call(op, changes, outputs=None, arithmetic="nnapi"):
    """The operation's example, with some inputs changed."""
    inputs = {**ops.catalogue()[op].example.inputs, **changes}
    return {"op": op, "inputs": inputs, "outputs": outputs, "arithmetic": arithmetic}


def run(*arguments, **options):
    return [np.asarray(y).tolist() for y in core_ops.run(**call(*arguments, **options))]


def zeros(*shape):
    return np.zeros(shape, f32)


def quantized(values, scale=0.5, zero_point=0, type=QU8):
    data = np.array(values, np.uint8 if type == QU8 else np.int8)
    return core_ops.tensor(data, type, scale=scale, zero_point=zero_point)


REFUSALS = [
    ("RESHAPE", "shape", i32([4, -1]), "hold the input's 6 elements"),
    ("RESHAPE", "shape", i32([HUGE, HUGE, 6]), "hold the input's 6 elements"),
    ("RESHAPE", "shape", i32([-1, -1]), "only one may be -1"),
    ("RESHAPE", "shape", i32([0, -1]), "6 elements exactly"),
    ("RESHAPE", "shape", i32([-2, -3]), "holds -2"),
    ("SQUEEZE", "axes", i32([1]), "of size 2; its size must be 1"),
    ("SQUEEZE", "axes", i32([3]), "from -3 to 2"),
    ("EXPAND_DIMS", "axis", 3, "from -3 to 2"),
    ("FILL", "shape", i32([2, -1]), "0 or more"),
    ("TRANSPOSE", "permutation", i32([0, 0]), "names an axis twice"),
    ("TRANSPOSE", "permutation", i32([0, 2]), "from -2 to 1"),
    ("TRANSPOSE", "permutation", i32([0]), "must be 2, the input's rank"),
    ("REVERSE", "axis", i32([2]), "from -2 to 1"),
    ("REVERSE", "axis", i32([1, -1]), "names an axis twice"),
    ("TILE", "multiples", i32([1, -1]), "0 or more"),
    ("TILE", "multiples", i32([2]), "must be 2, the input's rank"),
    ("BROADCAST_TO", "shape", i32([3, 3]), r"must end in \[2, 1\]"),
    ("BROADCAST_TO", "shape", i32([2]), r"must end in \[2, 1\]"),
    ("CHANNEL_SHUFFLE", "num_groups", 4, "must divide 6"),
    ("CHANNEL_SHUFFLE", "num_groups", 0, "1 or more"),
    ("CONCATENATION", "inputs", [zeros(2, 2), zeros(3, 2)], r"position 1; it must be \[2, \?\]"),
    ("CONCATENATION", "inputs", [zeros(2, 2), zeros(2)], "position 1"),
    ("CONCATENATION", "axis", 2, "from -2 to 1"),
    ("PACK", "inputs", [zeros(2), zeros(3)], r"position 1; it must be \[2\]"),
    ("PACK", "inputs", [quantized([1]), quantized([1], 0.25)], "quantized as the output is"),
    ("PACK", "axis", 3, "from -3 to 2"),
    ("SPLIT", "num_splits", 3, "must divide 4"),
    ("SPLIT", "num_splits", HUGE, "must divide 4"),
    ("SPLIT", "num_splits", 0, "1 or more"),
    ("SPLIT_V", "sizes", i32([1, 2]), "the sum 3; it must be 4"),
    ("SPLIT_V", "sizes", i32([5, -1]), "adds up to 5"),
    ("SPLIT_V", "sizes", i32([-1, -1]), "only one may be -1"),
    ("SPLIT_V", "sizes", i32([6, -2]), "-1 or more"),
    ("SLICE", "begin", i32([-1, 0]), "0 or more"),
    ("SLICE", "begin", i32([0, 4]), "3 at most"),
    ("SLICE", "size", i32([1, HUGE]), "2 at most"),
    ("SLICE", "size", i32([1, -2]), "-1 or more"),
    ("SLICE", "size", i32([1]), "the input's rank"),
    ("STRIDED_SLICE", "strides", i32([1, 0]), "holds 0"),
    ("STRIDED_SLICE", "end", i32([1]), "as `begin` has"),
    ("STRIDED_SLICE", "ellipsis_mask", 3, "several bits"),
    ("PAD", "paddings", i32([[0, 0], [0, -1]]), "0 or more"),
    ("PAD", "paddings", i32([[0, 0]]), r"must be \[2, 2\]"),
    ("PAD_V2", "paddings", i32([[0], [0]]), r"must be \[2, 2\]"),
    ("MIRROR_PAD", "paddings", i32([[0, 2], [0, 0]]), "1 at most"),
    ("MIRROR_PAD", "mode", 2, "REFLECT"),
    ("DEPTH_TO_SPACE", "block_size", 65536, "its square must divide 4"),
    ("SPACE_TO_DEPTH", "block_size", 3, "must divide the input's height"),
    ("SPACE_TO_DEPTH", "block_size", 0, "1 or more"),
    ("BATCH_TO_SPACE_ND", "block_shape", i32([-2, -2]), "1 or more"),
    ("BATCH_TO_SPACE_ND", "block_shape", i32([3, 1]), "must divide 4"),
    ("BATCH_TO_SPACE_ND", "block_shape", i32([4]), "the spatial rank"),
    ("BATCH_TO_SPACE_ND", "crops", i32([[2, 1], [0, 0]]), "trim 2 at most"),
    ("SPACE_TO_BATCH_ND", "block_shape", i32([2, 3]), "must divide 4"),
    ("SPACE_TO_BATCH_ND", "paddings", i32([[-1, 1], [0, 0]]), "0 or more"),
    ("GATHER", "indices", i32([[0, 1], [3, 0]]), r"holds 3 at \[1, 0\]; it must lie from 0 to 2"),
    ("GATHER", "indices", i32([-1]), "holds -1"),
    ("GATHER", "indices", i64([2**32]), "holds 4294967296"),
    ("GATHER", "batch_dims", 1, "from 0 to 0"),
    ("GATHER_ND", "indices", i32([[2, 2]]), r"holds 2 at \[0, 1\]; it must lie from 0 to 1"),
    ("GATHER_ND", "indices", i32([[0, 0, 0]]), "2 at most"),
    ("EMBEDDING_LOOKUP", "lookups", i32([0, 3]), "from 0 to 2"),
    ("EMBEDDING_LOOKUP", "values", zeros(3), "rank 2 or more"),
    ("HASHTABLE_LOOKUP", "keys", i32([1, 2]), "one for each row"),
    ("ONE_HOT", "depth", -1, "0 or more"),
    ("ONE_HOT", "off", zeros(2), "size 2; it must be 1"),
    ("RANGE", "delta", i32([0]), "must lead from 2 to 9"),
    ("RANGE", "delta", i32([-1]), "must lead from 2 to 9"),
    ("RANGE", "limit", i32([1, 2]), "length 2"),
    ("LSH_PROJECTION", "seeds", zeros(1, 33), "32 at most"),
    ("LSH_PROJECTION", "weights", zeros(2), "one for each row"),
    ("LSH_PROJECTION", "projection", 0, "DENSE"),
    ("RANDOM_MULTINOMIAL", "seeds", i32([1]), "it must be 2"),
    ("RANDOM_MULTINOMIAL", "sample_count", -1, "0 or more"),
]


@pytest.mark.parametrize(("op", "name", "value", "message"), REFUSALS)
def test_a_refusal_names_the_operand_and_the_cause(op, name, value, message):
    with pytest.raises(core_ops.Invalid, match=message) as refusal:
        run(op, {name: value}, arithmetic=LITERT)
    assert refusal.value.operand == name


ONLY_NNAPI_REFUSES = [
    ("RESHAPE", "input", zeros(1, 1, 1, 2, 3)),
    ("RESHAPE", "shape", i64([6])),
    ("TRANSPOSE", "input", i32([[1, 2]])),
    ("TRANSPOSE", "permutation", i32([-1, 0])),
    ("REVERSE", "axis", i32([-1])),
    ("REVERSE", "axis", i32([0, 1])),
    ("REVERSE", "input", zeros(*[1] * 9)),
    ("CONCATENATION", "axis", -1),
    ("PACK", "axis", -1),
    ("STRIDED_SLICE", "shrink_axis_mask", 1),
    ("STRIDED_SLICE", "new_axis_mask", 1),
    ("BATCH_TO_SPACE_ND", "crops", i32([[0, 1], [0, 0]])),
    ("LSH_PROJECTION", "weights", zeros(3)),
]


@pytest.mark.parametrize(("op", "name", "value"), ONLY_NNAPI_REFUSES)
def test_a_limit_of_nnapi_is_lifted_by_another_arithmetic(op, name, value):
    with pytest.raises(core_ops.Invalid, match="a limit of NNAPI") as refusal:
        run(op, {name: value})
    assert refusal.value.operand == name
    assert core_ops.validate(**call(op, {name: value}, arithmetic=LITERT)).feature_level is None


@pytest.mark.parametrize(
    ("op", "changes"),
    [
        ("TILE", {"multiples": i32([HUGE, HUGE])}),
        ("PAD", {"paddings": i32([[HUGE, HUGE]] * 2)}),
        ("FILL", {"shape": i32([0, HUGE, HUGE])}),
        ("RANDOM_MULTINOMIAL", {"sample_count": HUGE}),
        ("ONE_HOT", {"depth": HUGE}),
        ("RANGE", {"start": f32([0]), "limit": f32([3e38]), "delta": f32([1])}),
    ],
)
def test_a_huge_result_is_refused(op, changes):
    with pytest.raises(core_ops.Invalid, match="no operand may exceed"):
        run(op, changes, arithmetic=LITERT)


def test_millions_of_undeclared_outputs_are_refused():
    with pytest.raises(core_ops.TooLarge, match="declare them"):
        core_ops.validate("SPLIT", [{"type": F32, "shape": [10**9]}, 0, 10**9])


def test_a_shrinking_axis_needs_an_element_and_a_positive_stride():
    with pytest.raises(core_ops.Invalid, match="must be above 0"):
        run("STRIDED_SLICE", {"shrink_axis_mask": 2}, arithmetic=LITERT)
    with pytest.raises(core_ops.Invalid, match="must be below 2"):
        run("STRIDED_SLICE", {"shrink_axis_mask": 1, "begin": i32([2, 0])}, arithmetic=LITERT)


@pytest.mark.parametrize("op", ["PAD", "SPACE_TO_BATCH_ND"])
@pytest.mark.parametrize(("zero_point", "level"), [(0, 2), (9, 3)])
def test_padding_with_a_zero_point_needs_level_3(op, zero_point, level):
    values = ops.catalogue()[op].example.inputs["input"].data
    changes = {"input": quantized(values, zero_point=zero_point)}
    assert core_ops.validate(**call(op, changes)).feature_level == level


def test_concatenation_infers_a_shared_quantization_and_no_other():
    result = core_ops.validate("CONCATENATION", [quantized([1]), quantized([2]), 0])
    assert (result.outputs[0].scale, result.feature_level) == (0.5, 1)
    with pytest.raises(core_ops.Invalid, match="declare it in `outputs`"):
        core_ops.validate("CONCATENATION", [quantized([1]), quantized([2], 0.25), 0])


def test_concatenation_saturates_past_int32_under_nnapi():
    inputs = {"inputs": [quantized([-1, 0, 1], 1.0, type=QS8)], "axis": 0}
    outputs = [{"type": QS8, "scale": 2.0**-100, "zero_point": 5}]
    assert run("CONCATENATION", inputs, outputs) == [[-128, 5, 127]]


def test_an_8_bit_padding_takes_the_low_byte():
    changes = {"input": quantized([7]), "paddings": i32([[1, 0]]), "value": 258}
    assert run("PAD_V2", changes) == [[2, 7]]


def test_fill_takes_its_type_from_a_python_number():
    types = [core_ops.run("FILL", [i32([1]), value])[0].type.name for value in (3, 3.0)]
    assert types == [I32, F32]


def test_the_highest_rank_transposes_and_tiles():
    x = np.arange(256, dtype=f32).reshape([2, 1, 1, 1] * 8)
    (y,) = core_ops.run("TRANSPOSE", [x, None], arithmetic=LITERT)
    assert np.array_equal(y, x.T)
    (y,) = core_ops.run("TILE", [x, i32([1] * 31 + [2])])
    assert np.array_equal(y, np.repeat(x, 2, -1))


def test_the_philox_oracle_gives_the_published_answers():
    """The known-answer vectors of Random123, whose authors designed Philox."""
    assert randomized.philox([0] * 4, [0] * 2) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    counter, key = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], [0xA4093822, 0x299F31D0]
    assert randomized.philox(counter, key) == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


def test_only_seeds_of_zero_draw_anew():
    seeded, fresh = ({"sample_count": 200, "seeds": i32([0, seed])} for seed in (1, 0))
    assert run("RANDOM_MULTINOMIAL", seeded) == run("RANDOM_MULTINOMIAL", seeded)
    assert run("RANDOM_MULTINOMIAL", fresh) != run("RANDOM_MULTINOMIAL", fresh)


def test_logits_that_are_not_finite_are_never_drawn():
    logits = f32([[np.inf, -3e38, np.nan], [-np.inf, np.nan, np.inf]])
    assert run("RANDOM_MULTINOMIAL", {"input": logits}) == [[[1] * 8, [3] * 8]]
