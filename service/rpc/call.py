"""One gRPC call: its id, the key, admission, metrics, the log and its span."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

import grpc
from grpc import StatusCode

from service.engine.admission import SMALL, Ticket
from service.engine.engine import Engine
from service.engine.record import CLIENT_GONE, RequestRecord
from service.protocol.problems import status_of
from service.rpc.reader import MessageReader
from service.rpc.tracing import record_span

_CODES = {
    200: StatusCode.OK,
    400: StatusCode.INVALID_ARGUMENT,
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.NOT_FOUND,
    413: StatusCode.RESOURCE_EXHAUSTED,
    422: StatusCode.INVALID_ARGUMENT,
    429: StatusCode.RESOURCE_EXHAUSTED,
    CLIENT_GONE: StatusCode.CANCELLED,
    503: StatusCode.UNAVAILABLE,
    504: StatusCode.DEADLINE_EXCEEDED,
}
_LONGEST_DETAIL = 600  # it travels percent-encoded in metadata, which clients cap at 8 KiB


class RpcCall(RequestRecord):
    def __init__(self, engine: Engine, context: Any, reader: MessageReader) -> None:
        pairs = context.invocation_metadata() or ()
        self.metadata = {key: value.encode() for key, value in pairs if isinstance(value, str)}
        super().__init__(self.metadata.get("x-request-id"))
        self.engine, self._context, self._reader = engine, context, reader

    async def read(self) -> bytes:
        message = await self._reader.read(self._context)
        self.received = len(message)
        self.stages["read"] = perf_counter() - self.started
        return message

    def admit(self, model: str) -> Ticket:
        """Once its size and its model are known."""
        ticket = self.ticket = self.engine.admit(self.received, model)
        ticket.grow_to(self.received)
        ticket.answer_copies = 2  # the chunks are joined, and gRPC copies that
        ticket.stages.update(self.stages)
        self.stages = ticket.stages
        return ticket

    def authorize(self) -> None:
        offered = self.metadata.get
        self.engine.authorize(offered("authorization", b""), offered("x-api-key", b""))

    def refuse(self, error: Exception) -> int:
        """Ends the call with the error. Returns its HTTP status."""
        refusal = self.refusal(error)
        status = status_of(refusal)
        self._context.set_code(_CODES.get(status, StatusCode.INTERNAL))
        self._context.set_details(refusal.detail[:_LONGEST_DETAIL])
        return status

    async def answer(self, handler: "Handler", is_open: bool) -> None:
        context, message = self._context, None
        try:
            if not is_open:
                self.authorize()
            message, status = await handler(self), 200
        except Exception as error:
            status = self.refuse(error)
        trailers = ("x-request-id", self.id.decode()), ("server-timing", self.timing())
        context.set_trailing_metadata(trailers)
        if message is not None and not await self.write(message):
            context.set_code(StatusCode.CANCELLED)
            return
        self.status = status

    async def write(self, message: bytes) -> bool:
        self.sent, max_wait = len(message), self.engine.settings.client_timeout
        try:
            async with asyncio.timeout(max_wait * (1 + self.sent / SMALL)):
                await self._context.write(message)
        except (TimeoutError, grpc.aio.BaseError, asyncio.InvalidStateError):
            return False
        return True

    def finish(self, path: str, *, is_probe: bool = False) -> None:
        self.status = self.status or CLIENT_GONE
        self.engine.finish(self, path, "gRPC", path, is_probe=is_probe)
        if not is_probe:
            code = _CODES.get(self.status, StatusCode.INTERNAL)
            record_span(self, path, code.name, self.metadata)


Handler = Callable[[RpcCall], Awaitable[bytes]]


def method(
    engine: Engine, reader: MessageReader, path: str, handler: Handler, is_open: bool
) -> Any:
    """To a client it is unary. As a stream, its key is checked before its message is read, and it
    keeps its ticket until the answer has left."""

    async def serve(_: object, context: Any) -> None:
        call = RpcCall(engine, context, reader)
        try:
            await call.answer(handler, is_open)
        finally:
            call.finish(path, is_probe=is_open)

    return grpc.stream_stream_rpc_method_handler(serve)
