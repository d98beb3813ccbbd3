"""How far rounding alone can move a layer's result from the one that opserve computes."""

import math
from dataclasses import replace
from enum import StrEnum
from functools import partial

import numpy as np

from core_ops.errors import OpserveError
from core_ops.model import Array, Operand
from core_ops.profiles import Profile
from core_ops.schema import Compound, Proportional, SumOfProducts
from core_ops.trace.layer import Layer, Span, Values, elements

_TRIALS = 6
_MARGIN = 1.5  # over the largest effect that the trials saw


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"

    @property
    def unit(self) -> float:
        """The relative error of one operation. float32's leaves room for fast approximations.
        bfloat16's is a quarter of its own: CPUs round operands to it, but add up in float32."""
        return 2.0 ** {"float32": -21, "float16": -11, "bfloat16": -10}[self.value]

    @property
    def floor(self) -> float:
        """Of the tensor's largest magnitude: algorithms such as Winograd's mix elements."""
        return 2.0**-16 if self is Precision.FLOAT32 else 2.0**-13

    @property
    def tiny(self) -> float:
        """Below this, devices flush to zero."""
        return float(np.finfo("f2" if self is Precision.FLOAT16 else "f4").smallest_normal)


def as_float64(operand: Operand) -> Array:
    return elements(operand).astype(np.float64)


def largest(array: Array) -> float:
    """The largest finite magnitude."""
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


def own_bound(
    layer: Layer, values: Values, key: str, profile: Profile, precision: Precision
) -> Array:
    """For each element of the output `key`, or for all. `values` has it, and the layer's inputs."""
    result, errors = values[key], [operation.error for operation in layer.operations]
    if not result.type.is_float:
        steps = max((error.steps for error in errors), default=1)
        return np.asarray(steps * result.type.is_quantized, np.float64)
    sizes = np.nan_to_num(np.abs(as_float64(result)), posinf=0)
    unit = 2.0**-8 if result.type.dtype.name == "bfloat16" else precision.unit
    if _is_sum(layer):
        # Each term is rounded a few times. Each of n additions rounds a partial sum, which is
        # about as large as the result or the bias; those errors add up like a random walk.
        terms = _sum_of_magnitudes(layer, values, key, profile)
        partial_sums = sizes + _bias(layer, result)
        bound = 8 * terms + 2.5 * math.sqrt(_length(layer, values, result)) * partial_sums
    else:
        operands = [values.get(name, x) for name, x in layer.graph.operands.items()]
        operands = [x for x in operands if x.data is not None and x.type.is_float]
        reach = max(largest(sizes), float(any(error.absolute for error in errors)))
        if any(error.cancels for error in errors):
            reach = max(reach, *(largest(as_float64(x)) for x in operands))
        bound = 8 * sizes + 4 * reach
        if any(isinstance(error, Compound) for error in errors):
            longest = max((size for x in operands for size in x.shape[-1:]), default=1)
            bound += 8 * math.sqrt(max(longest, _length(layer, values, result))) * reach
    return np.asarray(unit * bound + precision.floor * largest(sizes) + precision.tiny)


def _is_sum(layer: Layer) -> bool:
    return {type(x.error) for x in layer.operations} - {Proportional} == {SumOfProducts}


def flushed_terms(layer: Layer, values: Values, key: str, profile: Profile) -> Array | float:
    """What a float16 device loses of a sum if it takes subnormal factors and sums as 0."""
    if not _is_sum(layer):
        return 0.0
    tiny, length = Precision.FLOAT16.tiny, _length(layer, values, values[key])
    whole, normal = (_sum_of_magnitudes(layer, values, key, profile, x) for x in (0, tiny))
    return np.asarray(np.abs(whole - normal) + tiny * math.sqrt(length))


def _sum_of_magnitudes(
    layer: Layer, values: Values, key: str, profile: Profile, least: float = 0
) -> Array:
    """Σ|x·w| + |b| without the floats under `least`, which is the layer itself on magnitudes,
    without its activation."""

    def magnitudes(operand: Operand) -> Operand:
        type = operand.type
        if type.is_float:
            sizes = np.abs(elements(operand))
            return operand.holding(np.where(sizes < least, np.zeros_like(sizes), sizes))
        if not type.scheme.per:
            return operand
        levels = np.minimum(np.abs(np.asarray(operand, np.int32)), type.range[1])
        return operand.holding(type.storage.pack(np.asarray(levels, type.storage.element)))

    constants = layer.constants
    altered = {name: magnitudes(x) for name, x in constants.items() if x.type.is_tensor}
    for parameter, name in layer.parameters():
        if parameter == "activation" and name in constants:
            altered[name] = constants[name].holding(np.zeros_like(elements(constants[name])))
    inputs = {name: magnitudes(values[name]) for name in layer.graph.inputs}
    sums = as_float64(layer.altered(altered).run(inputs, profile)[key])
    return np.asarray(np.nan_to_num(np.abs(sums), posinf=largest(sums)))


