"""Files that are damaged, foreign or unsupported."""

import gzip
import io
import mmap
import re
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import core_ops
from core_ops import Invalid, Malformed, formats
from tests.oracle.tensors import SYMM16, Tensor
from tests.tflite import fuzz
from tests.tflite.models import Fed, Net, assert_as_litert, f32, i32, s8, single, truths
from tests.tflite.test_models import detector, sparse_net


def dense_layer():
    return single("FULLY_CONNECTED", [f32(1, 4), f32(3, 4), f32(3)], f32(1, 3), "FullyConnected")


def zipped():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("model.tflite", dense_layer().build())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "0 bytes"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\x14\0\0\0ORTM\0\0", "ONNX Runtime"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (gzip.compress(dense_layer().build()), "gzip"),
        (zipped(), "zip archive"),
        (bytes(100), "TFL3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(data, cause):
    with pytest.raises(Malformed, match=cause):
        core_ops.load(data)


def test_a_file_cut_anywhere_is_refused():
    whole = dense_layer().build()
    for length in range(len(whole) - 8):  # the rest is a name and its padding
        with pytest.raises(Malformed, match="cut short"):
            core_ops.load(whole[:length])


@pytest.mark.parametrize(
    ("part", "field", "value", "cause"),
    [
        ("weights", "buffer", 9, "tensor 1 names buffer 9, but there are 3"),
        (
            "weights",
            "shape",
            [3, 5],
            "tensor 1 ('t1'): its buffer has 48 bytes, but FLOAT32",
        ),
        ("weights", "shape", [-3, -4], "a constant of shape [-3, -4]"),
        ("weights", "buffer", 0, "tensor 1 ('t1') is read, but it has no data"),
        ("operator", "inputs", [0, 7, 2], "operator 0 names tensor 7, but there are 4"),
        ("operator", "outputs", [-1], "operator 0 names tensor -1"),
        ("operator", "opcodeIndex", 1, "operator 0 names operator code 1"),
        ("graph", "outputs", [4], "subgraph 0 names tensor 4"),
        ("model", "subgraphs", [], "no subgraph"),
        ("model", "version", 2, "schema version 2"),
    ],
)
def test_parts_that_disagree(part, field, value, cause):
    net = dense_layer()
    parts = {"weights": net.graph.tensors[1], "operator": net.graph.operators[0]}
    setattr(parts.get(part) or getattr(net, part), field, value)
    with pytest.raises(Malformed, match=re.escape(cause)):
        core_ops.load(net.build())


def test_a_padded_buffer_is_read_as_litert_reads_it():
    net = dense_layer()
    net.model.buffers[1].data = np.append(net.model.buffers[1].data, np.uint8([7] * 6))
    assert_as_litert(net)
    assert "its buffer is longer" in core_ops.load(net.build()).warnings[0]


def test_a_usual_shape_past_the_limit_is_not_prepared():
    net = single("MEAN", [s8(2, 5, 6, 7), i32(3)], options="Reducer")
    net.graph.tensors[0].shape = [2, 5, 6, -(2**31)]
    assert formats.inspect(net.build())["arena_bytes"] is None


def test_a_detectors_scores_of_rank_0():
    net = detector(False, 3)
    net.graph.tensors[net.graph.inputs[1]].shape = []
    with pytest.raises(Invalid, match="its scores have rank 0"):
        core_ops.load(net.build())


def test_a_sparse_index_out_of_range():
    net = sparse_net(1)
    net.graph.tensors[0].sparsity.dimMetadata[1].arrayIndices.values[0] = 8
    with pytest.raises(Malformed, match="sparse, and an index is out of range"):
        core_ops.load(net.build())


def test_all_that_is_unsupported_is_listed():
    net = Net()
    x = net.place(Fed(f32(2, 4)))
    wide = Tensor(SYMM16, np.zeros((2, 4), np.int16), 0.1)
    outputs = [
        net.add("SKIP_GRAM", [Fed(truths(4))], i32(0)),
        net.add("FULLY_CONNECTED", [x, truths(3, 4), None], f32(1), "FullyConnected"),
        net.custom("MyOp", [x], f32(1), b""),
        net.add("ADD", [x, x], f32(1), "Add", fusedActivationFunction=4),
        net.add("SKIP_GRAM", [Fed(truths(4))], i32(0)),
        net.add("HARD_SWISH", [Fed(wide)], wide),
        net.custom("FlexErf", [x], f32(1), b""),
        net.add("NEG", [x], f32(1)),
    ]
    net.graph.tensors[net.place(Fed(f32(1)))].type = schema.TensorType.STRING
    with pytest.raises(Invalid) as refusal:
        core_ops.load(net.giving(outputs).build())
    lines = refusal.value.detail.split("\n- ")[1:]
    assert [line.split(": ")[0] for line in lines] == [
        "tensor 13 ('t13')",
        "SKIP_GRAM (operators 0, 4)",
        "FULLY_CONNECTED (operator 1)",
        "the custom 'MyOp' (operator 2)",
        "ADD (operator 3)",
        "HARD_SWISH (operator 5)",
        "the custom 'FlexErf' (operator 6)",
    ]
    causes = "STRING", "no such", "BOOL8", "no such", "TANH", "QUANT16_SYMM", "TensorFlow"
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_mutated_files_load_or_are_refused(seed):
    outcomes = fuzz.run(seed, 250)
    assert outcomes["ran"] > 10
    assert outcomes["refused"] > 10


def test_constants_are_views_of_a_mapped_file(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(dense_layer().build())
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    weights = formats.read(mapped).operands["t1"].data
    assert np.shares_memory(weights, np.frombuffer(mapped, np.uint8))
