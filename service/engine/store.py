"""The models that are served: their versions and states, and changes to them."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from core_ops import formats
from core_ops.errors import NotFound, OpserveError, Unavailable, either, quote, suggest
from service.engine.jobs import models as model_jobs
from service.engine.model_files import Misplaced, ModelFolder, check_name
from service.engine.pool.job import Bytes, Job
from service.engine.pool.pool import Pool, Resident
from service.engine.snapshots import Snapshot, Snapshots
from service.protocol.problems import Forbidden
from service.settings import Settings

Result = TypeVar("Result")

_log = logging.getLogger("opserve")
_keys = itertools.count()


class State(StrEnum):
    """The Open Inference Protocol's names."""

    LOADING = "LOADING"
    READY = "READY"
    UNAVAILABLE = "UNAVAILABLE"


class GivenFile(NamedTuple):
    """A model's file that came with a request to load it, and is in no folder."""

    name: str
    content: bytes


@dataclass(eq=False, slots=True)
class ModelVersion:
    name: str
    version: str
    key: int = field(default_factory=_keys.__next__)  # what jobs pass to `model_jobs.held`
    description: dict[str, Any] = field(default_factory=dict)
    resident: Resident | None = None
    snapshot: Snapshot | None = None
    failure: str | None = None
    users: int = 0
    is_retired: bool = False

    @property
    def reason(self) -> str | None:
        """Why it is unavailable."""
        return self.failure or (self.resident.lost_because if self.resident else None)

    @property
    def state(self) -> State:
        if self.reason:
            return State.UNAVAILABLE
        return State.READY if self.resident else State.LOADING


