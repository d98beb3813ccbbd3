"""Small networks in each form that ONNX Runtime's quantizer writes."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import core_ops
from core_ops import formats
from core_ops.runtime.structure import needed
from tests.onnx.building import assert_same, check_model, floats, model, node, session

U8, I8 = QuantType.QUInt8, QuantType.QInt8
FUSED = "it runs on the quantized integers, as in ONNX Runtime"


def chain(*layers):
    """Each is `(operator, inputs, output, attributes...)`, with the inputs as one string."""
    return [
        node(name, inputs.split(), outputs.split(), **(rest[0] if rest else {}))
        for name, inputs, outputs, *rest in layers
    ]


def vision():
    same = {"pads": [1] * 4}
    nodes = chain(
        ("Conv", "x w1 b1", "c1", same),
        ("Relu", "c1", "r1"),
        ("MaxPool", "r1", "p1", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("Conv", "p1 w2", "c2", {"group": 8, **same}),
        ("LeakyRelu", "c2", "l2"),
        ("Conv", "l2 w3 b1", "c3"),
        ("Add", "c3 p1", "sum"),
        ("GlobalAveragePool", "sum", "mean"),
        ("Sigmoid", "mean", "gate"),
        ("Mul", "gate sum", "gated"),
        ("Split", "gated", "left right", {"axis": 1, "num_outputs": 2}),
        ("Conv", "right w4", "c4"),
        ("Concat", "left c4", "both", {"axis": 1}),
        ("AveragePool", "both", "p2", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("Flatten", "p2", "flat"),
        ("Gemm", "flat w5 b5", "logits", {"transB": 1}),
        ("Softmax", "logits", "y"),
    )
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 1, 3, 3), "w3": (8, 8, 1, 1), "w4": (4, 4, 1, 1)}
    shapes |= {"w5": (30, 72), "b1": (8,), "b5": (30,)}
    return nodes, {name: floats(*shape) / 4 for name, shape in shapes.items()}, (4, 3, 12, 12)


def attention():
    nodes = chain(
        ("MatMul", "x w1", "m1"),
        ("Add", "m1 b1", "q"),
        ("MatMul", "x w2", "k"),
        ("Transpose", "k", "kt", {"perm": [0, 2, 1]}),
        ("MatMul", "q kt", "scores"),
        ("Softmax", "scores", "weights"),
        ("MatMul", "weights k", "y"),
    )
    constants = {"w1": floats(24, 16) / 8, "w2": floats(24, 16, seed=1) / 8, "b1": floats(16)}
    return nodes, constants, (2, 11, 24)


def recurrent():
    nodes = chain(
        ("LSTM", "x w r b", "y", {"hidden_size": 12, "direction": "bidirectional"}),
    )
    constants = {"w": floats(2, 48, 10) / 3, "r": floats(2, 48, 12) / 3, "b": floats(2, 96)}
    return nodes, constants, (6, 3, 10)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, shape):
        self._feeds = iter({"x": floats(*shape, seed=seed)} for seed in range(3))

    def get_next(self):
        return next(self._feeds, None)


def quantized(network, folder, form, **options):
    """The file's bytes, and inputs for it. `form` is None for dynamic quantization."""
    nodes, constants, shape = network()
    x, source, target = {"x": floats(*shape, seed=9)}, folder / "a.onnx", folder / "b.onnx"
    plain = onnx.load_from_string(model(nodes, x, ["y"], constants))
    onnx.save(onnx.shape_inference.infer_shapes(plain), source)
    # With weights of 7 bits, the peer's sums cannot saturate on any CPU.
    options = {"reduce_range": True, **options}
    if form is None:
        quantization.quantize_dynamic(source, target, **options)
    else:
        quantization.quantize_static(source, target, Samples(shape), form, **options)
    return target.read_bytes(), x


