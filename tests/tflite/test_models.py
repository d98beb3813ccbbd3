"""What whole models need beyond their operators: state, varying shapes, subgraphs, storage."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import core_ops
from core_ops.formats import read
from tests.oracle.tensors import F16, I32, QS8, QU8, SYMM16, Tensor
from tests.support.drawing import rng
from tests.support.litert import BACK_ENDS, interpreter, invoke, run_litert
from tests.tflite.models import (
    Fed,
    Net,
    assert_as_litert,
    assert_same,
    bias_for,
    by_channel,
    f32,
    i32,
    ours,
    real,
    s8,
    single,
    subgraph,
    truths,
    u8,
)

TANH = 4


def small(*shape):
    return f32(*shape, low=-0.5, high=0.5)


def lstm_weights(width, units):
    matrices = [small(units, size) for size in (width, units) for _ in range(4)]
    return [*matrices, None, None, None, *(small(units) for _ in range(4)), None, None]


def lstm_states(net, batches, units):
    return [net.state(f32(batches, units)) for _ in range(2)]


def recurrent_nets():
    options = {"fusedActivationFunction": TANH}
    for time_major in False, True:
        x, batches = Fed(f32(3, 2, 5)), 2 if time_major else 3
        sequence = options | {"timeMajor": time_major}
        net = Net()
        inputs = [x, *lstm_weights(5, 4), *lstm_states(net, batches, 4)]
        table = "UnidirectionalSequenceLSTM"
        y = net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, f32(1), table, cellClip=0.6, **sequence)
        yield net.giving(y)
        net = Net()
        states = lstm_states(net, batches, 4) + lstm_states(net, batches, 4)
        inputs = [x, *lstm_weights(5, 4), *lstm_weights(5, 4), *states, *[None] * 9]
        table, outputs = "BidirectionalSequenceLSTM", [f32(1)] * (2 - time_major)
        merging = sequence | {"mergeOutputs": time_major}
        yield net.giving(net.add("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, table, **merging))
        net = Net()
        cells = [[small(4, 5), small(4, 4), small(4), net.state(f32(batches, 4))] for _ in range(3)]
        op, table = "UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN"
        y = net.add(op, [x, *cells[0]], f32(1), table, **sequence)
        op, table = "BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNN"
        both = net.add(op, [x, *cells[1], *cells[2], None, None, None], outputs, table, **merging)
        yield net.giving([y, *both])
    # Operators that share a variable tensor see what the one before left in it.
    net, x = Net(), f32(2, 8)
    states = lstm_states(net, 2, 8)
    inputs = [Fed(x), *lstm_weights(8, 8), *states, *[None] * 4]
    yield net.giving([net.add("LSTM", inputs, f32(1), "LSTM", **options) for _ in range(2)])
    net = Net()
    inputs = [Fed(x), small(4, 8), small(4, 4), small(4), net.state(f32(2, 4))]
    yield net.giving([net.add("RNN", inputs, f32(1), "RNN", **options) for _ in range(2)])
    net = Net()
    inputs = [Fed(x), small(6, 8), small(6, 3), small(3), net.state(f32(2, 18))]
    yield net.giving([net.add("SVDF", inputs, f32(1), "SVDF", rank=2) for _ in range(4)])


@pytest.mark.parametrize("net", list(recurrent_nets()))
def test_state_starts_from_zero_on_every_run(net):
    model, want = core_ops.load(net.build()), run_litert(net.build(), net.feed)
    for _ in range(2):
        assert_same([np.asarray(y) for y in model.run(net.feed).values()], want)


def int8_lstm(op, is_normalized, is_projected):
    units, net, is_sequence = 16, Net(), op != "LSTM"
    x = s8(*(2, 6, 16) if is_sequence else (2, 16), scale=0.02)
    h = s8(2, units, scale=0.007, zero_point=5)
    matrices = [s8(units, 16, scale=0.003, zero_point=0) for _ in range(8)]
    biases = [Tensor(I32, rng().integers(-9000, 9000, units, np.int32), 6e-5) for _ in range(5)]
    projection = [s8(units, units, scale=0.004, zero_point=0), biases.pop()]
    states = net.state(h), net.state(Tensor(SYMM16, np.zeros((2, units), np.int16), 2.0**-11))
    norm = Tensor(SYMM16, rng().integers(2000, 30000, units, np.int16), 3e-5)
    inputs = [Fed(x), *matrices, None, None, None, *biases]
    inputs += [*(projection if is_projected else [None] * 2), *states]
    inputs += [norm if is_normalized else None] * 4
    table = "UnidirectionalSequenceLSTM" if is_sequence else "LSTM"
    y = net.add(op, inputs, h, table, fusedActivationFunction=TANH, cellClip=10.0, projClip=0.5)
    gate = Tensor(SYMM16, np.zeros(0, np.int16), 0.0004)
    hidden = Tensor(QS8, np.zeros(0, np.int8), 0.007, 5)
    net.graph.operators[0].intermediates = [net.tensor(like) for like in [*[gate] * 4, hidden]]
    return net.giving(y)


@pytest.mark.parametrize("op", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize("is_normalized", [False, True])
@pytest.mark.parametrize("is_projected", [False, True])
def test_int8_lstm(op, is_normalized, is_projected):
    assert_as_litert(int8_lstm(op, is_normalized, is_projected))


def test_basic_lstm():
    x, h = u8(2, 5, scale=2**-7, zero_point=128), u8(2, 3, scale=2**-7, zero_point=128)
    cell = Tensor(SYMM16, rng().integers(-4000, 4000, (2, 3), np.int16), 2.0**-11)
    weights = u8(12, 8, scale=2**-6)
    inputs = [Fed(x), Fed(h), weights, bias_for(x, weights, 12), Fed(cell)]
    outputs = [h, cell, x, replace(cell, scale=2.0**-12)]
    net = single("LSTM", inputs, outputs, "LSTM", kernelType=1, fusedActivationFunction=TANH)
    assert_as_litert(net.giving(net.graph.outputs[:2]))


def detector(is_regular, columns):
    options = {f"{axis}_scale": 10.0 for axis in "yxhw"} | {
        "num_classes": 3,
        "max_detections": 5,
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.5,
    }
    options |= {"use_regular_nms": True} if is_regular else {}
    scores, anchors = u8(1, 50, columns, scale=1 / 256, zero_point=0), u8(50, 4, zero_point=0)
    net, inputs = Net(), [Fed(u8(1, 50, 4)), Fed(scores), anchors]
    code, outputs = "TFLite_Detection_PostProcess", [real(0)] * 4
    return net.giving(net.custom(code, inputs, outputs, flexbuffers.Dumps(options)))


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize("columns", [3, 4])
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_detection_postprocessing(is_regular, columns, back_end):
    net = detector(is_regular, columns)
    got, want = ours(net.build(), net.feed, back_end), run_litert(net.build(), net.feed, back_end)
    for mine, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(mine, theirs, strict=True)


def upsampler():
    """As Keras writes it for a varying batch and size: every size is computed from a shape."""
    net = Net()
    x = net.place(Fed(f32(1, 1, 1, 3), signature=[-1, -1, -1, 3]))
    shape = net.add("SHAPE", [x], i32([0] * 4), "Shape", outType=2)

    def part(begin, end, like, **options):
        bounds = [i32([begin]), i32([end]), i32([1])]
        return net.add("STRIDED_SLICE", [shape, *bounds], like, "StridedSlice", **options)

    size = net.add("MUL", [part(1, 3, i32([0, 0])), i32([2, 3])], i32([0, 0]), "Mul")
    y = net.add("RESIZE_BILINEAR", [x, size], f32(1, 2, 3, 3), "ResizeBilinear")
    inputs = [y, f32(2, 3), f32(2)]
    y = net.add("FULLY_CONNECTED", inputs, f32(1, 2, 3, 2), "FullyConnected", keepNumDims=True)
    sizes = [part(0, 1, i32(0), shrinkAxisMask=1), i32(-1)]
    flat = net.add("PACK", sizes, i32([0, 0]), "Pack", valuesCount=2)
    net.giving(net.add("RESHAPE", [y, flat], f32(1, 12)))
    net.graph.tensors[-1].shapeSignature = [-1, -1]
    return net


def test_shapes_that_vary():
    data = upsampler().build()
    model, litert = core_ops.load(data), interpreter(data)
    assert [str(x) for x in (*model.inputs.values(), *model.outputs.values())] == [
        "TENSOR_FLOAT32 [?, ?, ?, 3]",
        "TENSOR_FLOAT32 [?, ?]",
    ]
    for shape in (2, 3, 4, 3), (1, 5, 2, 3), (2, 3, 4, 3):
        x = f32(*shape).data
        litert.resize_tensor_input(0, shape)
        litert.allocate_tensors()
        assert_same([np.asarray(y) for y in model.run([x]).values()], invoke(litert, [x]))
    with pytest.raises(core_ops.Invalid, match=r"has shape \[1, 2, 2, 4\]; the graph takes"):
        model.run([f32(1, 2, 2, 4).data])


def looping(count):
    net, x, i = Net(), f32(2, 3), i32(count)
    more = subgraph(net, lambda i, x: net.add("GREATER", [i, i32(0)], truths()), i, x)
    step = subgraph(
        net, lambda n, y: [net.add("SUB", [n, i32(1)], i, "Sub"), net.add("SIN", [y], x)], i, x
    )
    branches = [subgraph(net, lambda y, op=op: net.add(op, [y], x), x) for op in ("NEG", "EXP")]
    indices = {"condSubgraphIndex": more, "bodySubgraphIndex": step}
    _, y = net.add("WHILE", [Fed(i), Fed(x)], [i, x], "While", **indices)
    indices = {"thenSubgraphIndex": branches[0], "elseSubgraphIndex": branches[1]}
    condition = Fed(truths(1).holding([count > 0]))
    return net.giving(net.add("IF", [condition, y], x, "If", **indices))


@pytest.mark.parametrize("count", [0, 3])
def test_control_flow(count):
    assert_as_litert(looping(count))


def sparse_level(stored):
    """`stored` says, for each place of the levels above, which of its entries are there."""
    level, level.format = schema.DimensionMetadataT(), schema.DimensionType.SPARSE_CSR
    level.arraySegmentsType = schema.SparseIndexVector.Int32Vector
    level.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
    level.arraySegments, level.arrayIndices = schema.Int32VectorT(), schema.Uint8VectorT()
    level.arraySegments.values = [0, *np.cumsum(stored.sum(axis=1)).tolist()]
    level.arrayIndices.values = np.nonzero(stored)[1].tolist()
    return level


def dense_level(size):
    level, level.denseSize = schema.DimensionMetadataT(), size
    return level


def sparse_net(block):
    stored, net = rng().random((6, 8 // block)) < 0.4, Net()
    index = net.constant(f32(stored.sum() * block))
    tensor, tensor.sparsity = net.graph.tensors[index], schema.SparsityParametersT()
    tensor.shape, levels = [6, 8], [dense_level(6), sparse_level(stored), dense_level(block)]
    tensor.sparsity.traversalOrder = [0, 1, 2][: 2 + (block > 1)]
    tensor.sparsity.blockMap = [1][: block > 1]
    tensor.sparsity.dimMetadata = levels[: 2 + (block > 1)]
    weights = net.add("DENSIFY", [index], f32(6, 8))
    return net.giving(net.add("ADD", [Fed(f32(6, 8)), weights], f32(6, 8), "Add"))


@pytest.mark.parametrize("block", [1, 4])
def test_sparse_constants(block):
    assert_as_litert(sparse_net(block))


def test_int4_weights():
    x, weights = s8(1, 4, 4, 3), by_channel(5, 1, 1, 3)
    inputs = [x, weights, bias_for(x, weights, 5)]
    net = single("CONV_2D", inputs, s8(1, scale=0.004), "Conv2D", strideW=1, strideH=1, version=7)
    net.graph.tensors[1].type = schema.TensorType.INT4
    net.model.buffers[1].data = net.model.buffers[1].data[:8]
    assert_as_litert(net)


def test_widened_weights_are_not_kept_beside_their_packed_form():
    net, halves = Net(), Tensor(F16, f32(64, 64).data.astype(np.float16))
    weights = net.add("DEQUANTIZE", [halves], f32(64, 64), version=3)
    inputs = [Fed(f32(1, 64), signature=[-1, 64]), weights, f32(64)]
    net.giving(net.add("FULLY_CONNECTED", inputs, f32(1, 64), "FullyConnected"))
    model = core_ops.load(net.build())
    widened = weakref.ref(model._plan.operands["t1"].data)
    gc.collect()
    assert widened() is None
    x = f32(9, 64).data
    (y,) = model.run([x], arithmetic="xnnpack").values()
    want = x @ halves.data.astype(np.float64).T + inputs[2].data
    np.testing.assert_allclose(y, want, atol=1e-3)


def test_names_are_the_files_and_stay_apart():
    net = Net()
    x = net.place(Fed(f32(3)))
    middle = net.add("NEG", [x], f32(3))
    net.giving([net.add("ABS", [middle], f32(3)), x, net.add("EXP", [middle], f32(3))])
    for tensor, name in zip(net.graph.tensors, ["in/x:0", "y", "y", ""], strict=True):
        tensor.name = name
    model = core_ops.load(net.build())
    assert (list(model.inputs), list(model.outputs)) == (["in/x:0"], ["y", "in/x:0", "#3"])
    assert_as_litert(net)


def test_harmless_oddities_load_with_a_warning(caplog):
    x, weights = s8(1, 4, 4, 3), by_channel(1, 2, 2, 3, axis=3)
    inputs = [x, weights, replace(bias_for(x, weights, 3), channel_dim=3)]
    net = single("DEPTHWISE_CONV_2D", inputs, s8(1), "DepthwiseConv2D", strideW=1, strideH=1)
    model = core_ops.load(net.build())
    assert model.warnings == ["tensor 2: `quantized_dimension` is 3 at rank 1, and is read as 0"]
    assert model.warnings[0] in caplog.text
    net.graph.tensors[2].quantization.quantizedDimension = 0  # LiteRT would refuse it
    assert_same(
        list(map(np.asarray, model.run(net.feed).values())), run_litert(net.build(), net.feed)
    )


def test_an_inexact_bias_scale_is_rewritten_for_nnapi():
    x, weights = u8(2, 6), u8(3, 6, scale=0.002)
    bias = replace(bias_for(x, weights, 3), scale=1.0001e-4)
    net = single("FULLY_CONNECTED", [x, weights, bias], u8(1), "FullyConnected")
    assert "becomes 0.0001" in read(net.build()).source.operators[0].rewrites[0]
    assert core_ops.load(net.build(), arithmetic="nnapi").feature_level == 1
    assert_as_litert(net)


def test_nnapi_arithmetic_applies_only_where_nnapi_has_the_operation():
    x = Tensor(QU8, np.array([[1, 2, 2]], np.uint8), 1.0)

    def mean(scale, arithmetic):
        net = single("MEAN", [x, i32([1])], replace(x, scale=scale), "Reducer")
        return ours(net.build(), net.feed, arithmetic)[0].item()

    assert (mean(1.0, None), mean(1.0, "nnapi")) == (2, 1)
    assert mean(0.25, "nnapi") == mean(0.25, None) == 7


def test_threads_share_a_model(tmp_path):
    x, weights = f32(1, 12, 12, 8), f32(8, 3, 3, 8)
    net = single("CONV_2D", [x, weights, f32(8)], x, "Conv2D", strideW=1, strideH=1)
    (tmp_path / "m.tflite").write_bytes(net.build())
    model, inputs = core_ops.load(tmp_path / "m.tflite"), [f32(*x.shape).data for _ in range(40)]
    with ThreadPoolExecutor(4) as threads:
        answers = list(
            threads.map(lambda x: list(map(np.asarray, model.run([x]).values())), inputs)
        )
    for x, got in zip(inputs, answers, strict=True):
        assert_same(got, run_litert(net.build(), [x]))


def test_nothing_that_a_model_hands_out_can_change_it():
    net = Net()
    constant = net.add("NEG", [real([1, 2])], f32(2))
    y = net.add("ADD", [Fed(real([10, 10])), constant], f32(2), "Add")
    model = core_ops.load(net.giving([y, constant]).build())
    for operand in *model.inputs.values(), *model.outputs.values():
        operand.shape = (9,)
    for operand in *model.run(net.feed).values(), *model.trace(net.feed, [0, constant]).values():
        operand.data[...] = 0
    assert [np.asarray(y).tolist() for y in model.run(net.feed).values()] == [[9, 8], [-1, -2]]
