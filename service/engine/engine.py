"""The one object that every transport talks to."""

import asyncio
import hmac
import time
from functools import partial
from typing import Self

from core_ops.errors import OpserveError
from core_ops.schema import Operation
from service.engine import host, inline
from service.engine.admission import Admission, Ticket
from service.engine.jobs import operations as jobs
from service.engine.metrics import Metrics
from service.engine.open_inference.open_sequences import OpenSequences
from service.engine.open_inference.scheduling import Scheduler
from service.engine.pool.channel import LARGE
from service.engine.pool.job import Bytes, Job, JobResult
from service.engine.pool.pool import ClientGone, Pool
from service.engine.record import CLIENT_GONE, RequestRecord
from service.engine.reloading import Reloader
from service.engine.statistics import Timed, Timing
from service.engine.store import ModelStore
from service.engine.versions import ModelVersion, State
from service.protocol.problems import Unauthorized, status_of
from service.protocol.requests import Wire
from service.settings import BYTES_PER_WORKER, REQUESTS_PER_WORKER, Settings


class Engine:
    """Build and enter it on the event loop that will serve. Leaving it stops the workers."""

    def __init__(self, settings: Settings, pool: Pool | None = None) -> None:
        """`pool` is for a caller that started the workers before it imported this module."""
        if settings.models and not settings.models.is_dir():
            raise NotADirectoryError(f"--models takes a folder, and {settings.models} is not one")
        pool = pool or Pool(settings)
        self.workers = pool.size
        self.settings = settings
        self.is_stopping = False
        self._pool = pool
        self._releasing: asyncio.TimerHandle | None = None
        self._key = settings.api_key.encode() if settings.api_key else None
        self._inline = inline.Inline(settings) if settings.inline else None
        admission = Admission(
            settings.max_requests or REQUESTS_PER_WORKER * pool.size,
            settings.max_bytes_in_flight or min(BYTES_PER_WORKER * pool.size, pool.memory.margin),
            settings.max_body_bytes,
            pool.memory,
        )
        self.admit = admission.admit
        self.models = ModelStore(settings, pool)
        sequences = OpenSequences(settings, self.models)
        self.metrics = Metrics(admission, pool, self.models, sequences)
        self.scheduler = Scheduler(self.run, pool, sequences)
        self.reloader = Reloader(self.models, settings.watch, self.metrics.forget)

    async def __aenter__(self) -> Self:
        try:
            self._pool.start()
            self.models.start()
            self.reloader.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self.is_stopping = True
        self.reloader.stop()
        self.models.stop_loading()
        if self._inline:
            self._inline.close()
        await self._pool.close()
        self.models.close()

    async def run(
        self, job: Job, ticket: Ticket, model: ModelVersion | None = None
    ) -> JobResult[list[Bytes]]:
        """Run a job in a worker that has loaded `model`, and add it to that model's statistics."""
        if not model:
            return await self._pool.run(job, f"job {job.function.__name__}", ticket)
        started, statistics = time.perf_counter(), model.statistics
        try:
            chunks, info = await self._pool.run(job, f"model {model.name}", ticket, model.resident)
        except BaseException as error:
            is_gone = isinstance(error, ClientGone | asyncio.CancelledError)
            status = status_of(error) if isinstance(error, OpserveError) else 500
            statistics.failed(time.perf_counter() - started, CLIENT_GONE if is_gone else status)
            raise
        info, timing = info if isinstance(info, Timed) else (info, Timing(ticket.stages["run"]))
        statistics.succeeded(time.perf_counter() - started, ticket.stages["queue"], timing)
        return JobResult(chunks, info)

    @property
    def held_bytes(self) -> int:
        """Of bodies, answers and the state of sequences, in this process."""
        return self._pool.memory.in_flight + self.scheduler.sequences.bytes

    @property
    def is_starting(self) -> bool:
        return self.models.is_loading or not self._pool.ready_workers

    @property
    def not_ready_because(self) -> str | None:
        return self._cannot_run_because or self.models.not_ready_because

    @property
    def _cannot_run_because(self) -> str | None:
        if self.is_stopping:
            return "the server is stopping"
        return None if self._pool.ready_workers else "no worker is ready yet"

    def model_not_ready_because(self, name: str, version: str | None) -> str | None:
        model = self.models.find(name, version)
        if model.state is not State.READY:
            return model.reason or "it is still loading"
        return self._cannot_run_because

    def finish(
        self, record: RequestRecord, route: str, method: str, path: str, *, is_probe: bool = False
    ) -> None:
        """Give back a request's place, count it under its route's pattern, and perhaps log it."""
        if record.ticket:
            record.ticket.release()
        if record.received + record.sent > LARGE:
            self._release_memory_soon()
        self.metrics.record(route, record)
        if self.settings.access_log or (record.status >= 400 and not is_probe):
            record.log(method, path)

    def _release_memory_soon(self) -> None:
        """A second after the last large request. Sooner, the next would only allocate it again."""
        if self._releasing:
            self._releasing.cancel()
        self._releasing = asyncio.get_running_loop().call_later(1.0, host.release_freed_memory)

    def authorize(self, authorization: bytes, api_key: bytes) -> None:
        """Takes the values of the `Authorization` and `X-API-Key` headers, empty if absent."""
        if self._key is None:
            return
        scheme, _, token = authorization.partition(b" ")
        offered = token.strip() if scheme.lower() == b"bearer" else b"", api_key
        if not any([hmac.compare_digest(key, self._key) for key in offered]):  # noqa: C419
            raise Unauthorized(
                "the API key is missing or wrong; send it as `Authorization: Bearer KEY`"
                " or `X-API-Key: KEY`"
            )

    async def run_operation(
        self,
        operation: type[Operation],
        body: list[Bytes],
        encoding: str | None,
        wire: Wire,
        ticket: Ticket,
    ) -> JobResult[list[Bytes]]:
        """`jobs.run_operation`, without the trip to a worker if the call is tiny."""
        job = Job(jobs.run_operation, (operation.name, wire), body, encoding)
        in_a_worker = partial(self._pool.run, job, f"operation {operation.name}", ticket)
        if not self._inline or encoding or sum(map(len, body)) > inline.MAX_BODY_BYTES:
            return await in_a_worker()
        text, started = b"".join(body), time.perf_counter()
        try:
            result = self._inline.run(operation, text, wire)
        except inline.NotCompiled:
            pass
        else:
            if result is None:
                return await in_a_worker()
            ticket.stages["inline"] = time.perf_counter() - started
            return result
        result = await in_a_worker()
        self._inline.load_kernels(operation, text, wire)
        return result
