"""Tiny single operations, run on the event loop to save the trip to a worker."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from core_ops.errors import OpserveError
from core_ops.kernels.jit import clock
from core_ops.model import Operand
from core_ops.model.limits import LIMITS
from core_ops.runtime import single
from core_ops.runtime.calls import Prepared
from core_ops.schema import Operation
from service.engine import templates
from service.engine.jobs import operations as jobs
from service.protocol.bodies import core_limits
from service.settings import Settings

MAX_BODY_BYTES = 32 * 1024
MAX_WORK = 8192  # elements
_TEMPLATES = 256  # when full it starts afresh, which needs no lock and no bookkeeping


class NotCompiled(Exception):
    """The call is tiny, but this process has yet to load one of its kernels."""


class Inline:
    def __init__(self, settings: Settings) -> None:
        self._limits = core_limits(settings)
        self._templates: dict[object, templates.Template] = {}
        self._loop_thread = threading.get_ident()
        self._loader = ThreadPoolExecutor(1, "kernel-loader")
        self._loading: asyncio.Future[None] | None = None
        clock.LISTENERS.append(self._keep_compiler_off_the_loop)

    def run(self, operation: type[Operation], body: bytes) -> bytes | None:
        """The answer, or None if the call is too much work."""
        if operation.work is Operation.work:
            return None
        skeleton, payloads = templates.split(body)
        template = self._templates.get((operation, skeleton))
        token = LIMITS.set(self._limits)
        try:
            if template:
                try:
                    return _encode(template.run(payloads), template.prepared)
                except (ValueError, OpserveError):
                    pass  # the long way accepts more spellings, and explains a refusal
            return self._bind_and_run(operation, body, skeleton)
        finally:
            LIMITS.reset(token)

    def _bind_and_run(
        self, operation: type[Operation], body: bytes, skeleton: templates.Skeleton
    ) -> bytes | None:
        call, is_binary = jobs.parse_call(memoryview(body), operation.name)
        # Preparing can cost as much as running, so the work is judged before it.
        bound = single.validate(*call)
        if is_binary or not bound.is_complete or bound.work() > MAX_WORK:
            return None
        ready = single.Ready(*call)
        answer = _encode(ready.run(), ready.prepared)
        if template := templates.learn(skeleton, call.inputs, ready):
            if len(self._templates) >= _TEMPLATES:
                self._templates.clear()
            self._templates[operation, skeleton] = template
        return answer

    def load_kernels(self, operation: type[Operation], body: bytes) -> None:
        """Repeat in a thread a call that a worker has answered, and so has compiled to disk."""
        if self._loading is None or self._loading.done():
            loop = asyncio.get_running_loop()
            self._loading = loop.run_in_executor(self._loader, self._repeat, operation, body)

    def close(self) -> None:
        clock.LISTENERS.remove(self._keep_compiler_off_the_loop)
        self._loader.shutdown(wait=False)

    def _repeat(self, operation: type[Operation], body: bytes) -> None:
        with suppress(OpserveError):
            self.run(operation, body)

    def _keep_compiler_off_the_loop(self, started: bool) -> None:
        if started and threading.get_ident() == self._loop_thread:
            raise NotCompiled


def _encode(outputs: list[Operand], prepared: Prepared) -> bytes:
    return b"".join(jobs.encode_result(outputs, prepared.call.level))
