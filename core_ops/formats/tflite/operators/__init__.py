"""How each TFLite operator becomes operations. A module here is a family of them."""

from core_ops.errors import Invalid
from core_ops.formats.tflite.context import BUILTINS, CUSTOMS, Translate
from core_ops.formats.tflite.operators import (  # noqa: F401 (they register their translations)
    control_flow,
    detection,
    elementwise,
    groups,
    image,
    layers,
    movement,
    randomized,
    recurrent,
    reductions,
    scattering,
    signal,
    variables,
)
from core_ops.formats.tflite.records import Operator


def translation_of(operator: Operator) -> Translate:
    if operator.refusal:
        raise Invalid(operator.refusal)
    if found := (CUSTOMS if operator.is_custom else BUILTINS).get(operator.name):
        return found
    if operator.name == "edgetpu-custom-op":
        raise Invalid("the model was compiled for an Edge TPU; use the file from before that step")
    if operator.name.startswith("Flex"):
        raise Invalid("it needs TensorFlow; convert the model with builtin operators only")
    raise Invalid("opserve has no such operator")
