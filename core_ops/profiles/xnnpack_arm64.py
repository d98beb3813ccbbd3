"""LiteRT with its XNNPACK delegate on 64-bit Arm."""

from core_ops.profiles import litert_optimized_arm64, rules, xnnpack
from core_ops.profiles.profile import BySign
from core_ops.profiles.rules import Rounding

_WEIGHTED = BySign(Rounding.ONCE_FLOAT32, Rounding.FLOAT32)

PROFILE = xnnpack.PROFILE.but(
    name="xnnpack-arm64",
    summary="LiteRT's default on 64-bit Arm: XNNPACK, and the optimized kernels where it declines.",
    position=44,
    delegated_by=litert_optimized_arm64.PROFILE,
    multiply_add=rules.MultiplyAdd.FUSED,
    convolution=_WEIGHTED,
    grouped_convolution=_WEIGHTED,
    depthwise_convolution=_WEIGHTED,
    transposed_convolution=_WEIGHTED,
    fully_connected=_WEIGHTED,
    multiply=rules.Multiply.ONCE,
    overflow=rules.Overflow.SATURATE,
    hard_swish=rules.HardSwish.FLOORED_IN_BLOCKS,
    softmax=rules.Softmax.IN_16_BITS,
)