class ModelStore:
    """Changes happen one at a time. A version stays in the workers until its last request ends."""

    def __init__(self, settings: Settings, pool: Pool) -> None:
        self._settings, self._pool = settings, pool
        self._folder = ModelFolder(settings.models) if settings.models else None
        self._snapshots = Snapshots()
        self._models: dict[str, list[ModelVersion]] = {}  # lowest version first
        self._awaited: set[str] = set()  # found at start-up, and keeping the server from readiness
        self._lock = asyncio.Lock()
        self._first_load: asyncio.Task[None] | None = None

    def start(self) -> None:
        files = self._folder.scan() if self._folder else {}
        self._models = {name: [ModelVersion(name, v) for v in files[name]] for name in files}
        self._first_load = asyncio.create_task(self._load_all(files))

    def stop_loading(self) -> None:
        if self._first_load:
            self._first_load.cancel()

    def close(self) -> None:
        """Once no worker is left to write to the snapshots."""
        self._snapshots.close()

    @property
    def not_ready_because(self) -> str | None:
        """Once this is None it stays so: no later change makes a serving replica unready."""
        if self.is_loading:
            return "the models are still loading"
        if not self._awaited:
            return None
        # Health needs no key, so it gives away no names.
        lack = "a model in the folder is not" if self._settings.strict_readiness else "no model is"
        return f"{lack} served; the log and GET /v1/models say why"

    @property
    def is_loading(self) -> bool:
        return self._first_load is None or not self._first_load.done()

    def names(self) -> list[str]:
        return sorted(self._models)

    def index(self) -> list[ModelVersion]:
        return [model for name in self.names() for model in self._models[name]]

    def versions(self, name: str) -> list[ModelVersion]:
        if name not in self._models:
            raise self._no_model(name)
        return self._models[name]

    def find(self, name: str, version: str | None = None) -> ModelVersion:
        """In any state. Without `version`: the highest that is not unavailable, if there is one."""
        versions = self.versions(name)
        if not version:
            return next((model for model in reversed(versions) if not model.reason), versions[-1])
        for model in versions:
            if model.version == version:
                return model
        known = either(model.version for model in versions)
        raise NotFound(f"model {quote(name)} has no version {quote(version)}; use {known}")

    def ready(self, name: str, version: str | None = None) -> ModelVersion:
        model = self.find(name, version)
        if model.reason:
            raise NotFound(f"model {quote(name)} is not served: {model.reason}")
        if not model.resident:
            raise Unavailable(f"model {quote(name)} is still loading; try again shortly")
        return model

    @contextmanager
    def using(self, name: str, version: str | None = None) -> Iterator[ModelVersion]:
        """A ready version, which every worker keeps until the block ends."""
        model = self.ready(name, version)
        model.users += 1
        try:
            yield model
        finally:
            model.users -= 1
            self._drop_if_unused(model)

    def changeable_folder(self) -> ModelFolder:
        if not self._settings.allow_model_changes or not self._folder:
            raise Forbidden(
                "this server does not change its models; start it with"
                " `--models DIR --allow-model-changes`"
            )
        return self._folder

    async def put(self, name: str, content: list[Bytes]) -> ModelVersion:
        """Check and compile a model in every worker, then write it, and only then serve it."""
        folder, model = self.changeable_folder(), ModelVersion(name, "")
        check_name(name)
        async with self._changing():
            await self._install(model, content)
            try:
                suffix = formats.catalogue()[model.description["format"]].suffix
                model.version = await _on_disk(folder.store, name, suffix, content)
            except BaseException:
                self._retire([model])
                raise
            older = [m for m in self._models.get(name, ()) if int(m.version) < int(model.version)]
            self._replace(name, [*older, model])
        return model

    async def delete(self, name: str) -> None:
        folder = self.changeable_folder()
        async with self._changing():
            self.versions(name)
            await _on_disk(folder.delete, name)
            self._replace(name, [])

    async def load(self, name: str, given: Mapping[str, GivenFile] | None = None) -> None:
        """Serve the given versions, or else the folder's. If none loads, what is served stays."""
        folder = self.changeable_folder()
        if given:
            check_name(name)
        async with self._changing():
            files: Mapping[str, Path | GivenFile] | None = given
            if not files:
                files = await _on_disk(self._files_of, folder, name)
            fresh = [ModelVersion(name, version) for version in files]
            try:
                errors = [await self._load_file(model, files[model.version]) for model in fresh]
            except BaseException:
                self._retire(fresh)
                raise
            is_served = not all(model.reason for model in self._models.get(name, ()))
            if not all(errors) or not (is_served or given):
                self._replace(name, fresh)
            if all(errors) and errors[-1]:
                raise errors[-1]

    async def unload(self, name: str) -> None:
        """Stop serving a model, and leave its files."""
        self.changeable_folder()
        async with self._changing():
            versions = self.versions(name)
            self._replace(
                name, [ModelVersion(name, m.version, failure="unloaded") for m in versions]
            )

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        seconds = self._settings.queue_timeout
        try:
            await asyncio.wait_for(self._lock.acquire(), seconds)
        except TimeoutError:
            cause = f"other models have been loading for {seconds:g} s; try again shortly"
            raise Unavailable(cause) from None
        try:
            yield
        finally:
            self._lock.release()

    async def _load_all(self, files: dict[str, dict[str, Path]]) -> None:
        waiting = iter(self.index())

        async def load_some() -> None:
            for model in waiting:
                await self._load_file(model, files[model.name][model.version])

        async with self._lock:
            self._awaited = {*files, *await asyncio.to_thread(self._tidy_up, files)}
            await asyncio.gather(*(load_some() for _ in range(self._pool.size)))
            for name in files:
                self._note_readiness(name)
        if self._awaited:
            _log.error("not ready", extra={"facts": {"unserved": sorted(self._awaited)}})

    def _tidy_up(self, files: dict[str, dict[str, Path]]) -> list[str]:
        """Remove what a killed server left. Returns the names of models that are out of place."""
        self._snapshots.remove_abandoned()
        if not self._folder:
            return []
        self._folder.remove_drafts()
        return [_logged(file).name for file in self._folder.misplaced(files)]

    def _files_of(self, folder: ModelFolder, name: str) -> dict[str, Path]:
        files = folder.scan()
        if name in files:
            return files[name]
        for file in folder.misplaced(files):
            if file.name == name:
                raise NotFound(f"the file of {quote(name)} is misplaced; {_logged(file).advice}")
        raise self._no_model(name)

    def _note_readiness(self, name: str) -> None:
        versions = self._models.get(name, ())
        is_served = any(model.state is State.READY for model in versions)
        if is_served and not self._settings.strict_readiness:
            self._awaited.clear()
        elif is_served or not versions:
            self._awaited.discard(name)

    async def _load_file(self, model: ModelVersion, file: Path | GivenFile) -> OpserveError | None:
        path = file if isinstance(file, Path) else Path(file.name)
        facts = {"model": model.name, "version": model.version, "file": str(path)}
        try:
            await self._install(model, file if isinstance(file, Path) else [file.content])
        except Exception as error:
            is_bug = not isinstance(error, OpserveError)
            refusal = (
                error if isinstance(error, OpserveError) else OpserveError("opserve has a bug")
            )
            refusal.locate(path.name)
            model.failure = facts["reason"] = refusal.detail
            _log.error("model refused", extra={"facts": facts}, exc_info=is_bug)
            return refusal
        warnings = model.description["warnings"]
        _log.info("model ready", extra={"facts": {**facts, "warnings": warnings}})
        return None

    async def _install(self, model: ModelVersion, source: Path | list[Bytes]) -> None:
        body: list[Bytes] = []
        try:
            model.snapshot = await asyncio.to_thread(self._snapshots.take, source)
        except OSError as error:
            body = [await _on_disk(source.read_bytes)] if isinstance(source, Path) else source
            facts = {"model": model.name, "reason": f"no snapshot on disk: {error.strerror}"}
            _log.warning("model kept in memory", extra={"facts": facts})
        resident = Resident(
            load=Job(model_jobs.load_model, (model.key, model.snapshot), body),
            unload=Job(model_jobs.unload_model, (model.key,)),
        )
        patience = None if self.is_loading else self._settings.queue_timeout
        try:
            model.description = await self._pool.install(resident, patience)
        except BaseException:
            _remove_snapshot(model)
            raise
        model.resident = resident

    def _replace(self, name: str, versions: list[ModelVersion]) -> None:
        self._retire([model for model in self._models.pop(name, ()) if model not in versions])
        if versions:
            self._models[name] = versions
        self._note_readiness(name)

    def _retire(self, models: list[ModelVersion]) -> None:
        for model in models:
            model.is_retired = True
            self._drop_if_unused(model)

    def _drop_if_unused(self, model: ModelVersion) -> None:
        if model.is_retired and model.resident and not model.users:
            self._pool.uninstall(model.resident)
            _remove_snapshot(model)

    def _no_model(self, name: str) -> NotFound:
        advice = "GET /v1/models lists them" if self._folder else "the server has no `--models DIR`"
        hint = suggest(name, self._models) or f"; {advice}"
        return NotFound(f"there is no model {quote(name)}{hint}")


def _logged(file: Misplaced) -> Misplaced:
    facts = {"file": str(file.path), "advice": file.advice}
    _log.warning("model misplaced", extra={"facts": facts})
    return file


def _remove_snapshot(model: ModelVersion) -> None:
    if model.snapshot:
        asyncio.get_running_loop().run_in_executor(None, model.snapshot.remove)
        model.snapshot = None


async def _on_disk(action: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return await asyncio.to_thread(action, *arguments)
    except OSError as error:
        raise Unavailable(f"the models folder cannot be used: {error.strerror}") from None
