"""One version of a model: where it comes from, and its state."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from service.engine.pool.pool import Resident
from service.engine.snapshots import Snapshot
from service.engine.statistics import ModelStatistics
from service.protocol.open_inference.config import ModelConfig

UNLOADED = "unloaded"  # the reason of a version that was taken out on purpose

_keys = itertools.count()


class GivenFile(NamedTuple):
    """A model's file that came with a request to load it, and is in no folder."""

    name: str
    content: bytes


class Source(NamedTuple):
    file: Path | GivenFile
    stamp: Hashable = None  # changes when any file that the version is made of does
    refusal: str | None = None  # why it cannot run, where that shows without reading it


class Listing(NamedTuple):
    """A model, before it is loaded."""

    config: ModelConfig
    sources: dict[str, Source]  # by version, lowest first


class State(StrEnum):
    """The Open Inference Protocol's names."""

    LOADING = "LOADING"
    READY = "READY"
    UNAVAILABLE = "UNAVAILABLE"


@dataclass(eq=False, slots=True)
class ModelVersion:
    name: str
    version: str
    key: int = field(default_factory=_keys.__next__)  # what jobs pass to `model_jobs.program_of`
    config: ModelConfig = field(default_factory=ModelConfig)
    stamp: Hashable = None  # of the last source that was tried for it
    description: dict[str, Any] = field(default_factory=dict)
    statistics: ModelStatistics = field(default_factory=ModelStatistics)
    resident: Resident | None = None
    snapshot: Snapshot | None = None
    failure: str | None = None
    kept_because: str | None = None  # what was wrong with the files that should have replaced it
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

    @property
    def warnings(self) -> list[str]:
        kept = f"the folder has changed, but this still serves as it was: {self.kept_because}"
        own = self.description.get("warnings", self.config.warnings)
        return [*own, kept] if self.kept_because else list(own)
