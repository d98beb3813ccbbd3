"""One gRPC call: its id, the key, admission, metrics and the log, as for an HTTP request."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

import grpc
from grpc import StatusCode

from core_ops.errors import DeadlineExceeded, Malformed
from service.engine.admission import SMALL
from service.engine.engine import Engine
from service.engine.pool.job import Bytes, Chunks, Job, JobResult
from service.engine.record import CLIENT_GONE, RequestRecord
from service.protocol.problems import status_of

_CODES = {
    400: StatusCode.INVALID_ARGUMENT,
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.NOT_FOUND,
    413: StatusCode.RESOURCE_EXHAUSTED,
    422: StatusCode.INVALID_ARGUMENT,
    429: StatusCode.RESOURCE_EXHAUSTED,
    503: StatusCode.UNAVAILABLE,
    504: StatusCode.DEADLINE_EXCEEDED,
}
_LONGEST_DETAIL = 600  # it travels percent-encoded in metadata, which clients cap at 8 KiB
_READERS = 8  # messages read at once, as no budget of bytes can count them until they are whole
_READ_TIMEOUTS = 6  # gRPC shows no progress within a message, so each gets this many in all


class Call(RequestRecord):
    def __init__(self, engine: Engine, context: Any, readers: asyncio.Semaphore) -> None:
        pairs = context.invocation_metadata() or ()
        self.metadata = {key: value.encode() for key, value in pairs if isinstance(value, str)}
        super().__init__(self.metadata.get("x-request-id"))
        self.engine, self._context, self._readers = engine, context, readers

    async def read(self) -> list[Bytes]:
        """Admitted by count before it is read, and by size, which gRPC hides until then, after."""
        ticket = self.ticket = self.engine.admit(0)
        self.stages = ticket.stages
        message = await self.glance()
        ticket.grow_to(self.received)
        self.stages["read"] = perf_counter() - self.started
        return [message]

    async def glance(self) -> bytes:
        """The message of a call that, like a GET, is answered at once and needs no place."""
        seconds = _READ_TIMEOUTS * self.engine.settings.client_timeout
        try:
            async with asyncio.timeout(seconds), self._readers:
                message = await self._context.read()
        except TimeoutError:
            raise DeadlineExceeded(f"the message did not arrive within {seconds:g} s") from None
        if not isinstance(message, bytes):
            limit = self.engine.settings.max_body_bytes
            raise Malformed(f"the call has no message, or gRPC refused it as over {limit:,} bytes")
        self.received = len(message)
        return message

    async def run(
        self, function: Callable[..., JobResult[Chunks]], body: list[Bytes], *more: object
    ) -> JobResult[list[Bytes]]:
        assert self.ticket
        return await self.engine.run(Job(function, more, body), self.ticket)

    async def answer(self, handler: "Handler", is_open: bool) -> None:
        context, message = self._context, None
        try:
            if not is_open:
                offered = self.metadata.get
                self.engine.authorize(offered("authorization", b""), offered("x-api-key", b""))
            message, status = await handler(self), 200
        except Exception as error:
            refusal = self.refusal(error)
            status = status_of(refusal)
            context.set_code(_CODES.get(status, StatusCode.INTERNAL))
            context.set_details(refusal.detail[:_LONGEST_DETAIL])
        trailers = ("x-request-id", self.id.decode()), ("server-timing", self.timing())
        context.set_trailing_metadata(trailers)
        if message is not None and not await self._write(message):
            context.set_code(StatusCode.CANCELLED)
            return
        self.status = status

    async def _write(self, message: bytes) -> bool:
        self.sent, patience = len(message), self.engine.settings.client_timeout
        try:
            async with asyncio.timeout(patience * (1 + self.sent / SMALL)):
                await self._context.write(message)
        except (TimeoutError, grpc.aio.BaseError, asyncio.InvalidStateError):
            return False
        return True


Handler = Callable[[Call], Awaitable[bytes]]


def method(engine: Engine, path: str, handler: Handler, is_open: bool) -> Any:
    """To a client it is unary. As a stream, it is let in before its message has been read, and
    keeps its place until the answer has left."""
    readers = asyncio.Semaphore(_READERS)

    async def serve(_: object, context: Any) -> None:
        call = Call(engine, context, readers)
        try:
            await call.answer(handler, is_open)
        finally:
            call.status = call.status or CLIENT_GONE
            engine.finish(call, path, "gRPC", path)

    return grpc.stream_stream_rpc_method_handler(serve)
