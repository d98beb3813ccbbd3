"""A model on any server of the Open Inference Protocol, over HTTP, with binary tensors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Protocol
from urllib.parse import quote as escape

import httpx
import numpy as np

from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import UNKNOWN, Operand, OperandType
from core_ops.wire.encoding import Json, raw_bytes
from service.client import Client, UnexpectedAnswer, calls
from service.client.codec import Request, post_binary
from service.client.errors import refusal
from service.protocol import framing
from service.protocol.open_inference.datatypes import DATATYPE_OF, PLAIN_TYPES


class RemoteModel(Protocol):
    def inputs(self) -> dict[str, Operand]: ...

    def request(self, inputs: Mapping[str, Operand]) -> Request: ...

    def run(self, request: Request) -> dict[str, Operand]: ...

    @staticmethod
    def read(body: bytes, headers: Mapping[str, str]) -> dict[str, Operand]: ...


class HttpModel:
    def __init__(self, client: Client, name: str) -> None:
        self._client, self._path = client, f"/v2/models/{escape(name, safe='')}"

    def inputs(self) -> dict[str, Operand]:
        response = self._client.carry_out(_send(Request("GET", self._path)))
        with reading():
            tensors = response.json()["inputs"]
            return {x["name"]: declared(x["datatype"], x["shape"]) for x in tensors}

    def request(self, inputs: Mapping[str, Operand]) -> Request:
        tensors = [described(name, x) | {"data": elements(x)} for name, x in inputs.items()]
        return post_binary(f"{self._path}/infer", {"inputs": tensors})

    def run(self, request: Request) -> dict[str, Operand]:
        response = self._client.carry_out(_send(request))
        return self.read(response.content, response.headers)

    @staticmethod
    def read(body: bytes, headers: Mapping[str, str]) -> dict[str, Operand]:
        with reading():
            outputs = framing.unpack(body, headers.get(framing.LENGTH_HEADER.lower()))["outputs"]
            return {x["name"]: received(x["datatype"], x["shape"], x["data"]) for x in outputs}


def _send(request: Request) -> calls.Exchange[httpx.Response]:
    """This protocol gives a refusal's cause as `error`."""
    response = yield request
    if response.is_success:
        return response
    error = refusal(response)
    with suppress(ValueError, LookupError, TypeError):
        error = type(error)(str(response.json()["error"]))
    raise error


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except (OpserveError, ValueError, LookupError, TypeError) as error:
        raise UnexpectedAnswer(f"the server's answer cannot be used: {error}") from None


def declared(datatype: str, shape: Any) -> Operand:
    return Operand(_type(datatype), tuple(UNKNOWN if size < 0 else size for size in shape))


def described(name: str, operand: Operand) -> Json:
    return {"name": name, "datatype": DATATYPE_OF[operand.type].name, "shape": list(operand.shape)}


def elements(operand: Operand) -> bytes:
    return bytes(raw_bytes(np.asarray(operand)))


def received(datatype: str, shape: Any, data: bytes) -> Operand:
    type = _type(datatype)
    return Operand(type).holding(np.frombuffer(data, type.dtype).reshape(tuple(shape)).copy())


def _type(datatype: str) -> OperandType:
    if datatype not in PLAIN_TYPES:
        raise Invalid(f"the load tester has no tensors of {quote(datatype)}")
    return PLAIN_TYPES[datatype]
