"""Reading calls' messages, which gRPC shows only once they are whole."""

import asyncio
from collections.abc import Callable
from typing import Any

import psutil

from core_ops.errors import DeadlineExceeded, Malformed, Overloaded
from service.engine import host
from service.settings import BYTES_PER_WORKER, Settings

_TIMEOUTS = 6  # gRPC shows no progress within a message, so each gets this many client timeouts
_PERIOD = 0.05


class MessageReader:
    """No call waits for another's message, and one that is still on its way holds no ticket.

    The bytes of unfinished messages cannot be counted, so the process's memory is watched instead.
    If it grows past the budget while some are slow to arrive, all but the oldest are refused.
    """

    def __init__(self, settings: Settings, counted: Callable[[], int]) -> None:
        """`counted` gives the bytes that the process is known to hold for other things."""
        self._counted = counted
        self._seconds = _TIMEOUTS * settings.client_timeout
        self._largest = settings.max_body_bytes
        self._budget = settings.max_body_bytes + BYTES_PER_WORKER
        self._process = psutil.Process()
        self._reading: dict[asyncio.Timeout, None] = {}  # the oldest first
        self._watcher: asyncio.Task[None] | None = None

    async def read(self, context: Any) -> bytes:
        """A call's only message."""
        message = await self.read_next(context, self._seconds)
        if message is None:
            cause = f"gRPC refused it as over {self._largest:,} bytes"
            raise Malformed(f"the call has no message, or {cause}")
        return message

    async def read_next(self, context: Any, seconds: float | None) -> bytes | None:
        """None once the client has sent its last."""
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        timeout = asyncio.timeout(seconds)
        try:
            async with timeout:
                self._reading[timeout] = None
                message = await context.read()
        except TimeoutError:
            if timeout not in self._reading:
                cause = f"the server is receiving {self._budget:,} bytes of messages, its limit"
                raise Overloaded(f"{cause}; try again shortly") from None
            cause = f"the message did not arrive within {self._seconds:g} s"
            raise DeadlineExceeded(cause) from None
        finally:
            self._reading.pop(timeout, None)
        return message if isinstance(message, bytes) else None

    async def _watch(self) -> None:
        start = self._memory()
        while earlier := set(self._reading):
            await asyncio.sleep(_PERIOD)
            slow = [timeout for timeout in self._reading if timeout in earlier]
            if self._memory() - start > self._budget:
                host.release_freed_memory()
            memory = self._memory()
            start = min(start, memory) if slow else memory
            for timeout in slow[1:] if memory - start > self._budget else ():
                if not timeout.expired():
                    del self._reading[timeout]
                    timeout.reschedule(0)

    def _memory(self) -> int:
        return int(self._process.memory_info().rss) - self._counted()
