"""Each of the client's methods, once, with no I/O: it yields requests and is sent the responses."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote as escape

import httpx

from core_ops.errors import Invalid, NotFound, OpserveError, quote
from core_ops.model import Operand
from core_ops.schema import Operation
from core_ops.wire import parse_outputs
from core_ops.wire.arguments import GraphSource, Inputs, Outputs, Validation, graph_json
from core_ops.wire.encoding import Json
from service.client import arguments, codec
from service.client.codec import Request
from service.client.errors import UnexpectedAnswer, Unreachable, refusal

Result = TypeVar("Result")
Exchange = Generator[Request, httpx.Response, Result]


@dataclass
class Memory:
    """What one client has learnt from its server."""

    signatures: dict[str, type[Operation]] = field(default_factory=dict)
    # By the model's name, and then by its signature's.
    model_inputs: dict[str, dict[str | None, dict[str, Operand]]] = field(default_factory=dict)


def send(request: Request) -> Exchange[httpx.Response]:
    response = yield request
    if not response.is_success:
        raise refusal(response)
    return response


def _fetch(request: Request, required: str) -> Exchange[Json]:
    document = codec.document((yield from send(request)).content)
    if required not in document:
        raise UnexpectedAnswer(f"the answer to {request.path} has no `{required}`")
    return document


def _answer(request: Request) -> Exchange[Json]:
    response = yield from send(request)
    return codec.answer(response.content, response.headers)


def _path(collection: str, name: str) -> str:
    if name in ("", ".", ".."):  # a URL would lose these, and name another route
        raise NotFound(f"{quote(name)} is not a name; GET /v1/{collection} lists them")
    return f"/v1/{collection}/{escape(name, safe='')}"


def operations(memory: Memory) -> Exchange[list[Json]]:
    """The name, summary and feature level of every operation."""
    return list((yield from _fetch(Request("GET", "/v1/ops"), "operations"))["operations"])


def operation(memory: Memory, op: str) -> Exchange[Json]:
    """An operation's parameters, types, arithmetic and example."""
    return (yield from _fetch(Request("GET", _path("ops", op)), "forms"))


def operation_request(
    memory: Memory, op: str, inputs: Inputs, outputs: Outputs, arithmetic: str | None, end: str = ""
) -> Exchange[Request]:
    signature = None
    if arguments.needs_signature(inputs):
        if op not in memory.signatures:
            memory.signatures[op] = arguments.signature((yield from operation(memory, op)))
        signature = memory.signatures[op]
    try:
        typed, declared = arguments.for_operation(inputs, signature), parse_outputs(outputs)
    except OpserveError as error:
        error.locate(op)
        raise
    return codec.post(_path("ops", op) + end, inputs=typed, outputs=declared, arithmetic=arithmetic)


def run(
    memory: Memory,
    op: str,
    inputs: Inputs,
    outputs: Outputs = None,
    *,
    arithmetic: str | None = None,
) -> Exchange[list[Operand]]:
    """Run one operation, with the arguments of `core_ops.run`."""
    request = yield from operation_request(memory, op, inputs, outputs, arithmetic)
    return list((yield from _answer(request))["outputs"])


def validate(
    memory: Memory,
    op: str | Mapping[str, Any],
    inputs: Inputs = (),
    outputs: Outputs = None,
    *,
    arithmetic: str | None = None,
) -> Exchange[Validation]:
    """Check an operation, or a graph given as a dict, without running it."""
    if isinstance(op, str):
        request = yield from operation_request(memory, op, inputs, outputs, arithmetic, "/validate")
    else:
        request = graph_request(op, inputs or {}, arithmetic, "validate")
    answer = yield from _answer(request)
    return Validation(answer["outputs"], answer.get("feature_level"))


def graph_request(
    source: GraphSource, inputs: Inputs, arithmetic: str | None, action: str = "execute"
) -> Request:
    raw = graph_json(source)
    named = arguments.for_graph(inputs, arguments.graph_inputs(raw))
    return codec.post(f"/v1/graphs/{action}", graph=raw, inputs=named, arithmetic=arithmetic)


