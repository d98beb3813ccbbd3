"""The jobs of operations and graphs. Each decodes, runs and encodes in one visit to a worker."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic import StrictBool
from pydantic_core import to_json

from core_ops import ops, profiles
from core_ops.errors import OpserveError
from core_ops.model import Operand
from core_ops.profiles import Profile
from core_ops.runtime import program, single
from core_ops.schema import Operation
from core_ops.wire import encode_chunks, parse_graph, parse_inputs, parse_outputs
from core_ops.wire.encoding import Json, metadata_to_json, operand_to_json, raw_bytes
from core_ops.wire.requests import GraphRequest, OperationRequest
from core_ops.wire.strict import WireModel
from service.engine.pool.job import Answer
from service.protocol import framing
from service.protocol.bodies import aligned, parse_framed

Request = TypeVar("Request", bound=WireModel)
Outputs = Sequence[Operand] | Mapping[str, Operand]


class Call(NamedTuple):
    """The arguments of `single.Ready` and `single.validate`."""

    operation: type[Operation]
    inputs: single.Arguments
    outputs: single.Declared
    profile: Profile


class _Parameters(WireModel):
    binary_data_output: StrictBool = False


def run_operation(body: memoryview, name: str, json_length: int | None) -> Answer:
    call, is_binary = parse_call(body, name, json_length)
    ready = single.Ready(*call)
    return answer(ready.run(), ready.level, is_binary)


def validate_operation(body: memoryview, name: str, json_length: int | None) -> Answer:
    call = single.validate(*parse_call(body, name, json_length)[0])
    return _metadata([metadata_to_json(result) for result in call.results], call.level)


def run_graph(body: memoryview, json_length: int | None) -> Answer:
    request, is_binary = parse_binary_request(GraphRequest, body, json_length)
    inputs = {} if request.inputs is None else parse_inputs(request.inputs)
    result = program.run_json(request.graph, inputs, parse_arithmetic(request.arithmetic))
    return answer(*result, is_binary)


def validate_graph(body: memoryview, json_length: int | None) -> Answer:
    request, _ = parse_binary_request(GraphRequest, body, json_length)
    inputs = None if request.inputs is None else parse_inputs(request.inputs)
    arithmetic = parse_arithmetic(request.arithmetic)
    outputs, level = program.validate(parse_graph(request.graph), inputs, arithmetic)
    return _metadata({name: metadata_to_json(output) for name, output in outputs.items()}, level)


def echo(body: memoryview) -> Answer:
    """The body, inflated."""
    return Answer([body])


def parse_request(model: type[Request], body: memoryview) -> Request:
    return parse_binary_request(model, body, None)[0]


def parse_binary_request(
    model: type[Request], body: memoryview, json_length: int | None
) -> tuple[Request, bool]:
    """The request, and whether it asks for binary tensors in its answer."""
    raw, is_binary = parse_framed(body, json_length), False
    try:
        if isinstance(raw, dict):
            if (parameters := raw.pop("parameters", None)) is not None:
                is_binary = _Parameters.parse(parameters).binary_data_output
            if json_length is not None:
                _settle_binary_tensors(raw)
        return model.parse(raw), is_binary
    except OpserveError as error:
        error.locate("the request")
        raise


def _settle_binary_tensors(request: Json) -> None:
    """An input can stay in the job's body. A constant outlives it, in a cached plan."""
    for field, part in request.items():
        for _, tensor in framing.tensors(part):
            if isinstance(data := tensor.get("data"), memoryview):
                tensor["data"] = aligned(data) if field == "inputs" else bytearray(data)


def parse_call(body: memoryview, name: str, json_length: int | None = None) -> tuple[Call, bool]:
    operation = ops.find(name)
    request, is_binary = parse_binary_request(OperationRequest, body, json_length)
    try:
        inputs, outputs = parse_inputs(request.inputs), parse_outputs(request.outputs)
        arithmetic = parse_arithmetic(request.arithmetic) or profiles.default_for("json")
    except OpserveError as error:
        error.locate(operation.name)
        raise
    return Call(operation, inputs, outputs, arithmetic), is_binary


def parse_arithmetic(name: str | None) -> Profile | None:
    return None if name is None else profiles.named(name)


def answer(outputs: Outputs, level: int | None, is_binary: bool) -> Answer:
    """A binary answer's `info` is the length of its JSON."""
    if not is_binary:
        return Answer(encode_result(outputs, level))
    described = (
        {name: _with_bytes(output) for name, output in outputs.items()}
        if isinstance(outputs, Mapping)
        else [_with_bytes(output) for output in outputs]
    )
    return Answer(*framing.pack({"outputs": described, "feature_level": level}))


def _with_bytes(operand: Operand) -> Json:
    if operand.data is None or not operand.type.is_tensor:
        return operand_to_json(operand)
    return {**metadata_to_json(operand), "data": raw_bytes(operand.data)}


def encode_result(outputs: Outputs, level: int | None) -> Iterator[bytes]:
    """The contract's answer, in pieces."""
    if isinstance(outputs, list) or not isinstance(outputs, Mapping):
        opening, closing, entries = b"[", b"]", [(b"", output) for output in outputs]
    else:
        opening, closing = b"{", b"}"
        entries = [(to_json(name) + b":", output) for name, output in outputs.items()]
    yield b'{"outputs":' + opening
    for index, (key, output) in enumerate(entries):
        yield b"," + key if index else key
        yield from encode_chunks(output)
    yield b'%b,"feature_level":%b}' % (closing, b"null" if level is None else b"%d" % level)


def _metadata(outputs: Any, level: int | None) -> Answer:
    return Answer([to_json({"outputs": outputs, "feature_level": level})])
