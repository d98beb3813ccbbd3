"""However an operand comes in, the same rules hold, and nobody's memory is misread or kept."""

import copy
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import core_ops
from core_ops import Invalid, Operand, ops, wire
from core_ops.model import UNKNOWN, OperandType
from core_ops.model.quantization import per_block, per_channel
from core_ops.model.types import F32, INT32, PER_CHANNEL, QS8, QU8, WEIGHT_TYPES
from core_ops.runtime.program import Program
from core_ops.schema.rows import RowChooser
from service.protocol.open_inference import inference
from service.protocol.open_inference.interface import Interface

WIDE = "litert-reference"
X = np.float32([[-1, 2, -3], [4, -5, 6]])
BYTES = np.uint8([1, 2])
BLOCKS = {
    "type": "TENSOR_QUANT4_ASYMM_SIGNED_PER_BLOCK",
    "shape": [1, 3],
    "block_scales": [0.5, 2.0],
    "block_zero_points": [0, -2],
    "block_size": 2,
    "block_dim": 1,
    "data": "IQg=",  # 0x21, 0x08
}
CHANNELS = {
    "type": "TENSOR_QUANT8_ASYMM_PER_CHANNEL",
    "shape": [2],
    "channel_scales": [0.5, 2.0],
    "channel_zero_points": [1, 255],
    "channel_dim": 0,
    "data": "AQI=",
}
NIBBLES = {"type": "TENSOR_QUANT4_ASYMM", "shape": [2], "scale": 0.5, "zero_point": 8}


def parse(raw):
    return wire.parse_operand(raw, "x")


def graph(op, x, y=None):
    """Of one operation. `x` is its input, or with data a constant."""
    return {
        "operands": {"x": x, "y": y or {"type": "TENSOR_FLOAT32"}},
        "operations": [{"op": op, "inputs": ["x"], "outputs": ["y"]}],
        "inputs": [] if (x.data is not None if isinstance(x, Operand) else "data" in x) else ["x"],
        "outputs": ["y"],
    }


def adding(constant):
    source = graph("ADD", Operand(F32, X.shape))
    source["operands"] |= {"w": constant, "none": {"type": "INT32", "value": 0}}
    source["operations"][0]["inputs"] += ["w", "none"]
    return source


def misaligned(array):
    moved = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned
    return moved


@pytest.mark.parametrize(
    "laid",
    [np.asfortranarray(X), X.astype("f8"), X.astype(">f4"), misaligned(X), X.repeat(2, 1)[:, ::2]],
    ids=["transposed", "float64", "swapped", "misaligned", "strided"],
)
def test_a_warm_call_reads_any_layout_as_a_cold_one_does(laid):
    operand, model = core_ops.tensor(X), core_ops.compile(graph("ABS", Operand(F32, X.shape)))
    given = [operand.holding(laid), *([laid] if laid.itemsize == 4 else [])]
    for _ in range(10):
        core_ops.run("ABS", [operand])
        for x in given:
            flags = wire.as_operand(x, "x").data.flags
            assert flags.c_contiguous
            assert flags.aligned
            np.testing.assert_array_equal(core_ops.run("ABS", [x])[0], np.abs(X))
            np.testing.assert_array_equal(model.run([x])["y"], np.abs(X))


def test_misaligned_bytes_are_copied():
    raw = {"type": "TENSOR_FLOAT32", "shape": [2, 3], "data": misaligned(X).data.cast("B")}
    assert parse(raw).data.flags.aligned
    np.testing.assert_array_equal(parse(raw), X)


