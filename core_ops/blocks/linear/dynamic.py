"""Dynamic-range layers: floats are quantized on each run, and multiplied by integer weights."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from core_ops.blocks.linear.dense import dense_step, integer_step
from core_ops.blocks.linear.lowering import Convolution, DynamicRange, repeat_into
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.kernels.jit import Launch
from core_ops.kernels.linear import dynamic
from core_ops.kernels.vector import LANES
from core_ops.model import Array, Operand, OperandType
from core_ops.model.limits import round_up
from core_ops.profiles import Profile, rules
from core_ops.schema import Launches, Step


def dynamic_range(profile: Profile, *, asymmetric: bool, per_pixel: bool) -> DynamicRange:
    """The profile's way, for a layer that asks for an input with a zero point or without."""
    if profile.dynamic_range is rules.DynamicRange.ASYMMETRIC:
        method = dynamic.ASYMMETRIC_FLOAT32
    else:
        method = dynamic.ASYMMETRIC if asymmetric else dynamic.SYMMETRIC
    is_fused = profile.dynamic_scaling is rules.DynamicScaling.INPUT_FIRST
    return DynamicRange(method, dynamic.INPUT_FIRST if is_fused else dynamic.JOINT, per_pixel)


def scaling_sums(
    scales: Array, filter_scales: Array, biases: Array, how: dynamic.Scaling, out: Array
) -> Launch:
    parts, pixels, _ = out.shape
    arguments = scales, filter_scales, biases, how, out
    return dynamic.scale_sums.over(parts * pixels, out.size / 4, *arguments)


def _quantizing(conv: Convolution, how: DynamicRange, dtype: type, product: Step) -> Step:
    """`product(levels, scales, zero_points, filter, bias, out)`"""
    size = math.prod(conv.image)
    rows = math.prod(conv.image[:3]) if how.per_pixel else conv.image.batches

    def step(x: Array, filter: Array, bias: Array | None, out: Array) -> Launches:
        scales, zero_points = scratch(rows, np.float32), scratch(rows, np.int32)
        levels, floats = scratch(size, dtype), x.reshape(rows, size // rows)
        yield dynamic.quantize_rows.over(
            rows, size / 2, floats, how.method, scales, zero_points, levels
        )
        yield from product(levels, scales, zero_points, filter, bias, out)

    return step


def dynamic_step(conv: Convolution, how: DynamicRange) -> Step:
    """The step `(x, filter, bias, out)`, for signed weights without a zero point."""
    if conv.filter.type.scheme.per == "block":
        return in_floats(conv, how, dense_step, filter_scales=(1.0,))
    product = integer_step(
        replace(conv, input=Operand(OperandType.TENSOR_INT8)),
        per_image=not how.per_pixel and conv.image.batches > 1,
        per_pixel=how.per_pixel,
        order=how.order,
    )
    return _quantizing(conv, how, np.int8, product)


def in_floats(
    conv: Convolution,
    how: DynamicRange,
    prepare: Callable[[Convolution], Step],
    filter_scales: tuple[float, ...],
) -> Step:
    """As `dynamic_step`, on a float kernel. Its sums of whole numbers are exact up to 2**24."""
    sums = prepare(replace(conv, bias=None, bounds=(-math.inf, math.inf)))
    lanes, scaling = round_up(conv.channels, LANES), dynamic.Scaling(how.order, *conv.bounds)
    factors = np.resize(np.array(filter_scales, np.float32), lanes)
    biases = PackedArray(repeat_into, lanes, np.float32)

    def product(
        steps: Array, scales: Array, _: Array, filter: Array, bias: Array, out: Array
    ) -> Launches:
        offsets = yield from biases(bias)
        yield from sums(steps, filter, None, out)
        results = out.reshape(scales.size, -1, conv.channels)
        yield scaling_sums(scales, factors, offsets, scaling, results)

    return _quantizing(conv, how, np.float32, product)
