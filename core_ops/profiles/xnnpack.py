"""LiteRT with its XNNPACK delegate on x86-64."""

from core_ops.profiles import litert_optimized, rules
from core_ops.profiles.profile import BySign

_WEIGHTED = rules.Rounding.FLOAT32

PROFILE = litert_optimized.PROFILE.but(
    name="xnnpack",
    summary="LiteRT's default on x86-64: XNNPACK, and the optimized kernels where it declines.",
    position=40,
    delegated_by=litert_optimized.PROFILE,
    clamp=rules.Clamp.INFINITE,
    convolution=BySign.both(_WEIGHTED),
    grouped_convolution=BySign.both(_WEIGHTED),
    depthwise_convolution=BySign.both(_WEIGHTED),
    transposed_convolution=BySign.both(_WEIGHTED),
    fully_connected=BySign.both(_WEIGHTED),
    batch_matmul=_WEIGHTED,
    dynamic_range=rules.DynamicRange.ASYMMETRIC,
    dynamic_scaling=rules.DynamicScaling.INPUT_FIRST,
    add=rules.Add.WEIGHTED,
    multiply=rules.Multiply.FLOAT32,
    extreme=rules.Extreme.STRETCHED,
    elu=rules.Table.HALF_EVEN,
    sigmoid=rules.Sigmoid.ROUNDED_ONCE,
    leaky_relu=rules.Slopes.IN_256THS,
    quantize=rules.Quantize.RECIPROCAL,
    quantize_overflow=rules.QuantizeOverflow.SATURATE,
    requantize=rules.Requantize.IN_256THS,
    dequantize=rules.Dequantize.DIFFERENCE,
    mean=rules.Mean.FLOAT32,
    sum=rules.Sum.FLOAT32_EVEN,
    max_pool=rules.PoolBounds.HALF_EVEN,
    places=rules.Places.BITS_BY_COLUMN,
    bilinear=BySign.both(rules.Bilinear.IN_11_BITS),
)
