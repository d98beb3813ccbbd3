"""LiteRT's optimized kernels on x86-64."""

from core_ops.profiles import litert_reference, rules
from core_ops.profiles.profile import BySign
from core_ops.profiles.rules import Rounding

PROFILE = litert_reference.PROFILE.but(
    name="litert-optimized",
    summary="LiteRT's optimized kernels on x86-64, without XNNPACK.",
    position=30,
    convolution=BySign.both(Rounding.TWICE_UPWARD),
    depthwise_convolution=BySign(Rounding.TWICE_AWAY, Rounding.TWICE_BY_CHANNEL),
    transposed_convolution=BySign(Rounding.TWICE_BY_POSITION, Rounding.TWICE_BY_CHANNEL),
    fully_connected=BySign.both(Rounding.TWICE_UPWARD),
    dynamic_range=rules.DynamicRange.SYMMETRIC_FOR_4_BITS,
    dynamic_scaling=rules.DynamicScaling.JOINT,
    add=rules.Add.VECTORIZED,
    multiply=rules.Multiply.VECTORIZED,
    word_sigmoid=rules.WordSigmoid.FIXED_POINT,
    leaky_relu=rules.Slopes.SIGNED_FACTOR,
    quantize=rules.Quantize.RECIPROCAL_IN_BLOCKS,
    requantize=rules.Requantize.UPWARD_IN_BLOCKS,
    dequantize=rules.Dequantize.PRODUCTS_IN_BLOCKS,
    mean=rules.Mean.SPATIAL,
    sum=rules.Sum.FLOAT32_AWAY,
    search=rules.Search.RESTARTING,
    softmax=rules.Softmax.FLOAT32,
    local_response=rules.Window.WHOLE,
    nearest=rules.Nearest.IN_16_BITS,
    bilinear=BySign(rules.Bilinear.FLOAT32_AREAS, rules.Bilinear.IN_10_BITS),
)
