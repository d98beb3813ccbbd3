"""One request and its response, on bare ASGI."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter

import numpy as np
from starlette.types import Message, Receive, Scope, Send

from core_ops.errors import quote
from service.engine.admission import SMALL, Ticket
from service.engine.engine import Engine
from service.engine.pool.channel import LARGE
from service.engine.pool.job import Answer, Bytes, Job, Reply
from service.engine.pool.pool import ClientGone
from service.engine.record import RequestRecord
from service.protocol import framing
from service.rest.problems import HttpRefusal, Response

HAS_ARRIVED = "has_arrived"  # in a scope's state: the whole body came with the headers
RECEIVE_INTO = "receive_into"  # there too: reads the rest of the body into a buffer
HOLD_HEAD = "hold_head"  # and this: sends the response's head only with its body

_ENCODINGS = {b"gzip": "gzip", b"x-gzip": "gzip", b"deflate": "deflate", b"identity": None}
_JSON_LENGTH = framing.LENGTH_HEADER.lower().encode()
_BINARY = (b"content-type", framing.MEDIA_TYPE.encode())
_CLOSE = (b"connection", b"close")


def framed(reply: Reply) -> Response:
    """The response for a job whose `info` is the length of its JSON, if binary tensors follow."""
    if reply.info is None:
        return Response(reply.chunks)
    return Response(reply.chunks, 200, [_BINARY, (_JSON_LENGTH, b"%d" % reply.info)])


class Exchange(RequestRecord):
    """Reading the body takes a ticket from the engine; the gate gives it back."""

    def __init__(self, engine: Engine, scope: Scope, receive: Receive, send: Send) -> None:
        self.engine, self.scope, self._receive, self._send = engine, scope, receive, send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        super().__init__(self.headers.get(b"x-request-id"))
        self.encoding: str | None = None
        self._is_read = False

    @property
    def json_length(self) -> int | None:
        """Of the inflated body's JSON, if binary tensors follow it."""
        header = self.headers.get(_JSON_LENGTH)
        return None if header is None else framing.parse_length(header.decode("latin-1"))

    async def read(self) -> tuple[list[Bytes], Ticket]:
        """Admit the request, and only then read its body, which is still in `self.encoding`."""
        if encoding := self.headers.get(b"content-encoding"):
            self.encoding = _encoding(encoding)
        size = int(self.headers.get(b"content-length", 0))
        ticket = self.ticket = self.engine.admit(size)
        ticket.until_gone, self.stages = self._receive, ticket.stages
        if self.scope["state"].get(HAS_ARRIVED):  # so it needs no timer
            chunks: list[Bytes] = [await self._next_chunk()]
            ticket.grow_to(self.received)
        else:
            chunks = await self._read_in_time(ticket, size)
        self.stages["read"] = perf_counter() - self.started
        return chunks, ticket

    async def run(self, function: Callable[..., Answer], *arguments: object) -> Reply:
        """Read the body, and call `function(body, *arguments)` in a worker."""
        body, ticket = await self.read()
        return await self.engine.run(Job(function, arguments, body, self.encoding), ticket)

    async def respond(self, response: Response) -> None:
        chunks, status, headers = response
        size = sum(map(len, chunks))
        headers = [*headers, (b"content-length", b"%d" % size)] if status != 204 else []
        is_unread = not self._is_read and self._has_body()
        must_drain = is_unread and status != 408 and self._will_close()
        if is_unread and not self.ticket and b"expect" in self.headers:
            headers.append(_CLOSE)  # the body may never come, so nothing can follow it
        if size and self.scope["method"] != "HEAD":
            self.scope["state"][HOLD_HEAD]()
        await self.send({"type": "http.response.start", "status": status, "headers": headers})
        self.sent = size
        if size <= SMALL and not must_drain:
            await self._send({"type": "http.response.body", "body": b"".join(chunks)})
        elif await self._stream(chunks):
            if must_drain:
                await self._discard_body()
            await self._send({"type": "http.response.body"})

    async def send(self, message: Message) -> None:
        """ASGI's `send`, adding the headers that every response has."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [
                *message.get("headers", ()),
                (b"x-request-id", self.id),
                (b"server-timing", self.timing().encode()),
                (b"x-content-type-options", b"nosniff"),
            ]
        else:
            self.sent += len(message.get("body", b""))
        await self._send(message)

    async def _read_in_time(self, ticket: Ticket, size: int) -> list[Bytes]:
        chunks: list[Bytes] = []
        patience, milestone = self.engine.settings.client_timeout, SMALL

        def note_progress(more: int) -> None:
            nonlocal milestone
            self.received += more
            if self.received >= milestone and not timeout.expired():
                milestone = self.received + SMALL
                timeout.reschedule(asyncio.get_running_loop().time() + patience)

        try:
            async with asyncio.timeout(patience) as timeout:
                while not self._is_read:
                    chunks.append(await self._next_chunk())
                    ticket.grow_to(self.received)
                    note_progress(0)
                    # In pieces, a very large body can be freed as it is handed to its worker.
                    if self.received + SMALL < size <= LARGE:
                        chunks.append(await self._rest(size, note_progress))
        except TimeoutError:
            cause = f"the body came too slowly; send {SMALL:,} bytes or more every {patience:g} s"
            raise HttpRefusal(408, cause, [_CLOSE]) from None
        return chunks

    async def _rest(self, size: int, on_progress: Callable[[int], None]) -> memoryview:
        # A bytearray would be zeroed. At the body's size, the next such request reuses the block.
        rest = np.empty(size, np.uint8).data[self.received :]
        await self.scope["state"][RECEIVE_INTO](rest, on_progress)
        if self.received < size:
            raise ClientGone
        self._is_read = True
        return rest

    async def _next_chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientGone
        chunk: bytes = message["body"]
        self.received += len(chunk)
        self._is_read = not message["more_body"]
        return chunk

    async def _stream(self, chunks: list[Bytes]) -> bool:
        """Each send waits for the one before to leave, so the ticket covers what is buffered."""
        patience, buffered = self.engine.settings.client_timeout, 0
        chunks.append(b"")
        chunks.reverse()
        try:
            while chunks:
                chunk = chunks.pop()
                async with asyncio.timeout(patience * (1 + buffered / SMALL)):
                    await self._send(
                        {"type": "http.response.body", "body": chunk, "more_body": True}
                    )
                buffered = len(chunk)
        except TimeoutError:
            return False
        return True

    def _has_body(self) -> bool:
        return b"transfer-encoding" in self.headers or b"content-length" in self.headers

    def _will_close(self) -> bool:
        """On a connection that stays open, uvicorn skips an unread body by itself."""
        asked = b"close" in self.headers.get(b"connection", b"").lower()
        return asked or self.scope["http_version"] == "1.0" or self.engine.is_stopping

    async def _discard_body(self) -> None:
        """Closing with bytes unread resets the connection, and the client loses the answer."""
        with suppress(TimeoutError, ClientGone):
            async with asyncio.timeout(self.engine.settings.client_timeout):
                while not self._is_read:
                    await self._next_chunk()


def _encoding(header: bytes) -> str | None:
    if header.lower() not in _ENCODINGS:
        raise HttpRefusal(
            415,
            f"the Content-Encoding {quote(header.decode('latin-1'))} is not supported;"
            " use gzip, deflate or none",
            [(b"accept-encoding", b"gzip, deflate")],
        )
    return _ENCODINGS[header.lower()]