def run_graph(
    memory: Memory, graph: GraphSource, inputs: Inputs, *, arithmetic: str | None = None
) -> Exchange[dict[str, Operand]]:
    """Run a graph: a dict in the wire format, or the path of such a JSON file."""
    return dict((yield from _answer(graph_request(graph, inputs, arithmetic)))["outputs"])


def models(memory: Memory) -> Exchange[list[Json]]:
    """The models that the server holds."""
    return list((yield from _fetch(Request("GET", "/v1/models"), "models"))["models"])


def model(memory: Memory, name: str) -> Exchange[Json]:
    """A model's inputs, outputs, operations, signatures, state and metadata."""
    return (yield from _fetch(Request("GET", _path("models", name)), "inputs"))


def model_inputs(
    memory: Memory, name: str, *, signature: str | None = None
) -> Exchange[dict[str, Operand]]:
    """The metadata of a model's inputs, by name."""
    description = arguments.of_signature((yield from model(memory, name)), signature)
    declared = arguments.declared_inputs(description)
    memory.model_inputs.setdefault(name, {})[signature] = declared
    return {key: x.shaped(x.shape) for key, x in declared.items()}


def model_request(
    memory: Memory,
    name: str,
    inputs: Inputs,
    arithmetic: str | None,
    signature: str | None = None,
    state: Mapping[str, Operand] | None = None,
) -> Exchange[Request]:
    declared = memory.model_inputs.get(name, {}).get(signature)
    declared = declared or (yield from model_inputs(memory, name, signature=signature))
    return codec.post(
        f"{_path('models', name)}/execute",
        inputs=arguments.for_graph(inputs, declared),
        arithmetic=arithmetic,
        signature=signature,
        state=state,
    )


def _model_answer(memory: Memory, name: str, *call: Any) -> Exchange[Json]:
    was_known = name in memory.model_inputs
    try:
        return (yield from _answer((yield from model_request(memory, name, *call))))
    except Invalid:
        if not was_known:
            raise
    memory.model_inputs.pop(name, None)  # someone may have replaced the model since
    return (yield from _model_answer(memory, name, *call))


def run_model(
    memory: Memory,
    name: str,
    inputs: Inputs,
    *,
    arithmetic: str | None = None,
    signature: str | None = None,
) -> Exchange[dict[str, Operand]]:
    """Run a stored model on a list or a dict. A bare array takes its input's quantization."""
    return dict((yield from _model_answer(memory, name, inputs, arithmetic, signature))["outputs"])


def step_model(
    memory: Memory,
    name: str,
    inputs: Inputs,
    state: Mapping[str, Operand],
    *,
    arithmetic: str | None = None,
    signature: str | None = None,
) -> Exchange[tuple[dict[str, Operand], dict[str, Operand]]]:
    """`run_model` from a state, which is {} at first. Gives the outputs and the next state."""
    answer = yield from _model_answer(memory, name, inputs, arithmetic, signature, state or {})
    if "state" not in answer:
        raise UnexpectedAnswer("the answer has no `state`")
    return dict(answer["outputs"]), dict(answer["state"])


def put_model(memory: Memory, name: str, source: GraphSource | bytes) -> Exchange[Json]:
    """Store a graph, or a model's file given by its path or bytes."""
    if isinstance(source, Mapping):
        body = codec.encode(source)
    else:
        body = source if isinstance(source, bytes) else Path(source).read_bytes()
    kind = "application/json" if body.lstrip()[:1] == b"{" else "application/octet-stream"
    response = yield from send(Request("PUT", _path("models", name), body, {"Content-Type": kind}))
    memory.model_inputs.pop(name, None)
    return codec.document(response.content)


def delete_model(memory: Memory, name: str) -> Exchange[None]:
    """Remove a stored model."""
    yield from send(Request("DELETE", _path("models", name)))
    memory.model_inputs.pop(name, None)


def _health(state: str) -> Exchange[bool]:
    try:
        return (yield Request("GET", f"/v2/health/{state}")).status_code == httpx.codes.OK
    except Unreachable:
        return False


def is_live(memory: Memory) -> Exchange[bool]:
    """Whether the server answers at all."""
    return _health("live")


def is_ready(memory: Memory) -> Exchange[bool]:
    """Whether the server can execute."""
    return _health("ready")
