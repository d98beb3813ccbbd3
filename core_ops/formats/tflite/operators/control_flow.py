"""IF and WHILE. A subgraph's name is its index in the file."""

from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.model import Operand


def _subgraph(context: TfliteContext, role: str) -> Operand:
    return context.subgraph(str(context.option(f"{role}_subgraph_index")))


@translates("IF")
def _if(context: TfliteContext) -> None:
    context.emit(
        "IF",
        context.input(0),
        _subgraph(context, "then"),
        _subgraph(context, "else"),
        *context.inputs[1:],
    )


@translates("WHILE")
def _while(context: TfliteContext) -> None:
    context.emit("WHILE", _subgraph(context, "cond"), _subgraph(context, "body"), *context.inputs)
