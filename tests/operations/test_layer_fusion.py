"""Layers that take over the nodes beside them give the bytes of those nodes run one by one."""

import numpy as np
import pytest

import core_ops
from core_ops.model.limits import Limits, limited
from core_ops.ops.linear import fusion
from tests.support.fusion import fused_nodes

pytestmark = pytest.mark.vector

F32, QU8, QS8 = "TENSOR_FLOAT32", "TENSOR_QUANT8_ASYMM", "TENSOR_QUANT8_ASYMM_SIGNED"
DTYPES = {F32: np.float32, QU8: np.uint8, QS8: np.int8}
SAME, VALID = 1, 2
PROFILES = "litert-reference", "litert-optimized", "xnnpack", "litert-optimized-arm64"


class Net:
    """A graph that grows by a node at a time, each of which reads the last result."""

    def __init__(self, seed, type, shape, *, special=False):
        self.rng, self.type, self.special = np.random.default_rng(seed), type, special
        self.operands, self.operations, self.inputs = {}, [], {}
        self.shape, self.last = shape, self.input(shape)

    def quantization(self, scale):
        if self.type == F32:
            return {}
        return {
            "scale": scale,
            "zero_point": int(self.rng.integers(-9, 9)) + 128 * (self.type == QU8),
        }

    def elements(self, shape):
        if self.type != F32:
            return self.rng.integers(0, 256, shape).astype(DTYPES[self.type])
        values = self.rng.normal(0, 1, shape).astype(np.float32)
        if self.special:
            values.flat[self.rng.integers(0, values.size, 4)] = np.inf, -np.inf, np.nan, -0.0
        return values

    def name(self, operand):
        self.operands[name := f"t{len(self.operands)}"] = operand
        return name

    def input(self, shape, scale=0.05):
        name = self.name({"type": self.type, "shape": list(shape), **self.quantization(scale)})
        self.inputs[name] = self.elements(shape)
        return name

    def constant(self, shape, scale=0.05):
        return self.name(
            core_ops.tensor(self.elements(shape), self.type, **self.quantization(scale))
        )

    def node(self, op, *inputs, shape=None, like=False):
        self.shape = shape or self.shape
        kept = {k: v for k, v in self.operands[self.last].items() if k in ("scale", "zero_point")}
        result = {"type": self.type, "shape": list(self.shape)}
        names = [
            x if isinstance(x, str) else self.name({"type": "INT32", "value": x}) for x in inputs
        ]
        self.last = self.name(result | (kept if like else self.quantization(0.05)))
        self.operations.append({"op": op, "inputs": names, "outputs": [self.last]})
        return self

    def layer(self, op, filter, channels, *settings, shape, is_constant=True):
        scale = float(np.float32(0.02 / (np.prod(filter) / channels) ** 0.5))
        weights = (self.constant if is_constant else self.input)(filter, scale)
        if self.type == F32:
            bias = core_ops.tensor(self.rng.normal(0, 1, channels).astype(np.float32))
        else:
            values = self.rng.integers(-999, 999, channels).astype(np.int32)
            bias = core_ops.tensor(values, scale=scale * 0.05)
        return self.node(op, self.last, weights, self.name(bias), *settings, shape=shape)

    def conv(self, channels=None, taps=1, stride=1, padding=SAME, activation=0, **options):
        """Without `channels`, it is depthwise."""
        images, *sizes, depth = self.shape
        sizes = [(size - (taps if padding == VALID else 1)) // stride + 1 for size in sizes]
        op, filter, settings = "CONV_2D", (channels, taps, taps, depth), [padding, stride, stride]
        if channels is None:
            op, filter, channels = "DEPTHWISE_CONV_2D", (1, taps, taps, depth), depth
            settings.append(1)
        shape = images, *sizes, channels
        return self.layer(op, filter, channels, *settings, activation, shape=shape, **options)

    def pad(self, *margins):
        margins = np.array(margins, np.int32)
        shape = tuple((self.shape + margins.sum(1)).tolist())
        return self.node(
            "PAD", self.last, self.name(core_ops.tensor(margins)), shape=shape, like=True
        )

    def add(self, other, activation=0):
        return self.node("ADD", *self.rng.permutation([self.last, other]).tolist(), activation)

    def then(self, op, *others):
        return self.node(op, self.last, *others, like=True)

    def launched(self, arithmetic="litert-reference", threads=1):
        sides = {"inputs": list(self.inputs), "outputs": [self.last]}
        graph = {"operands": self.operands, "operations": self.operations, **sides}
        model = core_ops.compile(graph, arithmetic=arithmetic, threads=threads)
        with limited(Limits(threads=threads)):
            names = fused_nodes(model, list(self.inputs.values()))
        return " ".join(names).replace("DEPTHWISE_CONV_2D", "D").replace("CONV_2D", "C")


@pytest.fixture
def thin_slices(monkeypatch):
    for name in "_LARGE", "_LARGE_FOR_THREADS", "_SLICE_BYTES", "_FEWEST_PIXELS":
        monkeypatch.setattr(fusion, name, 1)


@pytest.mark.parametrize("arithmetic", ["nnapi", "litert-reference", "xnnpack", "onnxruntime"])
@pytest.mark.parametrize(("taps", "channels"), [(1, 16), (1, 43), (3, 24)])  # the last by Winograd
def test_a_float_layer_adds_a_residual_and_clamps(arithmetic, taps, channels):
    for seed, clamp in enumerate(["RELU", "RELU6", "RELU1"]):
        net = Net(seed, F32, (2, 7, 9, 16), special=True).conv(channels, taps, activation=seed)
        net.add(net.input(net.shape), activation=3 * (seed == 0)).then(clamp)
        assert net.launched(arithmetic) == f"C+ADD+{clamp}"
        net = Net(seed, F32, (1, 7, 9, 16), special=True).conv(channels, taps).then(clamp)
        assert net.launched(arithmetic) == f"C+{clamp}"


@pytest.mark.parametrize("rows", [1, 11])
def test_a_dense_layer_adds_a_residual(rows):
    net = Net(rows, F32, (rows, 20))
    net.layer("FULLY_CONNECTED", (90, 20), 90, 0, shape=(rows, 90)).add(net.input(net.shape))
    assert net.launched() == "FULLY_CONNECTED+ADD"


def test_what_one_clamp_cannot_do_is_left():
    net = Net(0, F32, (1, 3, 3, 8), special=True).conv(16)
    assert net.add(net.input(net.shape), activation=1).then("RELU1").launched() == "C+ADD RELU1"
    net = Net(0, F32, (1, 3, 3, 8)).conv(3)
    assert net.add(net.input(net.shape)).launched() == "C ADD"
    net = Net(0, F32, (1, 3, 3, 8)).conv(16)
    assert net.add(net.input((16,))).launched() == "C ADD"
    net = Net(0, F32, (1, 3, 3, 8)).conv(16)
    assert net.add(net.last).launched() == "C ADD"


@pytest.mark.parametrize("type", DTYPES)
@pytest.mark.parametrize("seed", range(8))
def test_a_layer_absorbs_its_padding(type, seed):
    """Infinite weights give NaN over it, as they do over any other zero."""
    rng = np.random.default_rng(seed)
    taps, stride = [(3, 1), (3, 2), (5, 2), (2, 1)][seed // 2]
    net = Net(seed, type, (2, 9, 8, 16), special=True)
    net.pad((0, 0), rng.integers(0, taps, 2), rng.integers(0, taps, 2), (0, 0))
    net.conv(24 if seed % 2 else None, taps, stride, VALID)
    assert net.launched(PROFILES[seed % 4]) == ("PAD+C" if seed % 2 else "PAD+D")


@pytest.mark.parametrize(
    ("margins", "padding"),
    [
        ([(0, 0), (3, 0), (0, 0), (0, 0)], VALID),
        ([(0, 0), (1, 1), (1, 1), (0, 1)], VALID),
        ([(1, 0), (1, 1), (1, 1), (0, 0)], VALID),
        ([(0, 0), (1, 1), (1, 1), (0, 0)], SAME),
    ],
)
def test_other_padding_stays(margins, padding):
    assert Net(0, F32, (1, 4, 4, 2)).pad(*margins).conv(4, 3, 1, padding).launched() == "PAD C"


@pytest.mark.usefixtures("thin_slices")
@pytest.mark.parametrize("type", DTYPES)
@pytest.mark.parametrize("seed", range(12))
def test_layers_go_slice_by_slice(type, seed):
    rng = np.random.default_rng(seed)
    images, height, width = 1 + seed % 5 // 2, *rng.integers([70, 3], [90, 9]).tolist()
    net = Net(seed, type, (images, height, width, 5), special=seed % 4 == 0)
    taps, stride = int(rng.choice([2, 3, 5])), int(rng.integers(1, 3))
    net.conv(int(rng.integers(6, 40)), *[(1, 1), (3, 2)][seed % 2], activation=3)
    net.then("PRELU", net.constant(net.shape[3:]))
    if is_padded := seed % 3 == 0:
        net.pad((0, 0), (taps // 2, taps - 1), (taps - 1, taps // 2), (0, 0))
    net.conv(None, taps, stride, VALID if is_padded else SAME).conv(4)
    net.node("MUL", net.input(net.shape), net.last, 1)
    launched = net.launched(PROFILES[seed // 3], threads=1 + seed % 3)
    assert launched == f"C+PRELU+{'PAD+' * is_padded}D+C+MUL"


@pytest.mark.usefixtures("thin_slices")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("type", DTYPES)
def test_a_residual_block_is_one_step(type, is_constant, threads):
    net = Net(0, type, (1, 21, 6, 16))
    x = net.last
    net.conv(40, is_constant=is_constant).conv(None, 3).conv(16).add(x)
    assert net.launched(threads=threads) == "C+D+C+ADD"


@pytest.mark.usefixtures("thin_slices")
def test_what_rounds_by_position_or_by_patch_is_not_sliced():
    net = Net(0, QS8, (1, 21, 5, 3))
    x = net.last
    assert net.conv(9).conv(3).add(x).launched("litert-optimized") == "C+C ADD"
    assert Net(0, F32, (1, 21, 6, 16)).conv(24, 3).conv(16).launched() == "C C"
