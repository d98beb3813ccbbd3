"""The models that are served: their versions and states, and changes to them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager

from core_ops import formats
from core_ops.errors import Invalid, NotFound, OpserveError, Unavailable, either, quote, suggest
from service.engine.loading import Loader, on_disk
from service.engine.model_files import Misplaced, ModelFolder, check_name
from service.engine.pool.job import Bytes
from service.engine.pool.pool import Pool
from service.engine.versions import UNLOADED, GivenFile, Listing, ModelVersion, Source, State
from service.protocol.open_inference.config import VersionPolicy
from service.protocol.problems import Forbidden
from service.settings import Settings

_log = logging.getLogger("opserve")


class ModelStore:
    """Changes happen one at a time. A version stays in the workers until its last request ends."""

    def __init__(self, settings: Settings, pool: Pool) -> None:
        self._settings, self._pool = settings, pool
        self._folder = ModelFolder(settings.models) if settings.models else None
        self._loader = Loader(settings, pool)
        self._models: dict[str, list[ModelVersion]] = {}  # lowest version first
        self._stamps: dict[str, Hashable] = {}  # of the folder's entries, as last applied
        self._awaited: set[str] = set()  # found at start-up, and keeping the server from readiness
        self._lock = asyncio.Lock()
        self._first_load: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._stamps = self._folder.stamps() if self._folder else {}
        found = self._folder.scan() if self._folder else {}
        self._models = {x: [ModelVersion(x, v) for v in found[x].sources] for x in found}
        self._first_load = asyncio.create_task(self._load_all(found))

    def stop_loading(self) -> None:
        if self._first_load:
            self._first_load.cancel()

    def close(self) -> None:
        """Once no worker is left to write to the snapshots."""
        self._loader.snapshots.close()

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

    def using(self, name: str, version: str | None = None) -> AbstractContextManager[ModelVersion]:
        return self.holding(self.ready(name, version))

    @contextmanager
    def holding(self, model: ModelVersion) -> Iterator[ModelVersion]:
        """A ready version, which every worker keeps until the block ends."""
        model.users += 1
        try:
            yield model
        finally:
            model.users -= 1
            self._loader.drop_if_unused(model)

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
            model.config = await on_disk(folder.config, name)
            await self._loader.install(model, content, self._settings.queue_timeout)
            try:
                suffix = formats.catalogue()[model.description["format"]].suffix
                model.version = await on_disk(folder.store, name, suffix, content)
                self._stamps[name] = await on_disk(folder.stamp, name)
                listing = await on_disk(folder.listing, name)
            except BaseException:
                self._loader.retire([model])
                raise
            if listing and model.version in listing.sources:
                model.stamp = listing.sources[model.version].stamp
            older = [m for m in self._models.get(name, ()) if int(m.version) < int(model.version)]
            self._replace(name, _apply_policy(model.config.policy, [*older, model]))
            if model not in self._models[name]:
                self._loader.retire([model])
        return self.find(name, model.version)

    async def delete(self, name: str) -> None:
        folder = self.changeable_folder()
        async with self._changing():
            self.versions(name)
            await on_disk(folder.delete, name)
            self._stamps[name] = await on_disk(folder.stamp, name)
            self._replace(name, [])

    async def load(self, name: str, given: Mapping[str, GivenFile], config: str | None) -> None:
        """Serve the given versions, or else the folder's. If none loads, what is served stays.

        `config` is JSON that takes the place of the folder's configuration.
        """
        folder = self.changeable_folder()
        if given:
            check_name(name)
        async with self._changing():
            if given:
                sources = {version: Source(file) for version, file in given.items()}
                listing = Listing(await on_disk(folder.config, name, config or "{}"), sources)
            else:
                listing = await on_disk(self._listing, folder, name, config)
            versions, error = await self._load_versions(name, listing, is_asked=True)
            if not (error and given):
                self._replace(name, versions)
            if error:
                raise error

    async def changes(self) -> dict[str, Hashable]:
        """The stamps of the entries whose files have changed. That of one that has gone is None."""
        now = await on_disk(self._folder.stamps) if self._folder else {}
        names = sorted(now.keys() | self._stamps.keys())
        return {name: now.get(name) for name in names if now.get(name) != self._stamps.get(name)}

    async def reload(self, name: str, stamp: Hashable) -> None:
        """Apply one of the `changes`, unless the files change again meanwhile."""
        assert self._folder
        async with self._lock:
            current = self._models.get(name, [])
            versions = [] if stamp is None else current  # an empty folder may be filling
            if listing := await on_disk(self._folder.listing, name):
                versions, _ = await self._load_versions(name, listing)
            try:
                if await on_disk(self._folder.stamp, name) == stamp:
                    self._stamps[name] = stamp
                    self._replace(name, versions)
                    if current or versions:
                        served = [model.version for model in _serving(versions)]
                        facts = {"model": name, "serving": served}
                        _log.info("model reloaded", extra={"facts": facts})
            finally:
                self._loader.retire(m for m in versions if m not in self._models.get(name, ()))
            if stamp is None:
                self._stamps.pop(name, None)

    async def unload(self, name: str) -> None:
        """Stop serving a model, and leave its files."""
        self.changeable_folder()
        async with self._changing():
            versions = self.versions(name)
            self._replace(name, [ModelVersion(name, m.version, failure=UNLOADED) for m in versions])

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

    async def _load_all(self, found: dict[str, Listing]) -> None:
        waiting = iter(found)

        async def load_some() -> None:
            for name in waiting:
                await self._load_versions(name, found[name])

        async with self._lock:
            self._awaited = {*found, *await asyncio.to_thread(self._clean_up_folder, found)}
            await asyncio.gather(*(load_some() for _ in range(self._pool.size)))
            for name in found:
                self._note_readiness(name)
        if self._awaited:
            _log.error("not ready", extra={"facts": {"unserved": sorted(self._awaited)}})

    async def _load_versions(
        self, name: str, listing: Listing, *, is_asked: bool = False
    ) -> tuple[list[ModelVersion], OpserveError | None]:
        """The versions that the model should now have, and the refusal if nothing loaded.

        A version that serves stays if its successor fails. Unless a request asks for the load, one
        whose files have not changed stays too.
        """
        current, config = {m.version: m for m in self._models.get(name, ())}, listing.config
        served = _serving(list(current.values()))
        if config.is_unreadable and any(model.config.written for model in served):
            _mark_kept(served, config.warnings[0])
            return list(current.values()), Invalid(config.warnings[0])
        versions: list[ModelVersion] = []
        errors, max_wait = [], self._settings.queue_timeout if is_asked else None
        try:
            for version, source in reversed(listing.sources.items()):
                old = current.get(version)
                model = old if old and old.state is State.LOADING else ModelVersion(name, version)
                model.config = config
                if cause := config.policy.excludes_because(version, len(_serving(versions))):
                    model.failure = cause
                elif old and old.stamp == source.stamp and not is_asked:
                    model = old
                else:
                    errors.append(await self._loader.load(model, source, max_wait))
                    if model.failure and old in served:
                        _mark_kept([old], model.failure)
                        model = old
                    model.stamp = source.stamp
                versions.insert(0, model)
        except BaseException:
            self._loader.retire(model for model in versions if model not in current.values())
            raise
        error = errors[0] if errors and all(errors) else None
        if not _serving(versions):
            error = error or NotFound(f"model {quote(name)} is not served: {versions[-1].reason}")
            _mark_kept(served, error.detail)
            standing = {model.version: model for model in (*versions, *served)}
            versions = [standing[version] for version in sorted(standing, key=int)]
        return versions, error

    def _clean_up_folder(self, found: dict[str, Listing]) -> list[str]:
        """Remove what a killed server left. Returns the names of models that are out of place."""
        self._loader.snapshots.remove_abandoned()
        if not self._folder:
            return []
        self._folder.remove_drafts()
        return [_log_misplaced(file).name for file in self._folder.misplaced(found)]

    def _listing(self, folder: ModelFolder, name: str, config: str | None) -> Listing:
        if name in folder.stamps() and (listing := folder.listing(name, config)):
            return listing
        for file in folder.misplaced(folder.scan()):
            if file.name == name:
                raise NotFound(
                    f"the file of {quote(name)} is misplaced; {_log_misplaced(file).advice}"
                )
        raise self._no_model(name)

    def _note_readiness(self, name: str) -> None:
        versions = self._models.get(name, ())
        is_served = any(model.state is State.READY for model in versions)
        if is_served and not self._settings.strict_readiness:
            self._awaited.clear()
        elif is_served or not versions:
            self._awaited.discard(name)

    def _replace(self, name: str, versions: list[ModelVersion]) -> None:
        self._loader.retire(model for model in self._models.pop(name, ()) if model not in versions)
        if versions:
            self._models[name] = versions
        self._note_readiness(name)

    def _no_model(self, name: str) -> NotFound:
        advice = "GET /v1/models lists them" if self._folder else "the server has no `--models DIR`"
        hint = suggest(name, self._models) or f"; {advice}"
        return NotFound(f"there is no model {quote(name)}{hint}")


def _log_misplaced(file: Misplaced) -> Misplaced:
    facts = {"file": str(file.path), "advice": file.advice}
    _log.warning("model misplaced", extra={"facts": facts})
    return file


def _serving(versions: list[ModelVersion]) -> list[ModelVersion]:
    return [model for model in versions if model.state is State.READY]


def _apply_policy(policy: VersionPolicy, versions: list[ModelVersion]) -> list[ModelVersion]:
    """With those that the policy leaves out marked so."""
    kept: list[ModelVersion] = []
    for model in reversed(versions):
        cause = policy.excludes_because(model.version, len(_serving(kept)))
        kept.insert(0, ModelVersion(model.name, model.version, failure=cause) if cause else model)
    return kept


def _mark_kept(versions: list[ModelVersion], cause: str) -> None:
    for model in versions:
        model.kept_because = cause
        facts = {"model": model.name, "version": model.version, "reason": cause}
        _log.warning("model kept", extra={"facts": facts})
