"""The state that a caller hands back, checked against its model."""

from collections.abc import Mapping

from core_ops.errors import Invalid, either, quote, suggest
from core_ops.model import Graph, Operand
from core_ops.model.operand import merge_shapes
from core_ops.wire import parse_operand
from core_ops.wire.strict import json_kind

State = Mapping[str, Operand]  # all of a model's variables by name, or none for the initial ones


def checked_state(graph: Graph, given: object) -> State:
    """From operands or their JSON, by name."""
    if not isinstance(given, Mapping):
        cause = f"`state` is {json_kind(given)}; give an object of operands by name, or {{}}"
        raise Invalid(cause, operand="state")
    known = list(graph.state)
    for name in given.keys() - graph.state.keys():
        has = f"; use {either(map(quote, known[:20]))}" if known else "; it has none, so give {}"
        hint = suggest(name, known[:2000]) or has
        raise Invalid(f"the model has no state {quote(name)}{hint}", operand=str(name))
    if not given:
        return {}
    return {name: _checked(name, given.get(name), x.declared) for name, x in graph.state.items()}


def _checked(name: str, value: object, declared: Operand) -> Operand:
    operand = None if value is None else parse_operand(value, f"state {quote(name)}")
    if operand is None:
        cause = "is missing; give all of the state, or {} for the initial one"
    elif operand.data is None:
        cause = "is only metadata; give `data` or `values`"
    elif (
        operand.type is not declared.type
        or operand.quantization != declared.quantization
        or merge_shapes(declared.shape, operand.shape) is None
    ):
        cause = f"is {operand}; it must be {declared}"
    else:
        return operand
    raise Invalid(f"state {quote(name)} {cause}", operand=name)
