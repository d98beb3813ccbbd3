"""Tiny single operations, run on the event loop to save the trip to a worker."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from core_ops.errors import OpserveError, TooLarge
from core_ops.kernels.jit import clock
from core_ops.model.limits import LIMITS
from core_ops.runtime import single
from core_ops.schema import Operation
from service.engine.jobs import operations as jobs
from service.engine.pool.job import Bytes, JobResult
from service.protocol.bodies import core_limits
from service.protocol.requests import Wire
from service.settings import Settings

MAX_BODY_BYTES = 32 * 1024
MAX_WORK = 8192  # elements


class NotCompiled(Exception):
    """The call is tiny, but this process has yet to load one of its kernels."""


class Inline:
    def __init__(self, settings: Settings) -> None:
        self._limits = core_limits(replace(settings, threads=1))
        self._loop_thread = threading.get_ident()
        self._loader = ThreadPoolExecutor(1, "kernel-loader")
        self._loading: asyncio.Future[None] | None = None
        clock.LISTENERS.append(self._refuse_to_compile_on_the_loop)

    def run(
        self, operation: type[Operation], body: bytes, wire: Wire
    ) -> JobResult[list[Bytes]] | None:
        """What `jobs.run_operation` answers, or None if the call is too much work."""
        if operation.work is Operation.work:
            return None
        token = LIMITS.set(self._limits)
        try:
            arguments, spelling = jobs.parse_call(memoryview(body), operation, wire)
            try:
                ready = single.Ready(*arguments, max_work=MAX_WORK)
            except TooLarge:
                return None
            chunks, json_length = jobs.run_ready(ready, spelling)
            return JobResult([b"".join(chunks)], json_length)
        finally:
            LIMITS.reset(token)

    def load_kernels(self, operation: type[Operation], body: bytes, wire: Wire) -> None:
        """Repeat in a thread a call that a worker has answered, and so has compiled to disk."""
        if self._loading is None or self._loading.done():
            loop = asyncio.get_running_loop()
            self._loading = loop.run_in_executor(self._loader, self._repeat, operation, body, wire)

    def close(self) -> None:
        clock.LISTENERS.remove(self._refuse_to_compile_on_the_loop)
        self._loader.shutdown(wait=False)

    def _repeat(self, operation: type[Operation], body: bytes, wire: Wire) -> None:
        with suppress(OpserveError):
            self.run(operation, body, wire)

    def _refuse_to_compile_on_the_loop(self, started: bool) -> None:
        if started and threading.get_ident() == self._loop_thread:
            raise NotCompiled
