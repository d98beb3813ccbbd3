"""TensorFlow Lite Micro's reference kernels."""

from core_ops.profiles import litert_reference, rules
from core_ops.profiles.profile import BySign
from core_ops.profiles.rules import Rounding

PROFILE = litert_reference.PROFILE.but(
    name="tflite-micro",
    summary="TensorFlow Lite Micro's reference kernels.",
    position=48,
    fully_connected=BySign.both(Rounding.TWICE_AWAY),
    word_fully_connected=Rounding.TWICE_AWAY,
    relu6=rules.Relu6.STORED,
    known_errors={"RELU6": "RELU6, which ignores the output's scale and zero point"},
    sigmoid=rules.Sigmoid.FIXED_POINT,
    reciprocal_root=rules.ReciprocalRoot.ALWAYS_FIXED_POINT,
)
