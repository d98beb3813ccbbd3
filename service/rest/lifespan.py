"""An app's engine, from its start to its stop."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from service.engine.engine import Engine


class Lifespan:
    """A mounted app gets no lifespan events. Its engine starts with its first request instead, and
    stops when the event loop does."""

    def __init__(self, running: Callable[[], AbstractAsyncContextManager[Engine]]) -> None:
        self.engine: Engine | None = None
        self._running = running
        self._task: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def __call__(self, app: object) -> AsyncIterator[None]:
        try:
            await self.start()
            yield
        finally:
            if task := self._task:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task

    async def start(self) -> Engine:
        """The engine, once it has started. Raises what kept it from starting."""
        if self._task is None:
            self._started: asyncio.Future[Engine] = asyncio.get_running_loop().create_future()
            # In a context of its own, or it would keep that of the request that started it.
            self._task = asyncio.create_task(self._run(), context=contextvars.Context())
        return await asyncio.shield(self._started)

    async def _run(self) -> None:
        try:
            async with self._running() as self.engine:
                self._started.set_result(self.engine)
                await asyncio.Future()
        except Exception as error:
            if self._started.done():
                raise
            self._started.set_exception(error)
        finally:
            self._started.cancel()
            self.engine = self._task = None
