"""How far rounding alone can move a layer's result from the one that opserve computes."""

import math
from enum import StrEnum
from functools import partial

import numpy as np

from core_ops.errors import OpserveError
from core_ops.model import Array, Operand
from core_ops.profiles import Profile
from core_ops.trace.layer import Layer, Span, Values, elements

# Sums of products, and what a rewritten operator puts around them.
_SUMS = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D", "FULLY_CONNECTED"),
    *("BATCH_MATMUL", "ADD", "AVERAGE_POOL_2D", "MEAN", "REDUCE_SUM", "RESIZE_BILINEAR"),
}
_AROUND_SUMS = {"RESHAPE", "TRANSPOSE", "CAST", "DEQUANTIZE", "RELU", "PAD", "SLICE", "MUL"}
# Quantized operations that runtimes compute in several rounded stages.
_TWO_STEPS = {
    *("MEAN", "REDUCE_SUM", "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "HARD_SWISH"),
    *("RESIZE_BILINEAR", "ROI_ALIGN", "QUANTIZED_LSTM", "QUANTIZED_16BIT_LSTM"),
}
# A float result of these has passed through a sum along an axis, or through many.
_COMPOUND = ("NORMALIZATION", "SOFTMAX", "LSTM", "RNN", "SVDF", "CUMSUM", "PROD", "L2_POOL", "ROI_")
# Runtimes approximate these to an absolute error, however small the result.
_CURVES = {"LOGISTIC", "TANH", "SIN", "COS", "LOG", "LOG_SOFTMAX", "ELU", "GELU", "HARD_SWISH"}
_TRIALS = 6
_MARGIN = 1.5  # over the largest effect that the trials saw


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"

    @property
    def unit(self) -> float:
        """The relative error of one operation. float32's leaves room for fast approximations."""
        return 2.0**-21 if self is Precision.FLOAT32 else 2.0**-11

    @property
    def floor(self) -> float:
        """Of the tensor's largest magnitude: algorithms such as Winograd's mix elements."""
        return 2.0**-16 if self is Precision.FLOAT32 else 2.0**-13

    @property
    def tiny(self) -> float:
        """Below this, devices flush to zero."""
        return float(np.finfo(self.value).smallest_normal)


def wide(operand: Operand) -> Array:
    return elements(operand).astype(np.float64)


def largest(array: Array) -> float:
    """The largest finite magnitude."""
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


def own_bound(
    layer: Layer, values: Values, key: str, profile: Profile, precision: Precision
) -> Array:
    """For each element of the output `key`, or for all. `values` has it, and the layer's inputs."""
    result = values[key]
    if not result.type.is_float:
        steps = 2 if layer.ops & _TWO_STEPS else 1
        return np.asarray(steps * result.type.is_quantized, np.float64)
    sizes = np.nan_to_num(np.abs(wide(result)), posinf=0)
    unit = 2.0**-8 if result.type.dtype.name == "bfloat16" else precision.unit
    if layer.ops & _SUMS and layer.ops <= _SUMS | _AROUND_SUMS:
        # Each term is rounded a few times. Each of n additions rounds a partial sum, which is
        # about as large as the result or the bias; those errors add up like a random walk.
        terms = _sum_of_magnitudes(layer, values, key, profile)
        partial_sums = sizes + _bias(layer, result)
        error = 8 * terms + 2.5 * math.sqrt(_length(layer, values, result)) * partial_sums
    else:
        operands = [values.get(name, x) for name, x in layer.graph.operands.items()]
        operands = [x for x in operands if x.data is not None and x.type.is_float]
        is_curve = layer.ops & _CURVES or any("LSTM" in op or "RNN" in op for op in layer.ops)
        reach = max(largest(sizes), 1.0 if is_curve else 0.0)
        if layer.ops & {"ADD", "SUB", "SQUARED_DIFFERENCE"}:  # cancellation
            reach = max(reach, *(largest(wide(x)) for x in operands))
        error = 8 * sizes + 4 * reach
        if any(word in op for op in layer.ops for word in _COMPOUND):
            longest = max((size for x in operands for size in x.shape[-1:]), default=1)
            error += 8 * math.sqrt(max(longest, _length(layer, values, result))) * reach
    return np.asarray(unit * error + precision.floor * largest(sizes) + precision.tiny)


def _sum_of_magnitudes(layer: Layer, values: Values, key: str, profile: Profile) -> Array:
    """Σ|x·w| + |b|, which is the layer itself on magnitudes, without its activation."""

    def magnitudes(operand: Operand) -> Operand:
        return operand.holding(np.abs(elements(operand))) if operand.type.is_float else operand

    constants = layer.constants
    altered = {name: magnitudes(x) for name, x in constants.items() if x.type.is_tensor}
    for parameter, name in layer.parameters():
        if parameter == "activation" and name in constants:
            altered[name] = constants[name].holding(np.zeros_like(elements(constants[name])))
    inputs = {name: magnitudes(values[name]) for name in layer.graph.inputs}
    sums = wide(layer.altered(altered).run(inputs, profile)[key])
    return np.asarray(np.nan_to_num(np.abs(sums), posinf=largest(sums)))


def _bias(layer: Layer, result: Operand) -> Array | float:
    for parameter, name in layer.parameters():
        bias = layer.graph.operands[name]
        if parameter == "bias" and bias.data is not None:
            return np.abs(wide(bias)) if bias.shape == result.shape[-1:] else largest(wide(bias))
    return 0.0


def _length(layer: Layer, values: Values, result: Operand) -> float:
    """About how many terms go into one result."""
    channels = max(result.shape[-1], 1) if result.shape else 1
    operands = {p: values.get(name, layer.graph.operands[name]) for p, name in layer.parameters()}
    if weights := operands.get("filter") or operands.get("weights"):
        return weights.size / channels if weights.is_shaped else 1
    if "BATCH_MATMUL" in layer.ops and operands["b"].is_shaped:
        return math.prod(operands["b"].shape[-2:]) / channels
    window = [operands.get(name) for name in ("filter_height", "filter_width")]
    taps = math.prod(int(x.data) for x in window if x and x.data is not None)
    inputs = max((values[name].size for name in layer.graph.inputs), default=1)
    return max(taps, inputs / max(result.size, 1))


def inherited_bound(
    span: Span, key: str, profile: Profile, precision: Precision, is_coarse: bool
) -> tuple[float, float]:
    """What other rounding in the hidden layers does to an element, and to a channel's mean.

    It is measured, by disturbing their results. A device that `is_coarse` follows no known rule,
    so it may be off more often, and always in one direction.
    """
    expected, rng = wide(span.run(profile)[key]), np.random.default_rng(0)
    # Of a step down and a step up. Not rounding at all has the variance of a rate of 1/12.
    rates = [(1 / 16, 1 / 16)] * _TRIALS + [(0.5, 0.0), (0.0, 0.5), (0.25, 0.25)] * is_coarse
    of_element = of_mean = 0.0
    bounds: dict[str, Array] = {}

    def disturb(down: float, up: float, layer: Layer, values: Values, name: str) -> Operand:
        operand = values[name]
        data = elements(operand)
        if not data.size:
            return operand
        if operand.type.is_float:
            if name not in bounds or bounds[name].shape != data.shape:
                bounds[name] = own_bound(layer, values, name, profile, precision)
            noise = rng.uniform(-0.25, 0.25, data.shape) * bounds[name] * (data != 0)
            return operand.holding(np.asarray(data + noise, data.dtype))
        if not operand.type.is_quantized:
            return operand
        # A small tensor would mostly escape, and elements at a clamp were not rounded to it.
        draws = rng.random(data.shape) / (4 if data.size < 64 else 1)
        steps = ((down <= draws) & (draws < down + up)).astype(np.int32) - (draws < down)
        steps *= (data != data.min()) | ((data == data.min()).sum() == 1)
        return operand.holding(np.clip(data + steps, *operand.type.range).astype(data.dtype))

    for down, up in rates:
        try:
            result = wide(span.run(profile, partial(disturb, down, up))[key])
        except OpserveError:
            continue
        if result.shape == expected.shape:
            change = result - expected
            of_element = max(of_element, largest(change))
            of_mean = max(of_mean, largest(channel_means(change)))
    return _MARGIN * of_element, _MARGIN * of_mean


def by_channel(array: Array) -> Array:
    """As `[positions, channels]`, the channels being the last axis."""
    return array.reshape(-1, array.shape[-1] if array.ndim and array.size else 1)


def channel_means(array: Array) -> Array:
    rows = by_channel(array)
    return np.asarray(rows.sum(0) / max(len(rows), 1))
