"""What opserve knows of one format of model files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from core_ops.model import Graph
from core_ops.profiles import Dialect


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Format:
    name: str  # as `Graph.format` and a model's description have it
    suffix: str  # of its files, with the dot
    title: str  # in messages and help, such as "a graph in JSON"
    platform: str  # in the Open Inference Protocol
    dialect: Dialect | None  # None leaves it to the profile
    recognizes: Callable[[memoryview], bool]  # by a file's first bytes
    magic: str | None = None  # the bytes that prove it, in words; such formats are tried first
    # Takes the file, and the folder that its external data may be read from, if there is one.
    translate: Callable[[memoryview, Path | None], Graph]
