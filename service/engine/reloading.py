"""Following the models folder: every `--watch` seconds, and when asked."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from core_ops.errors import Unavailable
from service.engine.store import ModelStore

_log = logging.getLogger("opserve")
_STABLE_SECONDS = 0.2  # for which changed files must stay the same; a copy may be under way


class Reloader:
    def __init__(
        self, store: ModelStore, period: float | None, on_removed: Callable[[str], None]
    ) -> None:
        self._store, self._period, self._on_removed = store, period or None, on_removed
        self._is_asked = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._follow())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def check_soon(self) -> None:
        self._is_asked.set()

    async def _follow(self) -> None:
        has_failed = False
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._period):
                    await self._is_asked.wait()
            self._is_asked.clear()
            try:
                await self._check_folder()
                has_failed = False
            except Exception as error:  # what is served stays
                if not has_failed:
                    is_bug, facts = not isinstance(error, Unavailable), {"reason": str(error)}
                    _log.error("reload failed", extra={"facts": facts}, exc_info=is_bug)
                has_failed = True

    async def _check_folder(self) -> None:
        """Until every change is stable and has been applied."""
        earlier = await self._store.changes()
        while earlier:
            await asyncio.sleep(_STABLE_SECONDS)
            changes = await self._store.changes()
            for name, stamp in changes.items():
                if (name, stamp) in earlier.items():
                    await self._store.reload(name, stamp)
                    if name not in self._store.names():
                        self._on_removed(name)
            earlier = await self._store.changes()
