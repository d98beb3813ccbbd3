"""The jobs of operations and graphs. Each decodes, runs and encodes in one visit to a worker."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic_core import to_json

from core_ops import ops, profiles
from core_ops.errors import Invalid, OpserveError, TooLarge
from core_ops.model import Operand, storage
from core_ops.model.limits import LIMITS
from core_ops.model.types import C64
from core_ops.profiles import Profile
from core_ops.runtime import program, single
from core_ops.runtime.state import State
from core_ops.schema import Operation
from core_ops.wire import encode_chunks, parse_graph, parse_inputs, parse_operand, parse_outputs
from core_ops.wire.encoding import Json, metadata_to_json, operand_to_json, raw_bytes
from service.engine.pool.job import Chunks, JobResult
from service.protocol import framing
from service.protocol.bodies import aligned, parse_framed
from service.protocol.requests import GraphRequest, OperationRequest, Parameters, RunRequest, Wire

Request = TypeVar("Request", bound=RunRequest)
Outputs = Sequence[Operand] | Mapping[str, Operand]


class Spelling(Enum):
    """How an answer writes its tensors' elements."""

    BASE64 = auto()
    VALUES = auto()
    BINARY = auto()


class CallArguments(NamedTuple):
    """The arguments of `single.Ready` and `single.validate`."""

    operation: type[Operation]
    inputs: single.Arguments
    outputs: single.Declared
    profile: Profile


def run_operation(body: memoryview, name: str, wire: Wire) -> JobResult[Chunks]:
    arguments, spelling = parse_call(body, ops.find(name), wire)
    return run_ready(single.Ready(*arguments), spelling)


def run_ready(ready: single.Ready, spelling: Spelling) -> JobResult[Chunks]:
    if spelling is Spelling.VALUES:
        check_values(ready.prepared.call.results)
    return answer(ready.run(), ready.level, spelling)


def validate_operation(body: memoryview, name: str, wire: Wire) -> JobResult[Chunks]:
    call = single.validate(*parse_call(body, ops.find(name), wire)[0])
    return _metadata(call.results, call.level)


def run_graph(body: memoryview, wire: Wire) -> JobResult[Chunks]:
    request, spelling = parse_request(GraphRequest, body, wire)
    inputs = {} if request.inputs is None else parse_inputs(request.inputs)
    profile = parse_arithmetic(request.arithmetic)
    with program.from_json(request.graph) as graph:
        if spelling is Spelling.VALUES:
            check_values(graph.outputs_for(inputs, profile))
        return answer(*graph.run(inputs, profile), spelling)


def validate_graph(body: memoryview, wire: Wire) -> JobResult[Chunks]:
    request, _ = parse_request(GraphRequest, body, wire)
    inputs = None if request.inputs is None else parse_inputs(request.inputs)
    arithmetic = parse_arithmetic(request.arithmetic)
    outputs, level = program.validate(parse_graph(request.graph), inputs, arithmetic)
    return _metadata(outputs, level)


def echo(body: memoryview) -> JobResult[Chunks]:
    """The body, inflated."""
    return JobResult([body])


def parse_request(model: type[Request], body: memoryview, wire: Wire) -> tuple[Request, Spelling]:
    """The request, and how it wants its answer's tensors."""
    raw = parse_framed(body, wire.json_length)
    try:
        if wire.json_length is not None and isinstance(raw, dict):
            _settle_binary_tensors(raw)
        request = model.parse(raw)
        if (
            request.parameters is None
            or not Parameters.parse(request.parameters).binary_data_output
        ):
            return request, Spelling.VALUES if wire.as_values else Spelling.BASE64
        if wire.as_values:
            raise Invalid(
                f"it asks for both `?values=true` and `{framing.BINARY_OUTPUT}`; drop one"
            )
        return request, Spelling.BINARY
    except OpserveError as error:
        error.locate("the request")
        raise


def _settle_binary_tensors(request: Json) -> None:
    """An input can stay in the job's body. A constant outlives it, in a cached plan."""
    for field, part in request.items():
        for _, tensor in framing.tensors(part):
            if isinstance(data := tensor.get("data"), memoryview):
                tensor["data"] = aligned(data) if field == "inputs" else bytearray(data)


