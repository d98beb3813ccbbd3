"""Binary tensors, as the Open Inference Protocol's extension frames them, for /v1 and /v2.

A body is JSON, as long as `LENGTH_HEADER` says, and then the tensors' bytes, back to back, in the
order that the JSON mentions them. In place of `data`, each has `parameters.binary_data_size`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_core import to_json

from core_ops.errors import Invalid, Malformed, quote
from core_ops.wire import parse_json
from core_ops.wire.elements import Bytes

LENGTH_HEADER = "Inference-Header-Content-Length"
MEDIA_TYPE = "application/octet-stream"
SIZE = "binary_data_size"
BINARY_OUTPUT = "binary_data_output"  # in a request's `parameters`: answer in this framing

_ALIGNMENT = 64


class Packed(NamedTuple):
    chunks: list[Bytes]
    json_length: int


def pack(document: Any) -> Packed:
    """Frames each tensor whose `data` is bytes, or a flat view of bytes. Nothing is copied."""
    payloads: list[Bytes] = []
    text = to_json(_detached(document, payloads), inf_nan_mode="strings")
    text += b" " * (-len(text) % _ALIGNMENT)  # so that the receiver can use a tensor where it lies
    return Packed([text, *payloads], len(text))


def unpack(body: Bytes, length_header: str | None) -> Any:
    """The document, with each binary tensor's `data` a view of `body`. Plain JSON works too."""
    text, tail = split(memoryview(body), parse_length(length_header))
    document = parse_json(bytes(text))
    attach(document, tail)
    return document


def parse_length(header: str | None) -> int | None:
    if header is None:
        return None
    if not (header.isascii() and header.isdigit() and len(header) < 20):
        raise Malformed(f"{LENGTH_HEADER} is {quote(header)}; give the JSON's length in bytes")
    return int(header)


def split(body: memoryview, json_length: int | None) -> tuple[memoryview, memoryview]:
    """The JSON, and the tensors' bytes."""
    end = len(body) if json_length is None else json_length
    if end > len(body):
        raise Malformed(
            f"{LENGTH_HEADER} is {end}, but the whole body has {len(body)} bytes;"
            " give the length of the JSON that starts it"
        )
    return body[:end], body[end:]


def attach(document: Any, tail: memoryview) -> None:
    """Give each binary tensor its part of `tail` as `data`. They must use all of it."""
    start = 0
    for name, tensor in tensors(document):
        parameters = tensor.get("parameters")
        if not isinstance(parameters, dict) or SIZE not in parameters:
            continue
        size, left = parameters.pop(SIZE), len(tail) - start
        if type(size) is not int or size < 0:
            raise Invalid(f"{name}: `{SIZE}` must be a whole number, 0 or more", operand=name)
        if tensor.get("data") is not None:
            raise Invalid(f"{name}: it has both `data` and `{SIZE}`; give one", operand=name)
        if size > left:
            advice = "" if tail else f"; {LENGTH_HEADER} must give the JSON's length"
            cause = f"`{SIZE}` is {size}, but {left} bytes are left after the JSON{advice}"
            raise Malformed(f"{name}: {cause}", operand=name)
        tensor["data"] = tail[start : start + size]
        start += size
        if not parameters:
            del tensor["parameters"]
    if start < len(tail):
        raise Malformed(
            f"{len(tail)} bytes follow the JSON, but its tensors' `{SIZE}` add up to {start}"
        )


def tensors(node: Any, name: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """The operands in a document, in its order, each with the name that errors give it."""
    if isinstance(node, dict):
        if _is_tensor(node):
            yield f"input {quote(node['name'])}" if "name" in node else name, node
            return
        for key, child in node.items():
            if isinstance(child, dict | list):
                yield from tensors(child, f"{name}[{quote(key)}]" if name else quote(key)[1:-1])
    elif isinstance(node, list):
        for index, child in enumerate(node):
            if isinstance(child, dict):
                yield from tensors(child, f"{name}[{index}]")


def _is_tensor(node: dict[str, Any]) -> bool:
    """By its values, as an object of operands by name may have any keys."""
    return (
        isinstance(node.get("type"), str)
        or isinstance(node.get("datatype"), str)
        or (isinstance(sized := node.get("parameters"), dict) and type(sized.get(SIZE)) is int)
    )


def _detached(node: Any, payloads: list[Bytes]) -> Any:
    if isinstance(node, list):
        return [_detached(child, payloads) for child in node]
    if not isinstance(node, dict):
        return node
    if not _is_tensor(node):
        return {key: _detached(child, payloads) for key, child in node.items()}
    if not isinstance(node.get("data"), Bytes):
        return node
    tensor = {**node, "parameters": {SIZE: len(node["data"])}}
    payloads.append(tensor.pop("data"))
    return tensor
