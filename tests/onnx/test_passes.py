"""What the import's passes leave to run, and that it gives ONNX Runtime's answers."""

from collections import Counter

import numpy as np
import onnx
import pytest

import core_ops
from core_ops import formats
from tests.onnx import networks
from tests.onnx.building import assert_same, check_model, floats, session
from tests.onnx.networks import Net


def launched(net, *outputs, varying=False):
    """The operations that do any work in a run."""
    loaded = check_model(net.file(*outputs, varying=varying), net.inputs)
    schedule = loaded._plan.schedule([core_ops.tensor(x) for x in net.inputs.values()], fused=False)
    assert not schedule.has_late_nodes
    return Counter(bound.node.op for bound in schedule.launched)


def every_tensor(net):
    """As ONNX Runtime computes them."""
    whole = onnx.load_from_string(net.file(*(y for x in net.nodes for y in x.output)))
    peer = session(whole.SerializeToString())
    return dict(zip((y.name for y in peer.get_outputs()), peer.run(None, net.inputs), strict=True))


@pytest.mark.parametrize("varying", [False, True])
def test_a_convolutional_network_changes_its_layout_once(varying):
    found = launched(networks.classifier(), varying=varying)
    assert found["TRANSPOSE"] == 1
    assert not found.keys() & {"RELU6", "PAD"}


def test_a_channel_shuffle_is_one_transpose():
    assert launched(networks.shuffler())["TRANSPOSE"] == 2


def test_sequences_are_fused_as_images_are():
    found = launched(networks.listener())
    assert found == {"TRANSPOSE": 2, "CONV_2D": 2, "TANH": 1, "AVERAGE_POOL_2D": 1}


@pytest.mark.parametrize("varying", [False, True])
def test_a_transformer_is_fused_and_its_shape_arithmetic_is_gone(varying):
    found = launched(networks.encoder(), varying=varying)
    assert (found["LAYER_NORMALIZATION"], found["GELU"], found["ADD"]) == (1, 1, 1)
    assert not found.keys() & {"SHAPE", "CONCATENATION", "MEAN", "ERF"}


def test_one_model_takes_many_lengths():
    net = networks.encoder()
    feeds = [{"tokens": floats(*shape, 8)} for shape in [(1, 1), (3, 7), (2, 5), (1, 1)]]
    check_model(net.file(varying=True), *feeds)


@pytest.mark.parametrize(("cubic", "is_gelu"), [(0.044715, True), (0.05, False)])
def test_the_approximate_gelu_is_known_by_its_constants(cubic, is_gelu):
    net = Net(x=floats(3, 9))
    inner = net.Mul(net.Add("x", net.Mul(net.Pow("x", 3.0), cubic)), (2 / np.pi) ** 0.5)
    net.Mul(net.Mul("x", 0.5), net.Add(net.Tanh(inner), 1.0))
    assert (launched(net) == {"GELU": 1}) == is_gelu


@pytest.mark.parametrize(("offset", "is_swish"), [(0.5, True), (0.4, False)])
def test_swishes_are_known_by_their_constants(offset, is_swish):
    net = Net(x=4 * floats(3, 9))
    x = net.Mul("x", floats(9))
    soft = net.Mul(net.Sigmoid(x if is_swish else "x"), x)
    hard = net.Mul(x, net.HardSigmoid(x, alpha=1 / 6, beta=offset))
    spelt = net.Div(net.Mul(x, net.Clip(net.Add(x, 6 * offset), 0.0, 6.0)), 6.0)
    found = launched(net, soft, hard, spelt)
    assert (found["SWISH"], found["HARD_SWISH"]) == ((1, 2) if is_swish else (0, 0))


def test_what_is_read_twice_or_varies_within_a_channel_is_not_folded():
    net = Net(x=floats(1, 2, 4, 4))
    y = net.conv("x", 2, 4)
    assert launched(net, y, net.Relu(y))["RELU"] == 1
    assert launched(net, net.Mul(y, floats(4)))["MUL"] == 1  # along the width
    assert launched(net, net.Mul(y, floats(4, 1, 1)))["MUL"] == 0


@pytest.mark.parametrize("seed", range(25))
def test_any_chain_of_transposes_and_reshapes_keeps_its_elements(seed):
    rng = np.random.default_rng(seed)
    net, x, array = Net(x=floats(2, 3, 1, 4)), "x", np.empty((2, 3, 1, 4))
    for _ in range(4):
        order = rng.permutation(array.ndim).tolist()
        x, array = net.Transpose(x, perm=order), array.transpose(order)
        if rng.random() < 0.5:
            x = net.Add(x, floats(*array.shape[rng.integers(array.ndim) :]))
        sizes = np.ones(rng.integers(1, 6), np.int64)
        for prime in 2, 2, 2, 3:
            sizes[rng.integers(len(sizes))] *= prime
        x, array = net.Reshape(x, sizes), array.reshape(sizes)
    check_model(net.file(), net.inputs, tolerance=0)


@pytest.mark.parametrize("network", networks.ALL)
def test_a_trace_has_every_tensor_in_the_files_layout_and_the_runs_bits(network):
    net = network()
    loaded = core_ops.load(net.file(varying=network is networks.encoder))
    trace = loaded.trace(net.inputs)
    for name, expected in every_tensor(net).items():
        assert_same(trace[name], expected)
    for name, y in loaded.run(net.inputs).items():
        assert_same(trace[name], np.asarray(y), tolerance=0)


def test_inspect_lists_the_rewrites():
    operators = formats.inspect(networks.classifier().file())["operators"]
    assert [x["op"] for x in operators[:3]] == ["Conv", "BatchNormalization", "Relu"]
    assert "CONV_2D" in operators[0]["runs_as"]
    assert "folded into the weights" in operators[1]["rewrites"][0]
    assert "fused into" in operators[2]["rewrites"][0]


@pytest.mark.parametrize("network", networks.ALL)
def test_compare_finds_no_fault_in_onnx_runtime(network):
    net = network()
    report = core_ops.compare(net.file(varying=True), net.inputs | every_tensor(net))
    assert report["faults"] == []
    assert len(report["layers"]) >= sum(x.op_type in ("Conv", "MatMul") for x in net.nodes)


@pytest.mark.parametrize(
    ("network", "op"),
    [(networks.classifier, op) for op in ("Conv", "BatchNormalization", "Resize", "Gemm")]
    + [(networks.encoder, op) for op in ("MatMul", "Erf", "Softmax")],
)
def test_compare_finds_a_planted_fault_even_in_an_operator_that_is_fused(network, op):
    net, faulty = network(), network()
    position = [x.op_type for x in net.nodes].index(op)
    name = net.nodes[position].output[0]
    faulty.nodes[position].output[0] = "right"
    faulty.Mul("right", 1.02)
    faulty.nodes[-1].output[0] = name
    faulty.nodes.insert(position + 1, faulty.nodes.pop())
    dump = every_tensor(faulty)
    del dump["right"]
    report = core_ops.compare(net.file(varying=True), net.inputs | dump)
    assert [(x["operation"], x["op"]) for x in report["faults"]] == [(position, op)]


def test_reshapes_that_differ_only_in_what_is_known_of_their_sizes_stay_apart():
    net = Net(x=floats(2, 3, 12), other=floats(2))
    shapes = (net.Concat(net.Shape("other"), [-1, last], axis=0) for last in (3, 4))
    check_model(net.file(*[net.Reshape("x", shape) for shape in shapes], varying=True), net.inputs)
