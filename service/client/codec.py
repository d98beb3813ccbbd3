"""How operands travel in requests and answers. The client and the load tester encode only here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic_core import to_json

from core_ops.errors import OpserveError, quote
from core_ops.model import Operand
from core_ops.wire import operand_to_json, parse_operand
from core_ops.wire.encoding import Json, metadata_to_json, raw_bytes
from service.client.errors import UnexpectedAnswer
from service.protocol import framing

BINARY_FROM = 16 * 2**10  # bytes of tensors in a request


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def post(path: str, **fields: object) -> Request:
    """A request of these fields, which may hold Operands at any depth. None leaves one out.
    If its tensors are large, they and the answer's travel as binary."""
    given = {name: value for name, value in fields.items() if value is not None}
    sizes: list[int] = []

    def with_bytes(operand: Operand) -> Json:
        if operand.data is None or not operand.type.is_tensor:
            return operand_to_json(operand)
        sizes.append(operand.data.nbytes)
        return metadata_to_json(operand) | {"data": raw_bytes(operand.data)}

    call = _plain(given, with_bytes)
    if sum(sizes) < BINARY_FROM:
        return Request("POST", path, encode(given), {"Content-Type": "application/json"})
    return post_binary(path, call)


def post_binary(path: str, call: Json) -> Request:
    """A request whose tensors' `data` is bytes. It asks for a binary answer too."""
    chunks, length = framing.pack(call | {"parameters": {framing.BINARY_OUTPUT: True}})
    headers = {"Content-Type": framing.MEDIA_TYPE, framing.LENGTH_HEADER: str(length)}
    return Request("POST", path, b"".join(chunks), headers)


def encode(value: object) -> bytes:
    """As JSON, with tensors in base64."""
    return to_json(_plain(value, operand_to_json), inf_nan_mode="strings")


def _plain(value: object, spell: Callable[[Operand], Json], name: object = "") -> Any:
    if isinstance(value, Operand):  # a graph's constants come here as their author made them
        return spell(parse_operand(value, f"operand {quote(name)}"))
    if isinstance(value, Mapping):
        return {str(key): _plain(item, spell, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, spell, name) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def document(body: bytes, json_length: str | None = None) -> Json:
    try:
        # A copy, so that the arrays that lie in it can be written to.
        parsed = framing.unpack(bytearray(body) if json_length else body, json_length)
    except OpserveError:
        parsed = None
    if not isinstance(parsed, dict):
        raise UnexpectedAnswer("the answer is not a JSON object; is the URL an opserve server's?")
    return parsed


def answer(body: bytes, headers: Mapping[str, str]) -> Json:
    """An answer whose `outputs`, a list or a dict, and `state` are Operands.

    Header names are lower case.
    """
    parsed = document(body, headers.get(framing.LENGTH_HEADER.lower()))
    outputs = parsed.get("outputs")
    try:
        if isinstance(outputs, list):
            parsed["outputs"] = [parse_operand(x, f"outputs[{i}]") for i, x in enumerate(outputs)]
        elif isinstance(outputs, dict):
            parsed["outputs"] = {name: parse_operand(x, name) for name, x in outputs.items()}
        else:
            raise OpserveError(f"it is {headers.get('content-type', 'JSON')} with no `outputs`")
        if isinstance(state := parsed.pop("state", None), dict):
            parsed["state"] = {name: parse_operand(x, name) for name, x in state.items()}
    except OpserveError as error:
        raise UnexpectedAnswer(f"the answer cannot be read: {error}") from None
    return parsed
