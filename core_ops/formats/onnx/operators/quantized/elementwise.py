"""The QLinear operators of Microsoft's domain that have no weights."""

import math
from collections.abc import Callable

import numpy as np

from core_ops.blocks import transcendental
from core_ops.blocks.quantization.conversion import dequantize, every_byte
from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Value
from core_ops.formats.onnx.operators.pools import pool_axes
from core_ops.formats.onnx.operators.quantized.converting import rounded
from core_ops.formats.onnx.operators.quantized.scaled import Scaled, microsoft, result
from core_ops.model import Array
from core_ops.model.types import F32, I32

# ONNX Runtime's logistic function is 1/2 + x P(x²) / Q(x²). These go from the highest power down.
_LOGISTIC_P = (
    4.37031012579801e-11,
    1.15627324459942e-07,
    6.08574864600143e-05,
    8.51377133304701e-03,
    2.48287947061529e-01,
)
_LOGISTIC_Q = (
    6.10247389755681e-13,
    5.76102136993427e-09,
    6.29106785017040e-06,
    1.70198817374094e-03,
    1.16817656904453e-01,
    9.93151921023180e-01,
)


@microsoft("QLinearAdd", "QLinearMul")
def arithmetic(op: OnnxContext) -> Value:
    a, b, y = Scaled.at(op, 0), Scaled.at(op, 3), result(op, 6, op.input(0))
    name = op.name.removeprefix("QLinear").upper()
    return y.plain(op, op.compute(name, a.typed(op), b.typed(op), 0, like=y.quantization(op)))


def _mapped(op: OnnxContext, x: Scaled, y: Scaled, function: Callable[[Array], Array]) -> Value:
    """Dequantized, passed through a function and quantized: once for each byte."""
    source, target = x.quantization(op), y.quantization(op)
    with np.errstate(all="ignore"):
        steps = np.rint(function(dequantize(every_byte(source), source)) / np.float32(target.scale))
    low, high = target.type.range
    table = op.tensor(np.fmin(np.fmax(steps + target.zero_point, low), high), y.data)
    if source.type is target.type and np.array_equal(table, every_byte(source)):
        return x.data
    return op.compute("TABLE", x.data, table, like=table)


def _requantized(op: OnnxContext, x: Scaled, y: Scaled) -> Value:
    return _mapped(op, x, y, lambda real: real)


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    """With fused multiply-adds in float32."""
    total = np.zeros_like(x)
    for coefficient in coefficients:
        total = np.asarray(total.astype(np.float64) * x + np.float32(coefficient), np.float32)
    return total


def _logistic(real: Array) -> Array:
    x = np.clip(real, -18, 18)
    odd, even = _polynomial(_LOGISTIC_P, x * x) * x, _polynomial(_LOGISTIC_Q, x * x)
    return np.asarray(np.maximum(odd / even + np.float32(0.5), 0))


@microsoft("QLinearSigmoid")
def sigmoid(op: OnnxContext) -> Value:
    return _mapped(op, Scaled.at(op, 0), result(op, 3, op.input(0)), _logistic)


@microsoft("QLinearLeakyRelu", alpha=float)
def leaky_relu(op: OnnxContext) -> Value:
    x, y, alpha = Scaled.at(op, 0), result(op, 3, op.input(0)), np.float32(op.option("alpha", 0.01))
    return _mapped(op, x, y, lambda real: np.where(real >= 0, real, real * alpha))


@microsoft("QLinearConcat", axis=int)
def concat(op: OnnxContext) -> Value:
    y = result(op, 0, op.input(2))
    op.result_type = op.type(y.data)
    parts = [_requantized(op, Scaled.at(op, i), y) for i in range(2, len(op.given), 3)]
    return op.onnx("Concat", *parts, axis=op.option("axis"))


@microsoft("QLinearWhere")
def where(op: OnnxContext) -> Value:
    y = result(op, 7, op.input(1))
    op.result_type = op.type(y.data)
    return op.onnx("Where", op.input(0), *(_requantized(op, Scaled.at(op, i), y) for i in (1, 4)))


def _mean(op: OnnxContext, x: Scaled, y: Scaled, first_axis: int) -> Value:
    """Over the spatial axes, which start there."""
    axes = ints(range(first_axis, first_axis + op.rank(x.data) - 2))
    return y.plain(op, op.compute("MEAN", x.typed(op), axes, 1, like=y.quantization(op)))


@microsoft("QLinearGlobalAveragePool", channels_last=int)
def global_average_pool(op: OnnxContext) -> Value:
    first_axis = 1 if op.flag("channels_last") else 2
    return _mean(op, Scaled.at(op, 0), result(op, 3, op.input(0)), first_axis)


_POOL = {"auto_pad": str, "ceil_mode": int, "count_include_pad": int}
_POOL |= {"kernel_shape": list, "pads": list, "strides": list}


@microsoft("QLinearAveragePool", channels_last=int, **_POOL)
def average_pool(op: OnnxContext) -> Value:
    """In float32, with the zero point added before the rounding. A whole image is a mean."""
    x, y = Scaled.at(op, 0), result(op, 3, op.input(0))
    if op.flag("channels_last"):
        raise Invalid("it has `channels_last`, which only ONNX Runtime's optimizer writes")
    attributes = {name: op.option(name) for name in _POOL}
    stated, axes = pool_axes(op)
    if all(not axis.before + axis.after and axis.taps == axis.size for axis in stated):
        return _mean(op, x, y, 2)
    if op.flag("count_include_pad"):  # unlike AveragePool, it counts what `ceil_mode` adds
        pads = [axis.before for axis in axes] + [axis.after for axis in axes]
        attributes |= {"pads": pads, "auto_pad": None, "ceil_mode": None}
    means = op.onnx("AveragePool", op.compute("DEQUANTIZE", x.typed(op), like=F32), **attributes)
    target = y.quantization(op)
    steps = op.compute("DIV", means, op.tensor(target.scale, F32), 0)
    levels = op.compute("ADD", steps, op.tensor(target.zero_point, F32), 0)
    return rounded(op, levels, y._replace(zero_point=None))


@microsoft("QLinearSoftmax", axis=int, opset=int)
def softmax(op: OnnxContext) -> Value:
    """Exponentials come from a table, as large as their sum allows, and are added in order."""
    x, y = Scaled.at(op, 0), result(op, 3, op.input(0))
    if (opset := op.option("opset")) is None:
        raise Invalid("it lacks the attribute `opset`")
    shape, scale = op.sizes(x.data), x.quantization(op).scale
    axis = op.axis(op.option("axis", -1), len(shape))
    length = math.prod(shape[axis:]) if opset < 13 else shape[axis]
    if not math.prod(shape):
        return x.data
    lines = op.cast(op.reshape(x.data, [math.prod(shape[:axis]), length, -1]), I32)
    below = op.compute("SUB", op.compute("REDUCE_MAX", lines, ints([1]), True), lines, 0)
    headroom = transcendental.log(float(np.finfo(np.float32).max / np.float32(length))) - 5
    table = transcendental.exp((headroom / scale - np.arange(256)) * scale)
    powers = op.compute("GATHER", op.tensor(table, F32), 0, below)
    running = op.onnx("CumSum", powers, ints(1))
    totals = op.compute("GATHER", running, 1, ints([length - 1]))
    levels = np.floor(np.float32(1) / np.float32(y.quantization(op).scale))
    steps = op.compute("DIV", op.compute("MUL", powers, op.tensor(levels, F32), 0), totals, 0)
    return op.reshape(rounded(op, steps, y), shape)
