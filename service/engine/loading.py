"""Bringing a version of a model into the workers, and out of them."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from core_ops.errors import Invalid, OpserveError, Unavailable
from service.engine.jobs import models as model_jobs
from service.engine.pool.job import Bytes, Job
from service.engine.pool.pool import Pool, QueuePolicy, Resident
from service.engine.snapshots import Snapshots
from service.engine.versions import ModelVersion, Source
from service.settings import Settings

Result = TypeVar("Result")

_log = logging.getLogger("opserve")


class Loader:
    """`max_wait` is the seconds that a load may wait for a worker."""

    def __init__(self, settings: Settings, pool: Pool) -> None:
        self._settings, self._pool = settings, pool
        self.snapshots = Snapshots()

    async def load(
        self, model: ModelVersion, source: Source, max_wait: float | None
    ) -> OpserveError | None:
        """Logs how it went. A refusal becomes the version's `failure`."""
        file = source.file
        path = file if isinstance(file, Path) else Path(file.name)
        facts = {"model": model.name, "version": model.version, "file": str(path)}
        try:
            if source.refusal:
                raise Invalid(source.refusal)
            await self.install(model, file if isinstance(file, Path) else [file.content], max_wait)
        except Exception as error:
            is_bug = not isinstance(error, OpserveError)
            refusal = OpserveError("opserve has a bug")
            if isinstance(error, OpserveError):
                refusal = error
            if not source.refusal:
                refusal.locate(path.name)
            model.failure = refusal.detail
            logged = {**facts, "reason": refusal.detail, "warnings": model.warnings}
            _log.error("model refused", extra={"facts": logged}, exc_info=is_bug)
            return refusal
        _log.info("model ready", extra={"facts": {**facts, "warnings": model.warnings}})
        return None

    async def install(
        self, model: ModelVersion, source: Path | list[Bytes], max_wait: float | None
    ) -> None:
        """Returns once every worker has checked, compiled and warmed it."""
        body: list[Bytes] = []
        try:
            model.snapshot = await asyncio.to_thread(self.snapshots.take, source)
        except OSError as error:
            body = [await on_disk(source.read_bytes)] if isinstance(source, Path) else source
            facts = {"model": model.name, "reason": f"no snapshot on disk: {error.strerror}"}
            _log.warning("model kept in memory", extra={"facts": facts})
        resident = Resident(
            load=Job(model_jobs.load_model, (model.key, model.snapshot, model.config), body),
            unload=Job(model_jobs.unload_model, (model.key,)),
        )
        try:
            model.description = await self._pool.install(resident, max_wait)
        except BaseException:
            _remove_snapshot(model)
            raise
        resident.policy, model.resident = self._queue_policy(model), resident
        if ignored := model.description["configuration"]["warnings"]:
            logged = {"model": model.name, "version": model.version, "warnings": ignored}
            _log.warning("configuration not honoured", extra={"facts": logged})

    def retire(self, models: Iterable[ModelVersion]) -> None:
        for model in models:
            model.is_retired = True
            self.drop_if_unused(model)

    def drop_if_unused(self, model: ModelVersion) -> None:
        if model.is_retired and model.resident and not model.users:
            self._pool.uninstall(model.resident)
            _remove_snapshot(model)

    def _queue_policy(self, model: ModelVersion) -> QueuePolicy:
        batching = model.config.dynamic_batching
        if not batching:
            return QueuePolicy()
        policy = QueuePolicy(max_waiting=batching.max_queue_size, max_wait=batching.timeout)
        if not model.description["configuration"]["dynamic_batching"]:
            return policy
        most = model.config.max_batch_size
        # Waiting for a batch to fill must never make a request time out.
        delay = min(batching.delay, (batching.timeout or self._settings.queue_timeout) / 2)
        enough = min([most, *batching.preferred_sizes])
        return policy._replace(max_rows=most, enough_rows=enough, delay=delay)


def _remove_snapshot(model: ModelVersion) -> None:
    if model.snapshot:
        asyncio.get_running_loop().run_in_executor(None, model.snapshot.remove)
        model.snapshot = None


async def on_disk(action: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return await asyncio.to_thread(action, *arguments)
    except OSError as error:
        raise Unavailable(f"the models folder cannot be used: {error.strerror}") from None
