"""Options and checks that several families of operators share."""

from core_ops.errors import Invalid
from core_ops.formats.tflite import flatbuffer
from core_ops.formats.tflite.context import TfliteContext

NHWC = False
DELEGATED_RANK = 6  # the highest that XNNPACK takes

_NOT_CLAMPS = {4: "TANH", 5: "SIGN_BIT"}  # the codes before them are NNAPI's


def fused_activation(context: TfliteContext) -> int:
    code = int(context.option("fused_activation_function"))
    if code in _NOT_CLAMPS:
        name = _NOT_CLAMPS[code]
        raise Invalid(f"NNAPI cannot fuse {name}, and LiteRT would leave it out; unfuse it")
    return code


def require_no_activation(context: TfliteContext) -> None:
    if context.option("fused_activation_function"):
        raise Invalid("it has a fused activation, which neither NNAPI nor LiteRT has for it")


def padding(context: TfliteContext) -> int:
    """SAME and VALID are 0 and 1 in a file, and 1 and 2 in NNAPI."""
    return int(context.option("padding")) + 1


def window(context: TfliteContext) -> list[int]:
    return [padding(context), context.option("stride_w"), context.option("stride_h")]


def require_count(context: TfliteContext, option: str, what: str, count: int) -> None:
    """For an option that repeats how many inputs or outputs there are."""
    if (stated := context.option(option, count)) != count:
        raise Invalid(f"its option `{option}` is {stated}, but it has {count} {what}")


def require_output_type(context: TfliteContext, option: str) -> None:
    """For an option by which LiteRT overrules the type of the output. 0 leaves it unset."""
    context.exactly(1)
    code, stored = context.option(option), context.tensors[context.operator.outputs[0]].type
    if code and (stated := flatbuffer.member("TensorType", code)) != stored:
        raise Invalid(f"its option `{option}` is {stated or code}, but its output is {stored}")
