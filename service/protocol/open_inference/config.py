"""A model's configuration, as plain data. `config_file` reads one from Triton's config.pbtxt."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Dims = tuple[int, ...]  # -1 is a size that varies


class VersionPolicy(NamedTuple):
    """By default, every version is served."""

    latest: int | None = None
    specific: frozenset[int] | None = None

    def excludes_because(self, version: str, newer_served: int) -> str | None:
        """A newer version that does not load takes no place among the latest."""
        if self.specific is not None and int(version) not in self.specific:
            return "the `version_policy` does not list it"
        if self.latest is not None and newer_served >= self.latest:
            return f"the `version_policy` keeps only the latest {self.latest}"
        return None


class TensorConfig(NamedTuple):
    """Its shapes leave out the batch axis, if `max_batch_size` is above 0."""

    datatype: str | None = None  # as the protocol names it, such as FP32
    dims: Dims | None = None  # as clients see it
    reshape: Dims | None = None  # as the model sees it, where that differs
    labels: tuple[str, ...] = ()


class SuppliedTensor(NamedTuple):
    """A tensor that the configuration supplies, without the batch axis."""

    datatype: str
    dims: Dims
    data: bytes | Literal["zero", "random"]


class Warmup(NamedTuple):
    name: str
    rows: int
    inputs: Mapping[str, SuppliedTensor]


class DynamicBatching(NamedTuple):
    delay: float  # seconds that a request may wait for others
    preferred_sizes: tuple[int, ...]  # a batch of one of these waits no longer
    max_queue_size: int  # 0 is no limit
    timeout: float | None  # seconds in the queue


class Control(NamedTuple):
    """An input of the model that the server fills for each request of a sequence."""

    input: str
    kind: str  # START, END, READY or CORRID
    false_true: tuple[float, ...]  # the two values of a flag


class SequenceState(NamedTuple):
    """An output of the model that is its input in the sequence's next request."""

    input: str
    output: str
    datatype: str
    dims: Dims
    initial: SuppliedTensor | None


class SequenceBatching(NamedTuple):
    idle_seconds: float | None
    controls: tuple[Control, ...]
    states: tuple[SequenceState, ...]


@dataclass(frozen=True, slots=True)
class ModelConfig:
    """The default is that of a model without a configuration."""

    written: Mapping[str, Any] = field(default_factory=dict)  # all of it, as Triton's JSON
    warnings: tuple[str, ...] = ()  # each names something that is not honoured
    is_unreadable: bool = False  # so all of it is left out
    refusal: str | None = None  # why no version can run
    filename: str | None = None
    policy: VersionPolicy = field(default_factory=VersionPolicy)
    max_batch_size: int = 0
    inputs: Mapping[str, TensorConfig] = field(default_factory=dict)
    outputs: Mapping[str, TensorConfig] = field(default_factory=dict)
    warmups: tuple[Warmup, ...] = ()
    dynamic_batching: DynamicBatching | None = None
    sequence_batching: SequenceBatching | None = None


def ignored(setting: str, cause: object) -> str:
    """A warning."""
    return f"config.pbtxt: `{setting}` is ignored: {cause}"
