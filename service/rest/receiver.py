"""The rest of a large body, read from the socket straight into its place."""

import asyncio
from collections.abc import Callable


class Receiver(asyncio.BufferedProtocol):
    """Stands in for a connection's protocol until `buffer` is full. It reads nothing beyond."""

    def __init__(
        self,
        connection: asyncio.Protocol,
        buffer: memoryview,
        on_progress: Callable[[int], None],
        on_end: Callable[[], None],
    ) -> None:
        self._connection, self._on_progress, self._on_end = connection, on_progress, on_end
        self._rest = buffer

    def let_go(self) -> None:
        """uvloop keeps a replaced protocol, and so would keep an idle connection's body."""
        self._rest, self._on_progress = memoryview(b""), lambda _: None

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._rest

    def buffer_updated(self, nbytes: int) -> None:
        self._rest = self._rest[nbytes:]
        self._on_progress(nbytes)
        if not self._rest:
            self._on_end()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.connection_lost(exc)
        self._on_end()

    def pause_writing(self) -> None:
        self._connection.pause_writing()

    def resume_writing(self) -> None:
        self._connection.resume_writing()
