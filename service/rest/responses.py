"""Sending a large answer at its client's pace."""

import asyncio

from fastapi import Response
from starlette.types import Receive, Scope, Send

from service.engine.admission import SMALL
from service.engine.pool.job import Bytes
from service.settings import MIB

TAKES_VIEWS = "opserve.takes_views"  # in a scope: the server needs no copy as bytes

_PIECE = 2 * MIB


class LargeResponse(Response):
    """A server buffers one piece, and makes the next wait for it. So the request keeps its ticket
    until the last has left, and memory goes back as the client reads."""

    def __init__(self, chunks: list[Bytes], media_type: str, max_wait: float) -> None:
        """`max_wait` is the seconds that the client may take over each 64 KiB."""
        length = {"content-length": str(sum(map(len, chunks)))}
        super().__init__(headers=length, media_type=media_type)
        self._chunks, self._patience = chunks, max_wait

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        head = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **head})
        self._chunks.reverse()
        buffered = 0
        try:
            while True:
                piece = self._next_piece()
                is_last = not piece and not self._chunks
                body = piece if scope.get(TAKES_VIEWS) else bytes(piece)
                message = {"type": "http.response.body", "body": body, "more_body": not is_last}
                async with asyncio.timeout(self._patience * (1 + buffered / SMALL)):
                    await send(message)
                if is_last:
                    break
                buffered = len(piece)
        except TimeoutError:
            self._chunks.clear()  # the server closes a connection whose response is unfinished
        if self.background:
            await self.background()

    def _next_piece(self) -> Bytes:
        chunk = self._chunks.pop() if self._chunks else b""
        if len(chunk) <= _PIECE:
            return chunk
        self._chunks.append(memoryview(chunk)[_PIECE:])
        return memoryview(chunk)[:_PIECE]
