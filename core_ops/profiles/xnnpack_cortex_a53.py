"""LiteRT with its XNNPACK delegate on the Arm cores where that takes a 16-bit multiplier."""

from core_ops.profiles import xnnpack_arm64
from core_ops.profiles.profile import BySign
from core_ops.profiles.rules import Rounding

_CONVOLUTION = BySign(Rounding.SHORT_UNLESS_DEPTHWISE, Rounding.FLOAT32)
_MATRIX = BySign(Rounding.SHORT, Rounding.FLOAT32)

PROFILE = xnnpack_arm64.PROFILE.but(
    name="xnnpack-cortex-a53",
    summary="LiteRT's default on Cortex-A53 and A55, where uint8 layers have a 16-bit multiplier.",
    position=46,
    convolution=_CONVOLUTION,
    grouped_convolution=_CONVOLUTION,
    depthwise_convolution=_CONVOLUTION,
    transposed_convolution=_MATRIX,
    fully_connected=_MATRIX,
)
