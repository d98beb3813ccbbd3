"""The messages of inference.proto."""

from collections.abc import Iterator
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from core_ops.errors import Malformed, TooLarge
from service.engine.pool.job import Bytes
from service.protocol.open_inference.protos import POOL, message_classes

CLASSES = message_classes(__package__, "inference.binpb")
SERVICE = POOL.FindServiceByName("inference.GRPCInferenceService")

InferRequest = CLASSES["inference.ModelInferRequest"]
InferResponse = CLASSES["inference.ModelInferResponse"]
INPUTS = InferRequest.DESCRIPTOR.fields_by_name["inputs"].number
RAW_INPUTS = InferRequest.DESCRIPTOR.fields_by_name["raw_input_contents"].number
RAW_OUTPUTS = InferResponse.DESCRIPTOR.fields_by_name["raw_output_contents"].number

_STREAMED = CLASSES["inference.ModelStreamInferResponse"].INFER_RESPONSE_FIELD_NUMBER

_LARGEST_PART = 2**20
_MOST_FIELDS = 20_000
_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}


def parse(name: str, message: bytes) -> Any:
    try:
        return CLASSES[f"inference.{name}"].FromString(message)
    except DecodeError:
        raise _malformed() from None


def serialize(name: str, document: dict[str, Any]) -> bytes:
    """Members of the document that the message has no field for are left out."""
    message = CLASSES[f"inference.{name}"]()
    json_format.ParseDict(document, message, ignore_unknown_fields=True)
    return bytes(message.SerializeToString())


# protobuf copies a bytes field twice each way, so tensors are found and written without it.


def fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each length-delimited field's number, its content, and all of its encoding."""
    end = 0
    for _ in range(_MOST_FIELDS):
        if end == len(message):
            return
        start = end
        tag, content = _varint(message, start)
        if tag & 7 in _FIXED_SIZES:
            end = content + _FIXED_SIZES[tag & 7]
        elif tag & 7 == _DELIMITED:
            size, content = _varint(message, content)
            end = content + size
        else:
            _, end = _varint(message, content)
        if end > len(message):
            raise _malformed()
        if tag & 7 == _DELIMITED:
            yield tag >> 3, message[content:end], message[start:end]
    raise TooLarge(f"the message has {_MOST_FIELDS:,} fields or more, the limit")


def model_named_in(message: Bytes) -> tuple[str, str]:
    """The first two fields, which are strings in every request that names a model."""
    leading = [whole for number, _, whole in fields(memoryview(message)) if number <= 2]
    named = parse("ModelReadyRequest", b"".join(leading))
    return named.name, named.version


def request_part(message: Bytes, name: str) -> Any:
    """An inference request of which only one small field is parsed."""
    wanted = InferRequest.DESCRIPTOR.fields_by_name[name].number
    parts = [whole for number, _, whole in fields(memoryview(message)) if number == wanted]
    if sum(map(len, parts)) > _LARGEST_PART:
        raise TooLarge(f"the request's `{name}` may have {_LARGEST_PART:,} bytes, the limit")
    return parse("ModelInferRequest", b"".join(parts))


def streamed(chunks: list[Bytes]) -> bytes:
    """A ModelStreamInferResponse, from the pieces of the response that it holds."""
    return b"".join([field_heading(_STREAMED, sum(map(len, chunks))), *chunks])


def field_heading(number: int, size: int) -> bytes:
    """What precedes the `size` bytes of a length-delimited field numbered below 16."""
    heading = bytearray([number << 3 | _DELIMITED])
    while size > 127:
        heading.append(size & 127 | 128)
        size >>= 7
    return bytes([*heading, size])


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise _malformed()


def _malformed() -> Malformed:
    return Malformed(
        f"the message is not the protobuf request that this call of {SERVICE.full_name} takes"
    )