def parse_call(
    body: memoryview, operation: type[Operation], wire: Wire
) -> tuple[CallArguments, Spelling]:
    request, spelling = parse_request(OperationRequest, body, wire)
    try:
        inputs, outputs = parse_inputs(request.inputs), parse_outputs(request.outputs)
        arithmetic = parse_arithmetic(request.arithmetic) or profiles.default_for("json")
    except OpserveError as error:
        error.locate(operation.name)
        raise
    return CallArguments(operation, inputs, outputs, arithmetic), spelling


def parse_arithmetic(name: str | None) -> Profile | None:
    return None if name is None else profiles.named(name)


def answer(
    outputs: Outputs, level: int | None, spelling: Spelling, state: State | None = None
) -> JobResult[Chunks]:
    """A binary answer's `info` is the length of its JSON."""
    parts = {"outputs": outputs} if state is None else {"outputs": outputs, "state": state}
    if spelling is Spelling.BASE64:
        return JobResult(_in_pieces(parts, level))
    if spelling is Spelling.BINARY:
        return JobResult(*framing.pack(_document(parts, level, _with_bytes)))
    check_values(
        x for part in parts.values() for x in (part.values() if isinstance(part, Mapping) else part)
    )
    return JobResult([to_json(_document(parts, level, _with_values), inf_nan_mode="strings")])


def in_values(document: Json) -> Json:
    """A document whose tensors are in base64, with `values` in place of that."""
    tensors = [(name, raw) for name, raw in framing.tensors(document) if "data" in raw]
    operands = [parse_operand(raw, name) for name, raw in tensors]
    check_values(operands)
    for (_, raw), operand in zip(tensors, operands, strict=True):
        del raw["data"]
        raw.update(_with_values(operand))
    return document


def _document(
    parts: Mapping[str, Outputs], level: int | None, describe: Callable[[Operand], Json]
) -> Json:
    described = {
        field: {name: describe(operand) for name, operand in part.items()}
        if isinstance(part, Mapping)
        else [describe(operand) for operand in part]
        for field, part in parts.items()
    }
    return {**described, "feature_level": level}


def _with_bytes(operand: Operand) -> Json:
    if operand.data is None or not operand.type.is_tensor:
        return operand_to_json(operand)
    return {**metadata_to_json(operand), "data": raw_bytes(operand.data)}


def _with_values(operand: Operand) -> Json:
    if operand.data is None or not operand.type.is_tensor:
        return operand_to_json(operand)
    return {
        **metadata_to_json(operand),
        "values": storage.parts(np.asarray(operand)).ravel().tolist(),
    }


def check_values(
    operands: Iterable[Operand],
    whole: str = "the answer",
    advice: str = "leave out `?values=true` to get base64 `data`",
) -> None:
    """Metadata will do, so that a run can be refused before it starts. Unknown sizes pass."""
    count = sum(x.size * (2 if x.type is C64 else 1) for x in operands if x.is_shaped)
    if count > (limit := LIMITS.get().max_values):
        raise TooLarge(
            f"{whole} has {count:,} elements, and `values` may hold {limit:,}, the limit; {advice}"
        )


def _in_pieces(parts: Mapping[str, Outputs], level: int | None) -> Iterator[bytes]:
    """The answer in base64, of which no large tensor is ever copied whole."""
    before = b"{"
    for field, part in parts.items():
        if isinstance(part, list) or not isinstance(part, Mapping):
            opening, closing, entries = b"[", b"]", [(b"", operand) for operand in part]
        else:
            opening, closing = b"{", b"}"
            entries = [(to_json(name) + b":", operand) for name, operand in part.items()]
        yield b'%b"%b":%b' % (before, field.encode(), opening)
        for index, (key, operand) in enumerate(entries):
            yield b"," + key if index else key
            yield from encode_chunks(operand)
        before = closing + b","
    yield b'%b"feature_level":%b}' % (before, b"null" if level is None else b"%d" % level)


def _metadata(outputs: Outputs, level: int | None) -> JobResult[Chunks]:
    return JobResult([to_json(_document({"outputs": outputs}, level, metadata_to_json))])
