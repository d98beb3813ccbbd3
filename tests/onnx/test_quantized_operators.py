"""One quantized operator at a time, bit for bit against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

import core_ops
from tests.onnx.building import check, check_model, floats, model, node

MICROSOFT = {"domain": "com.microsoft"}
U8, I8 = np.uint8, np.int8
bytes_of_either_sign = pytest.mark.parametrize("dtype", [U8, I8])
EVERY_PAIR = np.indices((256, 256)).astype(U8)


def exact(name, *arrays, **options):
    check(name, *arrays, tolerance=0, **options)


class Random:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)

    def integers(self, dtype, *shape, limit=None):
        info = np.iinfo(dtype)
        low, high = (-limit, limit) if limit else (info.min, info.max)
        return np.asarray(self.rng.integers(low, high, shape, endpoint=True), dtype)

    def scales(self, *shape, near=0.05):
        """Some are round, which makes ties."""
        scales = near * 2 ** self.rng.uniform(-1, 1, shape)
        is_round = self.rng.random() < 0.3
        return np.asarray(np.round(scales / near, 1) * near if is_round else scales, np.float32)

    def quantization(self, dtype, near=0.05):
        return self.scales(near=near), self.integers(dtype)

    def tensor(self, dtype, *shape):
        return self.integers(dtype, *shape), *self.quantization(dtype)

    def weights(self, dtype, shape, channels, limit=64):
        """With `channels`, each has a scale, and all have the middle zero point.

        Beyond ±64, the peer's sums can saturate unless its optimizer sees the weights.
        """
        data = self.integers(dtype, *shape, limit=limit if dtype is I8 else None)
        if not channels:
            return data, *self.quantization(dtype)
        middle = np.full(channels, 128 if dtype is U8 else 0, dtype)
        return data, self.scales(channels), middle


# The scales' shape for a tensor of shape (3, 10, 37), and the attributes.
GRANULARITIES = [
    ((), {}),
    ((1,), {}),
    ((10,), {}),
    ((37,), {"axis": -1}),
    ((3, 3, 37), {"block_size": 4}),
    ((3, 10, 3), {"block_size": 16, "axis": 2}),
]


@pytest.mark.parametrize("dtype", [U8, I8, np.uint16, np.int16])
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES)
def test_quantize_and_dequantize(dtype, shape, attributes):
    random = Random()
    scale, zero_point = random.scales(*shape), random.integers(dtype, *shape)
    x = floats(3, 10, 37) * 3
    x[0] = np.round(x[0] * 20) / 40
    exact("QuantizeLinear", x, scale, zero_point, **attributes)
    stored = random.integers(dtype, 3, 10, 37)
    exact("DequantizeLinear", stored, scale, zero_point, **attributes)
    exact("DequantizeLinear", stored, scale, zero_point, variables=0, **attributes)


def test_quantize_without_a_zero_point_and_beyond_the_range():
    x = np.float32([0.25, 0.75, -1, 1e30, -1e30, np.inf, -np.inf, np.nan] * 4)
    exact("QuantizeLinear", x, np.float32(0.5))
    exact("QuantizeLinear", x, np.float32(0.5), I8(3))
    exact("QuantizeLinear", x, np.float32(0.5), U8(3), **MICROSOFT)
    exact("DequantizeLinear", np.int32([2**30 + 1, -7]), np.float32([0.3, 0.7]), axis=0)
    exact("DequantizeLinear", np.uint16([60000, 7]), np.float32(0.3), np.uint16(9), **MICROSOFT)


@pytest.mark.parametrize(("dtype", "low"), [(ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)])
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES)
def test_4_bit_weights(dtype, low, shape, attributes):
    random = Random()
    w, zero_point = (
        np.asarray(random.rng.integers(low, low + 16, own)).astype(dtype)
        for own in ((3, 10, 37), shape)
    )
    nodes = [node("DequantizeLinear", ["w", "s", "z"], ["y"], **attributes)]
    constants = {"w": w, "s": random.scales(*shape), "z": zero_point}
    check_model(model(nodes, {}, ["y"], constants), {}, tolerance=0)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_n_bits(bits, has_zero_points):
    random, x = Random(), {"x": floats(2, 3, 80)}
    constants = {"w": random.integers(U8, 9, 3, 4 * bits), "s": floats(27)}
    if has_zero_points:
        constants["z"] = random.integers(U8, 9, 2 if bits == 4 else 3)
    attributes = {"K": 80, "N": 9, "bits": bits, "block_size": 32, **MICROSOFT}
    nodes = [node("MatMulNBits", ["x", *constants], ["y"], **attributes)]
    check_model(model(nodes, x, ["y"], constants, varying=True), x)


WINDOWS = [
    ((2, 6, 9, 8), (10, 6, 3, 3), {"pads": [1, 0, 1, 2], "strides": [2, 1]}),
    ((1, 12, 7, 7), (12, 1, 3, 3), {"group": 12, "auto_pad": "SAME_UPPER"}),
    ((1, 6, 7, 7), (4, 3, 2, 2), {"group": 2, "dilations": [2, 1]}),
    ((1, 3, 4, 4), (5, 3, 1, 1), {"pads": [2, 1, 0, 3]}),
    ((2, 4, 20), (8, 1, 5), {"group": 4, "pads": [2, 2]}),
]
SIGNS = [(U8, U8), (U8, I8), (I8, I8)]


@pytest.mark.parametrize(("shape", "filters", "attributes"), WINDOWS)
@pytest.mark.parametrize(("dtype", "weight_type"), SIGNS)
@pytest.mark.parametrize("per_channel", [False, True])
def test_qlinear_conv(shape, filters, attributes, dtype, weight_type, per_channel):
    random = Random(sum(filters))
    w = random.weights(weight_type, filters, per_channel and filters[0])
    x, y = random.tensor(dtype, *shape), random.quantization(dtype, near=1)
    bias = random.integers(np.int32, filters[0], limit=9999) if shape[0] > 1 else None
    exact("QLinearConv", *x, *w, *y, bias, **attributes)


@pytest.mark.parametrize(("shape", "filters", "attributes"), WINDOWS)
def test_conv_integer(shape, filters, attributes):
    random = Random()
    (x, _, x_zero), (w, _, w_zero) = random.tensor(U8, *shape), random.tensor(U8, *filters)
    exact("ConvInteger", x, w, x_zero, w_zero, **attributes)
    exact("ConvInteger", x, w, **attributes)


PRODUCTS = [((7, 33), (33, 19)), ((2, 3, 33), (33, 19)), ((2, 1, 5, 9), (3, 9, 4)), ((9,), (9, 4))]


@pytest.mark.parametrize(("first", "second"), PRODUCTS)
@pytest.mark.parametrize(("dtype", "weight_type"), SIGNS)
def test_matrix_products(first, second, dtype, weight_type):
    random = Random()
    a, y = random.tensor(dtype, *first), random.quantization(dtype, near=1)
    for channels in {0, len(second) == 2 and second[-1]}:
        b = random.weights(weight_type, second, channels)
        exact("QLinearMatMul", *a, *b, *y)
        zero_points = random.integers(weight_type, *b[2].shape)
        exact("QLinearMatMul", *a, *b[:2], zero_points, *y)
        exact("MatMulInteger", a[0], b[0], a[2], zero_points)
        bias = floats(second[-1])
        exact("MatMulIntegerToFloat", a[0], b[0], a[1], b[1], a[2], b[2], bias, **MICROSOFT)
        exact("DynamicQuantizeMatMul", floats(*first), *b, bias, **MICROSOFT)


def test_weights_of_the_whole_range():
    random = Random()
    x, *others = *random.tensor(U8, 1, 16, 9, 9), *random.weights(I8, (24, 16, 3, 3), 24, 127)
    constants = dict(zip("abcdefg", (*others, *random.quantization(U8, near=2)), strict=True))
    content = model([node("QLinearConv", ["x", *constants], ["y"])], {"x": x}, ["y"], constants)
    check_model(content, {"x": x}, optimized=True)


def test_sums_never_saturate():
    """A CPU without VNNI can clamp each pair of these products at 16 bits."""
    a, b = {"a": np.full((1, 64), 255, U8)}, {"b": np.full((64, 1), 127, I8)}
    content = model([node("MatMulInteger", ["a", "b"], ["y"])], a, ["y"], b)
    assert np.asarray(core_ops.load(content).run(a)["y"]).item() == 64 * 255 * 127


@pytest.mark.parametrize("bias_shape", [None, (6,), (5, 1)])
@pytest.mark.parametrize(("dtype", "transposed", "alpha"), [(U8, 0, 1.0), (I8, 1, 0.7)])
def test_qgemm(bias_shape, dtype, transposed, alpha):
    random, order = Random(), -1 if transposed else 1
    a, b = random.tensor(dtype, *(5, 20)[::order]), random.weights(dtype, (20, 6)[::order], 6)
    bias = bias_shape and random.integers(np.int32, *bias_shape, limit=9999)
    attributes = {"transA": transposed, "transB": transposed, "alpha": alpha, **MICROSOFT}
    exact("QGemm", *a, *b, bias, *random.quantization(dtype, near=1), **attributes)
    exact("QGemm", *a, *b, bias, **attributes)


@pytest.mark.vector
@pytest.mark.parametrize("name", ["QLinearAdd", "QLinearMul"])
@bytes_of_either_sign
def test_arithmetic_on_every_pair(name, dtype):
    random, (a, b) = Random(), EVERY_PAIR.view(dtype)
    for first, second in [(a, b), (a[:, :1], b[0]), (b[0], a[:, :1])] * 4:
        given = (random.quantization(dtype, near) for near in (0.05, 0.05, 0.1))
        exact(name, first, *next(given), second, *next(given), *next(given), **MICROSOFT)


@bytes_of_either_sign
def test_tables(dtype):
    random, x = Random(), np.arange(256).astype(dtype)
    for _ in range(5):
        given, y = random.quantization(dtype), random.quantization(dtype)
        exact("QLinearSigmoid", x, *given, *random.quantization(dtype, 0.005), **MICROSOFT)
        exact("QLinearLeakyRelu", x, *given, *y, alpha=0.1, **MICROSOFT)
        exact("QLinearConcat", *y, x, *given, x[:9], *y, axis=0, variables=0, **MICROSOFT)
        exact("QLinearWhere", x % 3 > 0, x, *given, x[::-1].copy(), *y, *y, **MICROSOFT)


@bytes_of_either_sign
def test_pools(dtype):
    random = Random()
    for shape in (2, 200, 7, 7), (1, 300, 2, 3), (1, 50, 12):
        x, y = random.tensor(dtype, *shape), random.quantization(dtype)
        exact("QLinearGlobalAveragePool", *x, *y, **MICROSOFT)
        exact("QLinearGlobalAveragePool", *x, *y, channels_last=1, **MICROSOFT)
        exact("QLinearAveragePool", *x, *y, kernel_shape=shape[2:], **MICROSOFT)
        axes = len(shape) - 2
        for options in {"strides": [2] * axes, "ceil_mode": 1}, {"pads": [1] * 2 * axes}:
            for counts in 0, 1:
                window = {"kernel_shape": [2] * axes, "count_include_pad": counts, **options}
                exact("QLinearAveragePool", *x, *x[1:], **window, **MICROSOFT)
        exact("MaxPool", x[0], kernel_shape=[2] * axes, pads=[1] * 2 * axes)


@bytes_of_either_sign
@pytest.mark.parametrize(
    "attributes", [{"opset": 13}, {"opset": 13, "axis": 1}, {"opset": 11, "axis": 1}]
)
def test_softmax(dtype, attributes):
    x, lowest = Random().tensor(dtype, 20, 5, 9), dtype(np.iinfo(dtype).min)
    for scale in np.float32([1 / 256, 1 / 255]):
        nodes = [node("QLinearSoftmax", ["x", *"abcd"], ["y"], **attributes, **MICROSOFT)]
        constants = dict(zip("abcd", (*x[1:], scale, lowest), strict=True))
        check_model(model(nodes, {"x": x[0]}, ["y"], constants, varying=True), {"x": x[0]})


@pytest.mark.parametrize("change", [np.positive, np.abs, np.rint, np.zeros_like, lambda x: -(x**2)])
def test_dynamic_quantize(change):
    exact("DynamicQuantizeLinear", change(floats(3, 211) * 40), outputs=3)


@pytest.mark.parametrize(
    ("name", "arrays", "attributes", "cause"),
    [
        ("QuantizeLinear", [floats(2, 1), floats(3)], {}, "need \\[1\\]"),
        ("QuantizeLinear", [floats(2), floats(), ml_dtypes.int4(0)], {}, "4 bits"),
        ("QLinearSigmoid", [U8([1]), np.float32(0), U8(0), floats()], MICROSOFT, "scale above 0"),
        ("QLinearSigmoid", [U8([1]), np.float32(1), I8(0), floats()], MICROSOFT, "one type"),
        ("QLinearAdd", [U8([1]), np.float32(1)], MICROSOFT, "input 3 is missing"),
        ("QLinearLeakyRelu", [U8([1])], {"alpha": "x", **MICROSOFT}, "`alpha` is no float"),
        ("ConvInteger", [np.ones((1, 1, 2, 2, 2), U8)] * 2, {}, "two spatial axes"),
    ],
)
def test_refusals(name, arrays, attributes, cause):
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(arrays)}
    nodes, first = [node(name, list(given), ["y"], **attributes)], {"x0": given.pop("x0")}
    with pytest.raises(core_ops.Invalid, match=cause):
        core_ops.load(model(nodes, first, ["y"], given)).run(first)
