"""Each field of a file is read, has no effect on results, or is refused by name."""

import re
import struct

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import core_ops
from core_ops import Invalid, Malformed, formats
from core_ops.formats.tflite import flatbuffer
from tests.tflite.models import assert_as_litert, f32, i32, s8, single
from tools import tflite_schema

INT64 = schema.TensorType.INT64


def dense(**fields):
    inputs = [f32(1, 4), f32(3, 4), f32(3)]
    return single("FULLY_CONNECTED", inputs, f32(1, 3), "FullyConnected", **fields)


def assert_refused(net, cause):
    with pytest.raises(Invalid, match=re.escape(cause)):
        core_ops.load(net.build())


def test_the_schema_is_literts():
    assert tflite_schema.PATH.read_text() == tflite_schema.text()


@pytest.mark.parametrize("union", ["BuiltinOptions", "BuiltinOptions2", "QuantizationDetails"])
def test_every_table_reads_back_as_litert_wrote_it(union):
    rng = np.random.default_rng(0)
    for table in flatbuffer.schema()["enumerations"][union][1:]:
        written, expected = getattr(schema, f"{table}T")(), {}
        for attribute, default in vars(written).items():
            name = re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", attribute)
            if isinstance(default, bool):
                expected[name] = not default
            elif default is not None:
                expected[name] = int(rng.integers(2, 100))
            elif hasattr(getattr(schema, table), f"{attribute[0].upper()}{attribute[1:]}Length"):
                expected[name] = [1, 0, 1]
            else:
                expected[name] = name
            setattr(written, attribute, expected[name])
        builder = flatbuffers.Builder()
        builder.Finish(written.Pack(builder))
        read = flatbuffer.Reader(memoryview(builder.Output())).root(table)
        assert {k: np.asarray(v).tolist() for k, v in read.items()} == expected, table


@pytest.mark.parametrize(
    ("net", "cause"),
    [
        (dense(quantSpec=[1]), "its option `quant_spec` is set"),
        (single("ADD", [f32(2), f32(2)], None, "Mul"), "table of MulOptions; it takes AddOptions"),
        (single("ADD", [f32(2), f32(2)], None, "Abs"), "table of AbsOptions; it takes AddOptions"),
        (single("ABS", [f32(2)], None, "Mul"), "table of MulOptions; it takes none"),
        (single("PACK", [f32(2), f32(2)], None, "Pack", valuesCount=3), "`values_count` is 3"),
        (single("UNPACK", [f32(2)], [f32(1)] * 2, "Unpack", num=1), "`num` is 1"),
        (single("SHAPE", [f32(2)], i32(0), "Shape", outType=INT64), "`out_type` is INT64"),
        (
            single("ARG_MAX", [f32(2, 2), i32(0)], i32(0), "ArgMax", outputType=INT64),
            "`output_type` is INT64, but its output is INT32",
        ),
    ],
)
def test_options_that_are_not_honoured(net, cause):
    assert_refused(net, cause)


@pytest.mark.parametrize(
    "net",
    [
        dense(asymmetricQuantizeInputs=True, quantizedBiasType=INT64),
        single("ADD", [s8(9), s8(9)], None, "Add", potScaleInt16=False),
        single("CAST", [f32(9)], i32(0), "Cast", inDataType=INT64, outDataType=INT64),
        single("RESHAPE", [f32(2, 3), i32([3, 2])], None, "Reshape", newShape=[6]),
        single("NEG", [f32(9)], None, "Abs"),
    ],
)
def test_options_without_effect(net):
    assert_as_litert(net)


def test_an_option_that_is_newer_than_the_schema():
    class Newer:
        def Pack(self, builder):
            builder.StartObject(3)
            builder.PrependInt32Slot(2, 7, 0)
            return builder.EndObject()

    net = single("ADD", [f32(2), f32(2)], None, "Add")
    net.graph.operators[0].builtinOptions = Newer()
    assert_refused(net, "its option `field 2` is set")


def test_the_second_union_of_options_and_the_newest_codes():
    net = single("STABLEHLO_CASE", [f32(2)])
    operator = net.graph.operators[0]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StablehloCaseOptions
    operator.builtinOptions2 = schema.StablehloCaseOptionsT(branchSubgraphIndices=[1, 2])
    (described,) = formats.inspect(net.build())["operators"]
    assert described["op"] == "STABLEHLO_CASE"
    assert described["options"] == {"branch_subgraph_indices": [1, 2]}


@pytest.mark.parametrize("details", flatbuffer.schema()["enumerations"]["QuantizationDetails"][1:])
def test_details_of_quantization(details):
    net = single("ADD", [s8(4), s8(4)], None, "Add")
    quantization = net.graph.tensors[1].quantization
    quantization.detailsType = getattr(schema.QuantizationDetails, details)
    quantization.details = getattr(schema, f"{details}T")()
    assert_refused(net, "its blocks" if "Block" in details else f"`quantization.{details}`")


def test_data_in_another_file():
    net = dense()
    net.graph.tensors[1].externalBuffer = 1
    assert_refused(net, "`external_buffer`")


def test_a_small_file_cannot_describe_an_enormous_model():
    builder = flatbuffers.Builder()

    def repeated(table, add, start, end):
        builder.StartVector(4, 2000, 4)
        for _ in range(2000):
            builder.PrependUOffsetTRelative(table)
        vector = builder.EndVector()
        start(builder)
        add(builder, vector)
        return end(builder)

    tensor = schema.TensorT().Pack(builder)
    graph = repeated(tensor, schema.SubGraphAddTensors, schema.SubGraphStart, schema.SubGraphEnd)
    model = repeated(graph, schema.ModelAddSubgraphs, schema.ModelStart, schema.ModelEnd)
    builder.Finish(model, b"TFL3")
    with pytest.raises(Malformed, match="more entries than"):
        formats.read(builder.Output())


def test_an_offset_before_the_start_of_the_file():
    data = bytearray(dense().build())
    (root,) = struct.unpack_from("<I", data)
    struct.pack_into("<i", data, root, root + 8)
    with pytest.raises(Malformed, match="the model's table is not within"):
        formats.read(data)
