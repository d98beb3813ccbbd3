"""What opserve knows of one format of model files."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from core_ops.errors import Invalid, quote
from core_ops.model import Graph, Node, Operand
from core_ops.profiles import Dialect
from core_ops.schema import Operation

Calls = Sequence[tuple[Node, Operation | None]]  # nodes as they were bound, where they could be


@dataclass(frozen=True, slots=True)
class Translation:
    """A translated file. A graph with refusals has only the supported parts."""

    graph: Graph
    operands: Mapping[str, Operand] = field(default_factory=dict)  # with the inferred shapes
    calls: Calls = ()
    signatures: Mapping[str, "Translation"] = field(default_factory=dict)  # of the graph's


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
    translate: Callable[[memoryview, Path | None], Translation]
    # The paths that a file gives for its external data. Check them with `beside`.
    companions: Callable[[memoryview], list[str]] = lambda data: []


def beside(folder: Path, location: str) -> Path:
    """The file that a model names for its external data."""
    relative = Path(location)
    if "\0" not in location and not relative.is_absolute() and ".." not in relative.parts:
        path = Path(os.path.realpath(folder / relative))
        if path.is_relative_to(os.path.realpath(folder)):
            return path
    cause = "external data must lie in the model's folder, and no link may lead out of it"
    raise Invalid(f"its data lies in {quote(location)}; {cause}")