def as_on_vnni(content, folder):
    """The peer's session and its operators. Its option against saturation would fuse others."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    peer = onnxruntime.InferenceSession(content, options)
    return peer, [x.op_type for x in onnx.load(options.optimized_model_filepath).graph.node]


def assert_fused_alike(content, x, folder, tolerance=0):
    peer, theirs = as_on_vnni(content, folder)
    names = {"QGemm": "Gemm", "MatMulIntegerToFloat": "MatMul"}
    theirs = [names.get(x, x.removeprefix("QLinear")) for x in theirs if x in names or "QLi" in x]
    ours = [x.name for x in formats.read(content).source.operators if FUSED in x.rewrites]
    assert Counter(ours) == Counter(theirs)
    assert_same(core_ops.load(content).run(x)["y"], peer.run(None, x)[0], tolerance)
    return ours


@pytest.mark.parametrize("network", [vision, attention])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [U8, I8])
class TestStatic:
    def test_qlinear(self, network, per_channel, activations, tmp_path):
        options = {"per_channel": per_channel, "activation_type": activations}
        content, x = quantized(network, tmp_path, QuantFormat.QOperator, **options)
        check_model(content, x, tolerance=0)

    def test_qdq(self, network, per_channel, activations, tmp_path):
        options = {"per_channel": per_channel, "activation_type": activations}
        content, x = quantized(network, tmp_path, QuantFormat.QDQ, **options)
        # Some int8 groups stay in floats, where a last bit can become a step.
        fused = assert_fused_alike(content, x, tmp_path, 0 if activations is U8 else 0.02)
        assert fused or activations is I8


@pytest.mark.parametrize(
    "extra",
    [
        {"QuantizeBias": False},
        {"AddQDQPairToWeight": True},
        {"QDQKeepRemovableActivations": True},
        {"UseQDQContribOps": True},
        {"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("network", [vision, attention])
def test_qdq_as_other_tools_write_it(network, extra, tmp_path):
    options = {"activation_type": U8, "extra_options": extra}
    content, x = quantized(network, tmp_path, QuantFormat.QDQ, **options)
    assert assert_fused_alike(content, x, tmp_path, tolerance=1e-6)


def test_16_bit_groups_stay_in_floats(tmp_path):
    content, x = quantized(vision, tmp_path, QuantFormat.QDQ, activation_type=QuantType.QUInt16)
    assert not assert_fused_alike(content, x, tmp_path, tolerance=1e-3)


@pytest.mark.parametrize(
    ("between", "is_fused"),
    [
        ([("Transpose", "sum", "last")], True),
        ([("Relu", "sum", "last")], False),
        ([("Clip", "sum low high", "last")], True),
        ([("Identity", "sum", "last")], True),
        ([("Neg", "sum", "last")], False),
        ([("Transpose", "sum", "turned"), ("Add", "sum turned", "last")], False),
    ],
)
def test_what_may_stand_before_the_quantize(between, is_fused, tmp_path):
    nodes = chain(
        ("DequantizeLinear", "x s z", "real"),
        ("Transpose", "real", "other"),
        ("Add", "real other", "sum"),
        *between,
        ("QuantizeLinear", "last t z", "y"),
    )
    constants = {"s": 0.3, "t": 0.4, "low": -60, "high": 70}
    constants = {name: np.float32(x) for name, x in constants.items()} | {"z": np.uint8(101)}
    x = {"x": np.random.default_rng(0).integers(0, 256, (90, 90), np.uint8)}
    assert bool(assert_fused_alike(model(nodes, x, ["y"], constants), x, tmp_path)) == is_fused


def running(content):
    graph = formats.read(content)
    return Counter(x.op for x in needed(graph.nodes, graph.outputs))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [U8, I8])
def test_dynamic(per_channel, weights, tmp_path):
    options = {"per_channel": per_channel, "weight_type": weights}
    content, x = quantized(attention, tmp_path, None, **options)
    check_model(content, x, optimized=True)
    operations = running(content)
    assert operations["INTEGER_MATMUL"] == 2
    assert not operations["MUL"] + operations["ADD"]
    check_model(*quantized(recurrent, tmp_path, None, **options), tolerance=1e-5)


def test_dynamic_convolutions(tmp_path):
    content, x = quantized(vision, tmp_path, None, weight_type=U8)
    check_model(content, x, tolerance=0.01)
    assert running(content)["INTEGER_CONV_2D"] == 4
    assert running(content)["MUL"] == 1


@pytest.mark.parametrize("network", [vision, attention])
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator, None])
def test_a_trace_equals_a_run_and_compare_finds_a_fault(network, form, tmp_path):
    options = {"activation_type": U8} if form else {"weight_type": U8}
    content, x = quantized(network, tmp_path, form, **options)
    ours, exposed = core_ops.load(content), onnx.load_from_string(content)
    assert_same(ours.trace(x)["y"], np.asarray(ours.run(x)["y"]), tolerance=0)
    names = [y for own in exposed.graph.node for y in own.output]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=y) for y in names if y != "y")
    dump = x | dict(zip(names, session(exposed.SerializeToString()).run(names, x), strict=True))
    assert core_ops.compare(content, dump)["faults"] == []
    kind = "Conv" if network is vision else "MatMul"
    position, faulty = next(x for x in enumerate(exposed.graph.node) if kind in x[1].op_type)
    dump[faulty.output[0]] = dump[faulty.output[0]][:, ::-1].copy()
    assert core_ops.compare(content, dump)["faults"][0]["operation"] == position
