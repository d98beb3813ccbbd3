"""IF and WHILE. A subgraph's name is its index in the file."""

import numpy as np

from core_ops.formats.tflite.context import OperatorContext, translates
from core_ops.model import Operand
from core_ops.model.types import SUBGRAPH


def _subgraph(context: OperatorContext, role: str) -> Operand:
    return Operand(SUBGRAPH, (), np.array(str(context.option(f"{role}_subgraph_index")), object))


@translates("IF")
def _if(context: OperatorContext) -> None:
    context.emit(
        "IF",
        context.input(0),
        _subgraph(context, "then"),
        _subgraph(context, "else"),
        *context.inputs[1:],
    )


@translates("WHILE")
def _while(context: OperatorContext) -> None:
    context.emit("WHILE", _subgraph(context, "cond"), _subgraph(context, "body"), *context.inputs)
