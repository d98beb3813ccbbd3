"""Options and checks that several families of operators share."""

from core_ops.errors import Invalid
from core_ops.formats.tflite.context import OperatorContext

_NOT_CLAMPS = {4: "TANH", 5: "SIGN_BIT"}  # the codes before them are NNAPI's


def fused_activation(context: OperatorContext) -> int:
    code = int(context.option("fused_activation_function"))
    if code in _NOT_CLAMPS:
        name = _NOT_CLAMPS[code]
        raise Invalid(f"NNAPI cannot fuse {name}, and LiteRT would leave it out; unfuse it")
    return code


def require_no_activation(context: OperatorContext) -> None:
    if context.option("fused_activation_function"):
        raise Invalid("it has a fused activation, which neither NNAPI nor LiteRT has for it")


def padding(context: OperatorContext) -> int:
    """SAME and VALID are 0 and 1 in a file, and 1 and 2 in NNAPI."""
    return int(context.option("padding")) + 1


def refuse_hybrid(context: OperatorContext, weights: int, input: int = 0) -> None:
    if context.type(input).is_float and not context.type(weights).is_float:
        raise Invalid(
            "it is hybrid (float input, integer weights), for which LiteRT's back ends have no one"
            " answer; convert the model with full integer or float16 quantization"
        )
