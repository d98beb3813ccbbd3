"""The Open Inference Protocol over gRPC. Messages go as ready-made bytes."""

from collections.abc import Mapping
from typing import Any

import grpc
import httpx
from google.protobuf.message import DecodeError

from core_ops.errors import Invalid
from core_ops.model import Operand
from service.client import UnexpectedAnswer, Unreachable
from service.client.codec import Request
from service.loadtest.connection import HttpResponse
from service.loadtest.open_inference import declared, described, elements, reading, received
from service.rpc import messages

_INFER = f"/{messages.SERVICE.full_name}/ModelInfer"
_METADATA = f"/{messages.SERVICE.full_name}/ModelMetadata"
_OPTIONS = [("grpc.max_receive_message_length", -1)]
_PATIENCE = 120  # seconds, as the client's


def _open(api: Any, url: httpx.URL) -> Any:
    """`api` is `grpc` or `grpc.aio`."""
    if url.scheme == "https":
        return api.secure_channel(url.netloc.decode(), grpc.ssl_channel_credentials(), _OPTIONS)
    return api.insecure_channel(url.netloc.decode(), _OPTIONS)


def _metadata(headers: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name.lower(), value) for name, value in headers.items())


def _parse(name: str, message: bytes) -> Any:
    try:
        return messages.CLASSES[f"inference.{name}"].FromString(message)
    except DecodeError:
        raise UnexpectedAnswer(f"the server's answer is not a {name}") from None


class RpcModel:
    def __init__(self, url: httpx.URL, headers: Mapping[str, str], name: str) -> None:
        self._url, self._headers, self._name = url, headers, name

    def inputs(self) -> dict[str, Operand]:
        asked = messages.serialize("ModelMetadataRequest", {"name": self._name})
        tensors = _parse("ModelMetadataResponse", self._call(_METADATA, asked)).inputs
        return {x.name: declared(x.datatype, x.shape) for x in tensors}

    def request(self, inputs: Mapping[str, Operand]) -> Request:
        message = messages.InferRequest(
            model_name=self._name,
            inputs=[described(name, x) for name, x in inputs.items()],
            raw_input_contents=[elements(x) for x in inputs.values()],
        )
        return Request("gRPC", _INFER, message.SerializeToString())

    def run(self, request: Request) -> dict[str, Operand]:
        return self.read(self._call(request.path, request.body), {})

    @staticmethod
    def read(body: bytes, headers: Mapping[str, str]) -> dict[str, Operand]:
        answer = _parse("ModelInferResponse", body)
        with reading():
            pairs = zip(answer.outputs, answer.raw_output_contents, strict=True)
            return {x.name: received(x.datatype, x.shape, data) for x, data in pairs}

    def _call(self, path: str, message: bytes) -> bytes:
        try:
            with _open(grpc, self._url) as channel:
                call = channel.unary_unary(path)
                return bytes(call(message, _PATIENCE, _metadata(self._headers)))
        except grpc.RpcError as error:
            kind = Unreachable if error.code() is grpc.StatusCode.UNAVAILABLE else Invalid
            where = self._url.netloc.decode()
            raise kind(f"gRPC at {where} gave {error.code().name}: {error.details()}") from None


class RpcChannel:
    """One connection, which carries all of a generator process's calls."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        self._channel, self._metadata = _open(grpc.aio, url), _metadata(headers)
        self._infer = self._channel.unary_unary(_INFER)

    def encode(self, request: Request) -> bytes:
        return request.body

    async def exchange(self, message: bytes) -> HttpResponse:
        try:
            return HttpResponse(200, {}, await self._infer(message, metadata=self._metadata))
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                raise ConnectionError from None
            return HttpResponse(error.code().name, {}, b"")

    async def close(self) -> None:
        await self._channel.close()
