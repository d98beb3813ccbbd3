"""LiteRT's optimized kernels on 64-bit Arm."""

from core_ops.profiles import litert_optimized, rules
from core_ops.profiles.profile import BySign
from core_ops.profiles.rules import Rounding

PROFILE = litert_optimized.PROFILE.but(
    name="litert-optimized-arm64",
    summary="LiteRT's optimized kernels on 64-bit Arm, without XNNPACK.",
    position=42,
    known_errors={"DEPTHWISE_CONV_2D": "late shift, which rounds a product before scaling it up"},
    multiply_add=rules.MultiplyAdd.FUSED,
    convolution=BySign.both(Rounding.ONCE_UNLESS_ONE_ROW),
    depthwise_convolution=BySign(Rounding.UPWARD_IF_3X3, Rounding.LATE_IF_3X3),
    fully_connected=BySign.both(Rounding.ONCE_UNLESS_ONE_ROW),
    overflow=rules.Overflow.SATURATE,
    quantize_overflow=rules.QuantizeOverflow.SATURATE,
    dequantize=rules.Dequantize.FUSED_IN_BLOCKS,
    hard_swish=rules.HardSwish.FLOORED_IN_BLOCKS,
    softmax=rules.Softmax.IN_16_BITS,
    bilinear=BySign(rules.Bilinear.FUSED_AREAS, rules.Bilinear.IN_10_BITS),
)