@pytest.mark.parametrize(
    ("operand", "rule"),
    [
        (Operand(QU8, (2,), BYTES, -1, 999), "O2"),
        (Operand(QU8, (2,), BYTES, 1, 999), "O3"),
        (Operand(QU8, (2,), BYTES), "O2"),
        (Operand(QU8, (2,), BYTES, 1, 0, (1.0, 1.0)), "O4"),
        (Operand(QU8, (2,), BYTES, 1, channel_dim=1), "O4"),
        (Operand(QU8, (-2,), BYTES, 1), "O5"),
        (Operand(QU8, (3,), BYTES, 1), "O6"),
        (Operand(QU8, UNKNOWN, BYTES, 1), "O6"),
        (Operand(QU8, (UNKNOWN,), BYTES, 1), "O6"),
        (Operand(QS8, (2,), np.int64([1, 128]), 1), "O6"),
        (Operand(INT32, (), BYTES), "O6"),
        (Operand("TENSOR_INT3", (2,), BYTES), "O1"),
        (Operand(PER_CHANNEL, (2,), BYTES, 1.0, 0, (1.0, 1.0)), "O2"),
        (Operand(PER_CHANNEL, (2,), BYTES, quantization=per_channel([1, 1], 0, [0, 1])), "O3"),
        (Operand(PER_CHANNEL, (2,), BYTES, quantization=per_block([1, 1], 1, 0)), "O4"),
        (replace(parse(BLOCKS), shape=(1, 5)), "O4"),
        (replace(parse(BLOCKS), data=np.uint8([1, 2, 3])), "O6"),
        (replace(parse(BLOCKS), data=np.int8([1, 2])), "O6"),
    ],
)
def test_an_operand_made_by_hand_is_checked_wherever_it_is_passed(operand, rule):
    model = core_ops.compile(graph("DEQUANTIZE", Operand(QU8, scale=1.0)))
    for entrance in 2 * [
        lambda: core_ops.run("DEQUANTIZE", [operand], arithmetic=WIDE),
        lambda: core_ops.validate("DEQUANTIZE", {"input": operand}, arithmetic=WIDE),
        lambda: core_ops.compile(graph("DEQUANTIZE", operand), arithmetic=WIDE),
        lambda: model.run([operand]),
    ]:
        with pytest.raises(Invalid) as refusal:
            entrance()
        assert refusal.value.rule == rule


def test_an_operand_is_checked_again_after_it_is_changed():
    x = core_ops.tensor(BYTES, QU8, scale=0.5)
    core_ops.run("DEQUANTIZE", [x])
    x.scale, x.zero_point = 2, 1
    assert np.asarray(core_ops.run("DEQUANTIZE", [x])[0]).tolist() == [0, 2]
    x.zero_point = 999
    with pytest.raises(Invalid, match="0 to 255"):
        core_ops.run("DEQUANTIZE", [x])


def test_changing_a_parsed_operand_changes_no_later_one():
    raw = {"type": "INT32", "value": 41}
    for _ in range(3):
        operand = parse(raw)
        assert (operand.data, operand.scale) == (41, 0)
        operand.data[...], operand.scale = 0, 1.0


def test_a_model_keeps_none_of_the_callers_memory():
    array, raw = X.copy(), bytearray(X.tobytes())
    constants = core_ops.tensor(array), {"type": "TENSOR_FLOAT32", "shape": [2, 3], "data": raw}
    models = [core_ops.compile(adding(constant)) for constant in constants]
    array[...], raw[:], constants[0].shape = 0, bytes(len(raw)), (6,)
    for model in models:
        np.testing.assert_array_equal(model.run([X])["y"], 2 * X)


def test_nothing_that_a_model_hands_out_changes_it():
    source = adding(core_ops.tensor(X))
    source["operands"]["z"] = {"type": "TENSOR_FLOAT32"}
    source["operations"].append({"op": "ABS", "inputs": ["w"], "outputs": ["z"]})
    model = core_ops.compile(source | {"outputs": ["y", "z"]})
    for handed in model.inputs, model.outputs, model.run([X]), model.trace([X], ["w", "z"]):
        for operand in handed.values():
            if operand.data is not None:
                operand.data[...] = 0
            operand.shape, operand.scale = (7,), 9.0
    shown = map(str, (model.inputs | model.outputs).values())
    assert set(shown) == {"TENSOR_FLOAT32 [2, 3]"}
    results = model.run([X])
    np.testing.assert_array_equal([results["y"], results["z"]], [2 * X, np.abs(X)])


