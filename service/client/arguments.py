"""Python values as typed operands, by what the server says of its operations and models."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from core_ops.errors import Invalid, quote
from core_ops.model import Operand, OperandType
from core_ops.model.graph import cannot_run, no_such_signature
from core_ops.schema import Operation, Row
from core_ops.schema.binding import as_operands
from core_ops.schema.forms import Form, by_position
from core_ops.schema.parameters import REQUIRED, Input, TypeSpec
from core_ops.schema.rows import RowChooser
from core_ops.wire import parse_graph, parse_operand
from core_ops.wire.arguments import NUMBERS, Inputs, as_arguments, as_collection, keyed
from core_ops.wire.arrays import as_declared
from core_ops.wire.encoding import Json


def needs_signature(inputs: Inputs) -> bool:
    """A number's type, and whether a named list is one tensor or several, depend on it."""
    inputs = as_collection(inputs)
    if isinstance(inputs, Mapping):
        return any(isinstance(x, (*NUMBERS, list, tuple)) for x in inputs.values())
    return any(isinstance(x, NUMBERS) for x in inputs)


def signature(description: Json) -> type[Operation]:
    """The forms and rows of `GET /v1/ops/{OP}` as a declaration that cannot run, so that numbers
    are typed by the same code as in `core_ops.run`."""
    rows = tuple(_row(json) for json in description["rows"])
    parameters = {json["name"]: _parameter(json, rows) for json in description["inputs"]}
    forms = [Form(tuple(parameters[name] for name in names)) for names in description["forms"]]

    class Signature(Operation):
        input_parameters, parsed_forms, types = parameters, forms, rows

    return Signature


def _parameter(json: Json, rows: Sequence[Row]) -> Input[Any]:
    types = tuple(map(OperandType.named, json.get("types", ())))
    spec: TypeSpec = json.get("type_variable") or (types[0] if len(types) == 1 else types)
    default = None if json["optional"] else REQUIRED
    parameter: Input[Any] = Input(spec, "", default=default)
    parameter.is_value = not any(type.is_tensor for type in RowChooser(rows).accepted(parameter))
    parameter.name, parameter.variadic = json["name"], json["variadic"]
    return parameter


def _row(json: Json) -> Row:
    types = {name: list(map(OperandType.named, names)) for name, names in json["types"].items()}
    return Row(level=json["feature_level"], prepare=_runs_on_the_server, **types)


def _runs_on_the_server(call: Operation) -> NoReturn:
    raise TypeError("a signature only types arguments")


def for_operation(inputs: Inputs, operation: type[Operation] | None) -> Inputs:
    """`operation` is there if `needs_signature` said so."""
    given = as_arguments(inputs, operation.input_parameters if operation else {})
    if not operation:
        return given
    if isinstance(given, list):
        return as_operands(operation, given)
    form, arguments = by_position(operation.parsed_forms, given)
    typed = as_operands(operation, arguments, form)
    for parameter, operand in zip(form.spread(len(typed)) or (), typed, strict=True):
        if isinstance(given.get(parameter.name), NUMBERS):
            given[parameter.name] = operand
    return given


def of_signature(description: Json, name: str | None) -> Json:
    """The part of `GET /v1/models/{name}` for a signature, or all of it for none."""
    if name is None:
        return description
    signatures = {json["name"]: json for json in description.get("signatures", ())}
    if name not in signatures:
        raise no_such_signature(name, list(signatures))
    if refusals := signatures[name]["unsupported"]:
        raise cannot_run(refusals, name)
    return dict(signatures[name])


def declared_inputs(description: Json) -> dict[str, Operand]:
    """The inputs of `GET /v1/models/{name}`."""
    return {
        json["name"]: parse_operand({k: v for k, v in json.items() if k != "name"}, json["name"])
        for json in description["inputs"]
    }


def graph_inputs(raw: object) -> dict[str, Operand]:
    """The inputs of a graph in the wire format."""
    graph = parse_graph(raw)
    for name in set(graph.inputs) - graph.operands.keys():
        raise Invalid(f"graph: the input {quote(name)} is not among `operands`", operand=name)
    return {name: graph.operands[name] for name in graph.inputs}


def for_graph(inputs: Inputs, declared: Mapping[str, Operand]) -> dict[str, Operand | None]:
    """By name. A bare array takes its input's type and quantization."""
    named = keyed(list(declared), as_collection(inputs))
    return {name: as_declared(value, declared[name], name) for name, value in named.items()}