def _bias(layer: Layer, result: Operand) -> Array | float:
    weighted = layer.weighted
    for parameter, name in layer.parameters():
        bias = layer.graph.operands[name]
        if weighted and parameter == weighted.bias and bias.data is not None:
            return (
                np.abs(as_float64(bias))
                if bias.shape == result.shape[-1:]
                else largest(as_float64(bias))
            )
    return 0.0


def _length(layer: Layer, values: Values, result: Operand) -> float:
    """About how many terms go into one result."""
    channels = max(result.shape[-1], 1) if result.shape else 1
    operands = {p: values.get(name, layer.graph.operands[name]) for p, name in layer.parameters()}
    if (weighted := layer.weighted) and (weights := operands[weighted.weights]).is_shaped:
        return math.prod(weights.shape[-2:] if weighted.stacked else weights.shape) / channels
    window = [operands.get(name) for x in layer.operations for name in x.error.window]
    taps = math.prod(int(x.data) for x in window if x and x.data is not None)
    inputs = max((values[name].size for name in layer.graph.inputs), default=1)
    return max(taps, inputs / max(result.size, 1))


def dynamic_range_bound(layer: Layer, values: Values, key: str, profile: Profile) -> float:
    """What another way of quantizing its float inputs does to a result, or not quantizing them.

    It is measured, by moving each input by up to half a step of a symmetric range.
    """
    rng, expected, effect = np.random.default_rng(0), as_float64(values[key]), 0.0

    def disturbed(operand: Operand) -> Operand:
        if not operand.type.is_float:
            return operand
        data = elements(operand)
        noise = rng.uniform(-0.5, 0.5, data.shape) * (data != 0) * largest(data) / 127
        return operand.holding(np.asarray(data + noise, data.dtype))

    for _ in range(_TRIALS):
        inputs = {name: disturbed(values[name]) for name in layer.graph.inputs}
        effect = max(effect, largest(as_float64(layer.run(inputs, profile)[key]) - expected))
    return _MARGIN * effect


def inherited_bound(
    span: Span, key: str, profile: Profile, precision: Precision, is_coarse: bool
) -> tuple[float, Array]:
    """What other rounding in the hidden layers does to an element, and to a channel's mean.

    It is measured, by disturbing their results. A device that `is_coarse` follows no known rule,
    so it may be off more often, and always in one direction. One in bfloat16 quantizes a result
    once for the dump and once, from fewer digits, for the next layer, so its inputs are disturbed.
    """
    expected, rng = as_float64(span.run(profile)[key]), np.random.default_rng(0)
    # Of a step down and a step up. Not rounding at all has the variance of a rate of 1/12.
    rates = [(1 / 16, 1 / 16)] * _TRIALS + [(0.5, 0.0), (0.0, 0.5), (0.25, 0.25)] * is_coarse
    of_element = of_mean = 0.0
    of_channel = np.zeros(by_channel(expected).shape[1])
    bounds: dict[str, Array] = {}

    def disturb(down: float, up: float, layer: Layer, values: Values, name: str) -> Operand:
        operand = values[name]
        data = elements(operand)
        if not data.size:
            return operand
        if operand.type.is_float:
            if name not in bounds or bounds[name].shape != data.shape:
                bounds[name] = own_bound(layer, values, name, profile, precision)
                if layer.quantizes_its_input:
                    bounds[name] += dynamic_range_bound(layer, values, name, profile)
            noise = rng.uniform(-0.25, 0.25, data.shape) * bounds[name] * (data != 0)
            return operand.holding(np.asarray(data + noise, data.dtype))
        if not operand.type.is_quantized:
            return operand
        # A small tensor is disturbed more often, or most trials would change nothing. Elements at
        # a clamp are left alone, as rounding did not put them there.
        draws = rng.random(data.shape) / (4 if data.size < 64 else 1)
        steps = ((down <= draws) & (draws < down + up)).astype(np.int32) - (draws < down)
        steps *= (data != data.min()) | ((data == data.min()).sum() == 1)
        return operand.holding(np.asarray(np.clip(data + steps, *operand.type.range), data.dtype))

    for down, up in rates:
        try:
            trial = span
            if precision is Precision.BFLOAT16:
                rough = [name for name, x in span.given.items() if x.type.is_quantized]
                given = {x: disturb(*rates[0], span.last, span.given, x) for x in rough}
                trial = replace(span, given={**span.given, **given})
            result = as_float64(trial.run(profile, partial(disturb, down, up))[key])
        except OpserveError:
            continue
        if result.shape == expected.shape:
            change = result - expected
            of_element = max(of_element, largest(change))
            of_mean = max(of_mean, largest(channel_means(change)))
            of_channel = np.fmax(of_channel, np.abs(by_channel(change)).max(0, initial=0))
    # Rounded weights shift a whole channel, and most where a step in the input has a large effect.
    steady = of_channel / 2 * (precision is Precision.BFLOAT16)
    return _MARGIN * of_element, _MARGIN * of_mean + steady


def by_channel(array: Array) -> Array:
    """As `[positions, channels]`, the channels being the last axis."""
    return array.reshape(-1, array.shape[-1] if array.ndim and array.size else 1)


def channel_means(array: Array) -> Array:
    rows = by_channel(array)
    return np.asarray(rows.sum(0) / max(len(rows), 1))
