"""Operators that run subgraphs. A subgraph's name is its index in the file."""

from core_ops.errors import Invalid
from core_ops.formats.context import ints
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.model import Operand
from core_ops.model.types import BOOL8


def _subgraph(context: TfliteContext, role: str) -> Operand:
    return context.subgraph(str(context.option(f"{role}_subgraph_index")))


@translates("IF")
def _if(context: TfliteContext) -> None:
    branches = _subgraph(context, "then"), _subgraph(context, "else")
    context.emit("IF", context.input(0), *branches, *context.inputs[1:])


@translates("WHILE")
def _while(context: TfliteContext) -> None:
    context.emit("WHILE", _subgraph(context, "cond"), _subgraph(context, "body"), *context.inputs)


@translates("STABLEHLO_COMPOSITE")
def _composite(context: TfliteContext) -> None:
    """The other options only let a delegate recognize what the decomposition computes."""
    context.no_effect("name", "composite_attributes", "composite_attributes_format", "version")
    context.rewrite("it becomes a CALL of its decomposition")
    context.emit("CALL", _subgraph(context, "decomposition"), *context.inputs)


@translates("STABLEHLO_CASE")
def _case(context: TfliteContext) -> None:
    """An index that names no branch takes the last."""
    numbers = context.option("branch_subgraph_indices", ())
    if len(numbers) not in (1, 2):
        raise Invalid(f"it has {len(numbers)} branches; opserve supports 1 or 2")
    context.rewrite("it becomes an IF")
    is_first = context.compute("EQUAL", context.input(0), ints(0), like=BOOL8)
    first, last = (context.subgraph(str(numbers[place])) for place in (0, -1))
    context.emit("IF", is_first, first, last, *context.inputs[1:])
