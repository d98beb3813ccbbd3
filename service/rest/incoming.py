"""A request's body, on its way from the connection to the app."""

import asyncio
from collections import deque
from collections.abc import Callable

from starlette.types import Message, Receive

_BUFFER = 256 * 1024


class IncomingBody:
    """Each piece is handed on as it was read, where uvicorn would copy it three times."""

    def __init__(self, is_whole: bool, on_room: Callable[[], None]) -> None:
        self.is_whole, self._on_room = is_whole, on_room
        self.pieces: deque[bytes] = deque()
        self._size = 0
        self._is_discarded = self._has_begun = self._has_ended = False
        self._arrival: asyncio.Future[None] | None = None

    @property
    def is_full(self) -> bool:
        return self._size > _BUFFER

    def add(self, piece: bytes, is_last: bool) -> None:
        if piece:
            self.pieces.append(piece)
        self._size += len(piece)
        self.is_whole = is_last
        self._wake()

    def discard(self) -> None:
        """The rest will not come, or is not wanted."""
        self._is_discarded, self._size = True, 0
        self.pieces.clear()
        self._wake()

    async def receive(self, from_uvicorn: Receive) -> Message:
        """ASGI's `receive`. uvicorn's own gives an empty body, and then the disconnection."""
        if self._has_ended:
            while (message := await from_uvicorn())["type"] == "http.request":
                pass
            return message
        if not self._has_begun and not self.is_whole:
            self._has_begun = True
            await from_uvicorn()  # which sends "100 Continue" if the client waits for that
        while not (self.pieces or self.is_whole or self._is_discarded):
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        if self._is_discarded:
            return {"type": "http.disconnect"}
        piece, was_full = self.pieces.popleft() if self.pieces else b"", self.is_full
        self._size -= len(piece)
        self._has_ended = self.is_whole and not self.pieces
        if was_full:
            self._on_room()
        return {"type": "http.request", "body": piece, "more_body": not self._has_ended}

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
