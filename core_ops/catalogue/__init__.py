"""An operation's declaration as JSON, for the API, the reference pages and the playground."""

import inspect
from collections.abc import Mapping
from typing import Any

from core_ops import profiles
from core_ops.catalogue import type_choices
from core_ops.catalogue.named_call import Call, counted_in, named
from core_ops.model import Operand, OperandType
from core_ops.profiles import tables
from core_ops.schema import Operation, Output
from core_ops.schema.parameters import REQUIRED, Input, Parameter
from core_ops.wire import operand_to_json
from core_ops.wire.encoding import Json


def is_nnapi(operation: type[Operation]) -> bool:
    return any(row.level for row in operation.types)


def summary(operation: type[Operation]) -> Json:
    return {
        "name": operation.name,
        "summary": _doc(operation).partition("\n\n")[0].replace("\n", " "),
        "feature_level": min((row.level for row in operation.types if row.level), default=None),
    }


def describe(operation: type[Operation]) -> Json:
    """A parameter has either `types` of its own or a `type_variable`, which each row defines."""
    return {
        **summary(operation),
        "description": _description(operation),
        "inputs": [_input(operation, p) for p in operation.input_parameters.values()],
        "outputs": [_output(parameter) for parameter in operation.output_parameters],
        "forms": [[p.name for p in form.parameters] for form in operation.parsed_forms],
        "rows": [
            {
                "types": {
                    variable: [t.name for t in row.types[variable]] for variable in row.types
                },
                "feature_level": row.level,
            }
            for row in operation.types
        ],
        "type_choices": [
            {"types": {variable: t.name for variable, t in types.items()}, "feature_level": level}
            for types, level in type_choices.offered(operation)
        ],
        "takes_empty_tensors": operation.nnapi_empty or not is_nnapi(operation),
        "example": example_request(operation),
    }


def example_call(operation: type[Operation]) -> Call:
    """For an operation whose example is no graph."""
    example, profile = operation.example, profiles.default_for("json")
    profile = profile if is_nnapi(operation) else profile.beyond_nnapi or profile
    return Call(operation, named(operation, example.inputs), list(example.outputs) or None, profile)


def example_request(operation: type[Operation]) -> Json:
    """The `path` and `body` of a request that works."""
    example = operation.example
    if example.graph:
        body = {"graph": example.graph, "inputs": _to_json(example.inputs)}
        return {"path": "/v1/graphs/execute", "body": body}
    call = example_call(operation)
    inputs: Json = {}
    for name, operand in call.inputs.items():
        parameter = call.parameter(name)
        earlier = inputs.get(parameter.name, [])
        inputs[parameter.name] = [*earlier, operand] if parameter.variadic else operand
    body = {"inputs": _to_json(inputs)}
    if example.outputs:
        body["outputs"] = _to_json(list(example.outputs))
    if not is_nnapi(operation):
        body["arithmetic"] = call.profile.name
    return {"path": f"/v1/ops/{operation.name}", "body": body}


def _to_json(value: Any) -> Any:
    if isinstance(value, Operand):
        return operand_to_json(value, as_values=True)
    if isinstance(value, Mapping):
        return {name: _to_json(item) for name, item in value.items()}
    return [_to_json(item) for item in value]


def _doc(operation: type[Operation]) -> str:
    return inspect.cleandoc(operation.__doc__ or "")


def _description(operation: type[Operation]) -> str:
    parts = [_doc(operation).partition("\n\n")[2]]
    if operation.profile_fields:
        parts += tables.rules_table(operation.profile_fields), tables.delegation()
    return "\n\n".join(parts)


def _parameter(parameter: Parameter[Any]) -> Json:
    json: Json = {"name": parameter.name, "description": parameter.doc}
    if isinstance(parameter.type, str):
        json["type_variable"] = parameter.type
    else:
        types = (parameter.type,) if isinstance(parameter.type, OperandType) else parameter.type
        json["types"] = [type.name for type in types]
    return json | {"variadic": parameter.variadic}


def _input(operation: type[Operation], parameter: Input[Any]) -> Json:
    json = _parameter(parameter)
    json |= {"optional": parameter.default is not REQUIRED, "feature_level": parameter.since}
    if others := counted_in(operation, parameter):
        json["counted_in"] = list(others)
    if parameter.transposes:
        json["transposes"] = {name: list(axes) for name, axes in parameter.transposes.items()}
    if isinstance(parameter.default, int | float):
        default = parameter.default
        json["default"] = default if isinstance(default, bool | float) else int(default)
    return json | {k: value for k, value in parameter.constraints().items() if value is not None}


def _output(parameter: Output) -> Json:
    json = _parameter(parameter)
    if parameter.like:
        json["quantized_like"] = parameter.like
    if parameter.fixed:
        json["fixed_quantization"] = {
            type.name: {"scale": scale, "zero_point": zero_point}
            for type, (scale, zero_point) in parameter.fixed.items()
        }
    return json
