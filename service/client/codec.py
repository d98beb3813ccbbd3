"""How operands travel in requests and answers. The client and the load tester encode only here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from core_ops.errors import OpserveError
from core_ops.model import Operand
from core_ops.wire import encode_chunks, parse_json, parse_operand
from service.client.errors import UnexpectedAnswer

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def post(path: str, **fields: object) -> Request:
    """A request of these fields, which may hold Operands at any depth. None leaves one out."""
    body = encode({name: value for name, value in fields.items() if value is not None})
    return Request("POST", path, body, {"Content-Type": "application/json"})


def encode(value: object) -> bytes:
    return b"".join(_chunks(value))


def _chunks(value: object) -> Iterator[bytes]:
    if isinstance(value, Operand):
        yield from encode_chunks(value)
    elif isinstance(value, Mapping):
        yield b"{"
        for index, (name, item) in enumerate(value.items()):
            yield b"," * bool(index) + to_json(str(name)) + b":"
            yield from _chunks(item)
        yield b"}"
    elif isinstance(value, list | tuple):
        yield b"["
        for index, item in enumerate(value):
            yield b"," * bool(index)
            yield from _chunks(item)
        yield b"]"
    else:
        yield to_json(value)


def document(body: bytes) -> Json:
    try:
        parsed = parse_json(body)
    except OpserveError:
        parsed = None
    if not isinstance(parsed, dict):
        raise UnexpectedAnswer("the answer is not a JSON object; is the URL an opserve server's?")
    return parsed


def answer(body: bytes, headers: Mapping[str, str]) -> Json:
    """An answer whose `outputs`, a list or a dict, are Operands. Header names are lower case."""
    parsed = document(body)
    outputs = parsed.get("outputs")
    try:
        if isinstance(outputs, list):
            parsed["outputs"] = [parse_operand(x, f"outputs[{i}]") for i, x in enumerate(outputs)]
        elif isinstance(outputs, dict):
            parsed["outputs"] = {name: parse_operand(x, name) for name, x in outputs.items()}
        else:
            raise OpserveError(f"it is {headers.get('content-type', 'JSON')} with no `outputs`")
    except OpserveError as error:
        raise UnexpectedAnswer(f"the answer cannot be read: {error}") from None
    return parsed