def test_the_released_attributes_are_views_of_the_quantization():
    x = Operand(PER_CHANNEL, (1, 2), None, 0.0, 0, (0.5, 2.0), 1)
    assert x.quantization == (0.0, 0, (0.5, 2.0), 1)
    assert hash(x.quantization) == hash((0.0, 0, (0.5, 2.0), 1))
    assert replace(x, channel_scales=(1.0, 4.0)).quantization.scales.tolist() == [1, 4]
    x.type, x.scale, x.channel_scales, x.channel_dim = QU8, 0.25, (), 0
    assert x.signature == Operand(QU8, (1, 2), scale=0.25).signature
    assert replace(x, zero_point=3).quantization == (0.25, 3, (), 0)


@pytest.mark.parametrize(
    "raw", [BLOCKS, CHANNELS, NIBBLES | {"data": "IQ=="}], ids=lambda x: x["type"]
)
def test_weights_survive_the_wire_and_copying(raw):
    x = parse(raw)
    assert json.loads(b"".join(wire.encode_chunks(x))) == raw
    listed = parse(wire.operand_to_json(x, as_values=True))
    for again in listed, pickle.loads(pickle.dumps(x)), copy.deepcopy(x), replace(x, type=x.type):
        assert {again.signature} == {x.signature}
        assert again.data.tobytes() == x.data.tobytes()


def test_four_bit_elements_stay_packed():
    x = parse(BLOCKS)
    assert (x.nbytes, x.array_shape, x.data.tolist()) == (2, (2,), [0x21, 0x08])
    assert np.asarray(x).tolist() == [[1, 2, -8]]
    model = core_ops.compile(graph("DEQUANTIZE", x.shaped(x.shape)), arithmetic=WIDE)
    for given in x, np.int8([[1, 2, -8]]):
        assert np.asarray(model.run([given])["y"]).tolist() == [[0.5, 1, -12]]
    with pytest.raises(Invalid, match="from -8 to 7"):
        model.run([np.int8([[1, 2, 8]])])


@pytest.mark.parametrize(
    ("raw", "changes"),
    [
        (BLOCKS, {"block_scales": [0.5, 3]}),
        (BLOCKS, {"block_zero_points": None}),
        (BLOCKS | {"shape": [2, 2], "block_dim": 0}, {"block_dim": 1}),
        (CHANNELS, {"channel_zero_points": [1, 254]}),
    ],
)
def test_every_part_of_a_quantization_counts(raw, changes):
    x, other = parse(raw), parse(raw | changes)
    assert x.quantization != other.quantization
    model = core_ops.compile(graph("DEQUANTIZE", x.shaped(x.shape)), arithmetic=WIDE)
    model.run([x])
    with pytest.raises(Invalid, match="quantization must be the graph's"):
        model.run([other])


@pytest.mark.parametrize(
    ("raw", "rule", "words"),
    [
        (NIBBLES | {"zero_point": 16}, "O3", "0 to 15"),
        (NIBBLES | {"values": [1, 16]}, "O6", "element 1 .* 0 to 15"),
        (NIBBLES | {"data": "AQI="}, "O6", "needs 1.*two to a byte"),
        (NIBBLES | {"block_size": 2}, "O4", "only for"),
        (BLOCKS | {"zero_point": 1}, "O3", "no zero_point"),
        (BLOCKS | {"block_size": None}, "O4", "needs `block_scales`"),
        (BLOCKS | {"block_size": 0}, "O4", "from 1"),
        (BLOCKS | {"block_dim": 2}, "O4", "below the rank 2"),
        (BLOCKS | {"block_size": 1}, "O4", r"2 `block_scales`.*\[1, 3\]"),
        (BLOCKS | {"block_scales": np.ones((2, 1))}, "O4", r"\[2, 1\] `block_scales`"),
        (BLOCKS | {"block_scales": [1, "NaN"]}, "O4", "finite"),
        (BLOCKS | {"block_zero_points": [0]}, "O4", "1 `block_zero_points`"),
        (BLOCKS | {"block_zero_points": [0, 8]}, "O3", "-8 to 7"),
        (BLOCKS | {"block_zero_points": [0, 10**30]}, "O3", "-8 to 7"),
        (BLOCKS | {"block_zero_points": np.array([0, 0.5])}, "O3", "whole numbers"),
        (BLOCKS | {"shape": [None, 3], "data": None}, "O4", "known"),
        (CHANNELS | {"type": "TENSOR_QUANT8_SYMM_PER_CHANNEL"}, "O3", "none, or 0"),
    ],
)
def test_weights_that_break_a_rule(raw, rule, words):
    with pytest.raises(Invalid, match=words) as refusal:
        parse(raw)
    assert refusal.value.rule == rule


