"""The jobs of operations and graphs. Each decodes, runs and encodes in one visit to a worker."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic_core import to_json

from core_ops import ops
from core_ops.errors import OpserveError
from core_ops.model import Arithmetic, Operand
from core_ops.runtime import program, single
from core_ops.schema import Operation
from core_ops.wire import encode_chunks, parse_graph, parse_inputs, parse_outputs
from core_ops.wire.encoding import metadata_to_json
from core_ops.wire.requests import GraphRequest, OperationRequest
from core_ops.wire.strict import WireModel
from service.engine.bodies import parse_body
from service.engine.job import Answer

Request = TypeVar("Request", bound=WireModel)
Outputs = Sequence[Operand] | Mapping[str, Operand]


class Call(NamedTuple):
    """The arguments of `single.Ready` and `single.validate`."""

    operation: type[Operation]
    inputs: single.Arguments
    outputs: single.Declared
    arithmetic: Arithmetic


def run_operation(body: memoryview, name: str) -> Answer:
    ready = single.Ready(*parse_call(body, name))
    return Answer(encode_result(ready.run(), ready.level))


def validate_operation(body: memoryview, name: str) -> Answer:
    call = single.validate(*parse_call(body, name))
    return _metadata([metadata_to_json(result) for result in call.results], call.level)


def run_graph(body: memoryview) -> Answer:
    request = parse_request(GraphRequest, body)
    inputs = {} if request.inputs is None else parse_inputs(request.inputs)
    result = program.run_json(request.graph, inputs, parse_arithmetic(request.arithmetic))
    return Answer(encode_result(*result))


def validate_graph(body: memoryview) -> Answer:
    request = parse_request(GraphRequest, body)
    inputs = None if request.inputs is None else parse_inputs(request.inputs)
    arithmetic = parse_arithmetic(request.arithmetic)
    outputs, level = program.validate(parse_graph(request.graph), inputs, arithmetic)
    return _metadata({name: metadata_to_json(output) for name, output in outputs.items()}, level)


def echo(body: memoryview) -> Answer:
    """The body, inflated."""
    return Answer([body])


def parse_request(model: type[Request], body: memoryview) -> Request:
    raw = parse_body(body)
    try:
        return model.parse(raw)
    except OpserveError as error:
        error.locate("the request")
        raise


def parse_call(body: memoryview, name: str) -> Call:
    operation = ops.find(name)
    request = parse_request(OperationRequest, body)
    try:
        inputs, outputs = parse_inputs(request.inputs), parse_outputs(request.outputs)
        arithmetic = parse_arithmetic(request.arithmetic) or Arithmetic.NNAPI
    except OpserveError as error:
        error.locate(operation.name)
        raise
    return Call(operation, inputs, outputs, arithmetic)


def parse_arithmetic(name: str | None) -> Arithmetic | None:
    return None if name is None else Arithmetic.named(name)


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
