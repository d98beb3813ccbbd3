"""Ways to give a type to each variable of an operation's rows."""

from collections.abc import Mapping

from core_ops.errors import Invalid, either, quote, suggest_or_list
from core_ops.model import OperandType
from core_ops.schema import Operation, Row

Types = dict[str, OperandType]  # by variable, or by the name of a parameter with its own choice


def offered(operation: type[Operation]) -> list[tuple[Types, int | None]]:
    """Each row once for each type of its first variable, with its feature level."""
    found: dict[tuple[OperandType, ...], tuple[Types, int | None]] = {}
    for row in operation.types:
        for variable, options in list(row.types.items())[:1]:
            for leading in options:
                types = _in_row(row, {variable: leading}, {})
                found.setdefault(tuple(dict.fromkeys(types.values())), (types, row.level))
    return list(found.values())


def completed(operation: type[Operation], asked: Types, current: Types) -> Types:
    """The types that are asked for, and for the other variables as few changes as a row allows."""
    parameters = *operation.input_parameters.values(), *operation.output_parameters
    own = {p.name: p.type for p in parameters if isinstance(p.type, tuple)}
    rows = list(operation.types)
    known = dict.fromkeys([*(variable for row in rows for variable in row.types), *own])
    for name, type in asked.items():
        if name not in known:
            hint = suggest_or_list(name, known)
            raise Invalid(f"`types` has the unknown name {quote(name)}{hint}", operand="types")
        options = own.get(name) or [t for row in rows for t in row.types.get(name, ())]
        if type not in options:
            cause = f"`types` has {type} for {name}; it must be {either(dict.fromkeys(options))}"
            raise Invalid(cause, operand="types", rule="G3")
        rows = [row for row in rows if name in own or type in row.types.get(name, ())]
    choices = [_in_row(row, asked, current) for row in rows]
    return min(choices, key=lambda types: len(current.items() - types.items())) | asked


def is_in_nnapi(operation: type[Operation], types: Types) -> bool:
    rows = (row for row in operation.types if row.level)
    return any(all(types.get(v) in options for v, options in row.types.items()) for row in rows)


def _in_row(row: Row, asked: Mapping[str, OperandType], current: Types) -> Types:
    return {
        variable: next(
            type
            for type in (asked.get(variable), current.get(variable), *asked.values(), options[0])
            if type in options
        )
        for variable, options in row.types.items()
    }