def test_the_types_for_weights_go_only_to_weighted_operations_and_dequantizing():
    takers = {
        name
        for name, operation in ops.catalogue().items()
        for parameter in (*operation.input_parameters.values(), *operation.output_parameters)
        if set(RowChooser(operation.types).accepted(parameter)) & set(WEIGHT_TYPES)
    }
    unweighted = {name for name in takers if not ops.find(name).weighted}
    assert unweighted == {"DEQUANTIZE", "DEQUANTIZE_ROWS"}


def test_an_operand_that_the_release_pickled():
    class Released:
        def __reduce__(self):
            fields = {"type": QU8, "shape": (2,), "data": BYTES, "scale": 0.5, "zero_point": 1}
            state = fields | {"channel_scales": (), "channel_dim": 0}
            return Operand.__new__, (Operand,), (None, state)

    assert copy.copy(Released()).signature == Operand(QU8, (2,), None, 0.5, 1).signature


def test_types_keep_their_released_values_and_pickle_as_themselves():
    assert QU8.value == ("asymmetric", np.uint8, 1)
    assert PER_CHANNEL.value == ("per channel", np.int8, 3)
    assert all(pickle.loads(pickle.dumps(type)) is type for type in OperandType)


def test_rank_0_has_a_spelling_with_and_without_data():
    floats = {"type": "TENSOR_FLOAT32", "shape": []}
    assert parse(floats).shape is UNKNOWN
    assert str(parse({"type": "TENSOR_FLOAT32", "rank": 2})) == "TENSOR_FLOAT32 [?, ?]"
    assert wire.operand_to_json(parse(floats | {"rank": 0})) == floats | {"rank": 0}
    for x in floats | {"values": [-2]}, np.array(-2, "f4"), core_ops.tensor(-2, F32):
        (y,) = core_ops.run("ABS", [x], arithmetic=WIDE)
        assert wire.operand_to_json(y, as_values=True) == floats | {"values": [2]}
        with pytest.raises(Invalid, match="rank"):
            core_ops.run("ABS", [x])


def over_v2(program, shape, data, datatype="FP32"):
    given = {"name": "x", "datatype": datatype, "shape": shape, "data": data}
    request = {"inputs": [given], "parameters": {"arithmetic": WIDE}}
    call = inference.Call(Interface(program), inference.parse_request(request))
    (output,) = call.outputs(call.run())
    return output.description["shape"], output.data.tolist()


@pytest.mark.parametrize("declared", [(1,), UNKNOWN], ids=["one", "unknown"])
def test_a_lone_number_is_one_element(declared):
    source = graph("ABS", Operand(F32, declared))
    for x in -2, np.array(-2, "f4"):
        assert np.asarray(core_ops.compile(source).run([x])["y"]).tolist() == [2]
    assert over_v2(Program(wire.parse_graph(source)), [], [-2]) == ([1], [2])


def test_a_lone_number_for_an_input_of_rank_0():
    source = graph("ABS", {"type": "TENSOR_FLOAT32", "rank": 0})
    assert core_ops.compile(source, arithmetic=WIDE).run([-2])["y"].shape == ()
    assert over_v2(Program(wire.parse_graph(source)), [], [-2]) == ([], 2)


def test_v2_gives_the_models_verdict_in_its_own_words():
    program = Program(wire.parse_graph(graph("ABS", Operand(F32))))
    for shape, data, words in [
        ([-1], [], "its shape has a negative dimension"),
        ([2], bytes(4), r"it has 4 bytes, but FP32 \[2\] needs 8"),
        ([2], [1], "`data` has 1 elements"),
        ([2**31], [], "no operand may exceed"),
    ]:
        with pytest.raises(Invalid, match=words):
            over_v2(program, shape, data)
    packed = Program(wire.parse_graph(graph("DEQUANTIZE", NIBBLES)))
    assert over_v2(packed, [2], bytes([0, 15]), "UINT8") == ([2], [-4, 3.5])
