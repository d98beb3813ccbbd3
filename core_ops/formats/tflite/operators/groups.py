"""Operators that fold segments or sliding windows."""

import numpy as np

from core_ops.errors import Invalid
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.retyping import AS_STORED, emit_retyped
from core_ops.kernels.reduction.groups import Reducer
from core_ops.model import Operand, OperandType
from core_ops.model.types import BOOL8, I32

_SEGMENT_REDUCERS = {
    "SUM": Reducer.SUM,
    "PROD": Reducer.PRODUCT,
    "MAX": Reducer.MAXIMUM,
    "MIN": Reducer.MINIMUM,
}
# In the order of the schema's ReduceWindowFunction, from 1.
_WINDOW_REDUCERS = {
    "ADD": Reducer.SUM,
    "MUL": Reducer.PRODUCT,
    "MINIMUM": Reducer.MINIMUM,
    "MAXIMUM": Reducer.MAXIMUM,
    "AND": Reducer.MINIMUM,
    "OR": Reducer.MAXIMUM,
}
_AS_INTEGERS = {**AS_STORED, BOOL8: Operand(OperandType.TENSOR_INT8)}


@translates(*(f"UNSORTED_SEGMENT_{name}" for name in _SEGMENT_REDUCERS))
def _segments(context: TfliteContext) -> None:
    reducer = _SEGMENT_REDUCERS[context.name.removeprefix("UNSORTED_SEGMENT_")]
    context.emit("SEGMENT_REDUCE", context.input(0), context.input(1), context.number(2), reducer)


@translates("SEGMENT_SUM")
def _sorted_segments(context: TfliteContext) -> None:
    context.rewrite("the number of segments is computed from the highest id")
    highest = context.compute("REDUCE_MAX", context.input(1), ints([0]), True, like=I32)
    highest = context.compute("MAXIMUM", highest, ints([-1]), like=I32)
    count = context.compute("ADD", highest, ints([1]), 0, like=I32)
    context.emit("SEGMENT_REDUCE", context.input(0), context.input(1), count, Reducer.SUM)


def _window_reducer(context: TfliteContext, name: str) -> int:
    if name not in _WINDOW_REDUCERS:
        raise Invalid("it must add, multiply, take a maximum or a minimum, or be an and or an or")
    if name in ("AND", "OR") and context.type(0) is not BOOL8:
        raise Invalid(f"it is a logical {name.lower()} of {context.stored(0).type}, not of BOOL")
    return _WINDOW_REDUCERS[name]


@translates("REDUCE_WINDOW")
def _windows(context: TfliteContext) -> None:
    name = dict(enumerate(_WINDOW_REDUCERS, 1)).get(context.option("reduce_function"), "")
    settings = *map(context.indices, (2, 3, 4)), _window_reducer(context, name)
    emit_retyped(
        context, _AS_INTEGERS, "REDUCE_WINDOW", context.input(0), context.input(1), *settings
    )


def _body(context: TfliteContext) -> str:
    """The name of its one operator, as `_WINDOW_REDUCERS` has it. LiteRT looks no further."""
    number = context.option("body_subgraph_index")
    operators = context.subgraphs[number].operators if 0 < number < len(context.subgraphs) else []
    if len(operators) != 1 or operators[0].is_custom:
        raise Invalid("its body must be a subgraph of one operator")
    name = operators[0].name.removeprefix("STABLEHLO_").removeprefix("LOGICAL_")
    return "MUL" if name == "MULTIPLY" else name


@translates("STABLEHLO_REDUCE_WINDOW")
def _padded_windows(context: TfliteContext) -> None:
    rank, x, initial = len(context.shape(0)), context.input(0), context.input(1)
    padding = np.array(context.option("padding") or [0] * 2 * rank)
    if set(context.option("base_dilations") or ()) - {1}:
        raise Invalid("its option `base_dilations` is not all ones, which opserve does not support")
    if padding.size != 2 * rank or (padding < 0).any():
        raise Invalid("its option `padding` must have two amounts of 0 or more for each axis")
    if padding.any():
        context.rewrite("its padding becomes a PAD_V2")
        x = context.compute("PAD_V2", x, ints(padding.reshape(-1, 2)), context.number(1), like=x)
    names = "window_dimensions", "window_strides", "window_dilations"
    settings: list[NodeInput] = [ints(context.option(name) or [1] * rank) for name in names]
    reducer = _window_reducer(context, _body(context))
    emit_retyped(context, _AS_INTEGERS, "REDUCE_WINDOW", x, initial, *settings, reducer)
