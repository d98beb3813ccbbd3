"""Capturing a run's tensors, and storing them."""

import io
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from core_ops import profiles
from core_ops.errors import Invalid, quote, suggest
from core_ops.model import Node, Operand
from core_ops.model.limits import check_bytes
from core_ops.profiles import Profile
from core_ops.runtime.program import Inputs, in_order
from core_ops.runtime.state import State
from core_ops.trace.layer import elements
from core_ops.trace.network import Network, Tensor
from core_ops.wire.encoding import metadata_to_json
from core_ops.wire.saving import write_npz

MANIFEST = "manifest.json"
FORMAT, FORMAT_VERSION = "opserve-trace", 1


class Trace(Mapping[str, Operand]):
    """A run's tensors by name, in the order of their operators."""

    def __init__(
        self, network: Network, profile: Profile, tensors: Mapping[Tensor, Operand]
    ) -> None:
        self._network, self._tensors = network, tensors
        self._by_key = {tensor.key: operand for tensor, operand in tensors.items()}
        self.arithmetic = profile.name

    def __getitem__(self, name: str) -> Operand:
        return self._by_key[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return len(self._by_key)

    def manifest(self) -> dict[str, Any]:
        """What a folder's manifest.json holds."""
        operators = self._network.operators
        writers = {y: position for position, op in enumerate(operators) for y in op.outputs}
        entries = [
            {
                "file": _file_name(tensor),
                "index": tensor.number,
                "name": tensor.name,
                "operation": writers.get(tensor),
                "op": operators[writers[tensor]].op if tensor in writers else None,
                **metadata_to_json(operand),
            }
            for tensor, operand in self._tensors.items()
        ]
        header = {"format": FORMAT, "format_version": FORMAT_VERSION}
        return {**header, "arithmetic": self.arithmetic, "tensors": entries}

    def files(self) -> dict[str, bytes]:
        """Each tensor's little-endian, row-major elements, and the manifest, by file name."""
        raw = {_file_name(tensor): elements(x).tobytes() for tensor, x in self._tensors.items()}
        return raw | {MANIFEST: json.dumps(self.manifest(), indent=1).encode()}

    def npz(self) -> bytes:
        """Keyed by name, or all by index if a name is empty, repeated or itself a number."""
        counts = Counter(tensor.name for tensor in self._network.tensors)
        names = [tensor.name for tensor in self._tensors]
        if any(not name or name.isdigit() or counts[name] > 1 or "\0" in name for name in names):
            state = self._network.state.values()
            names = [x.name if x in state else str(x.number) for x in self._tensors]
        stream = io.BytesIO()
        write_npz(stream, zip(names, self._tensors.values(), strict=True))
        return stream.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """To a .npz file, or under any other name to a folder, replacing a trace that is there."""
        target = Path(path)
        if target.suffix.lower() == ".npz":
            target.write_bytes(self.npz())
            return
        target.mkdir(parents=True, exist_ok=True)
        _clear(target)
        for name, data in self.files().items():
            (target / name).write_bytes(data)


def _file_name(tensor: Tensor) -> str:
    return f"{tensor.number}.bin"


def listed_files(manifest: bytes) -> dict[str, int] | None:
    """The tensor in each file of a trace. None if this is some other tool's manifest."""
    try:
        document = json.loads(manifest)
    except (ValueError, RecursionError):
        return None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        return None
    if (version := document.get("format_version")) != FORMAT_VERSION:
        cause = f"has format version {quote(version)}; this opserve reads {FORMAT_VERSION}"
        raise Invalid(f"{MANIFEST} {cause}")
    try:
        return {str(entry["file"]): int(entry["index"]) for entry in document["tensors"]}
    except (KeyError, TypeError, ValueError, OverflowError):
        raise Invalid(f"{MANIFEST} needs `tensors`, each with `file` and `index`") from None


def _clear(folder: Path) -> None:
    """Files left from another run would pass for this one's, and no others may be lost."""
    present = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    listed = listed_files((folder / MANIFEST).read_bytes()) if MANIFEST in present else None
    if others := present - ({MANIFEST, *listed} if listed is not None else set()):
        cause = f"holds {quote(min(others))}, which is no part of a trace"
        raise Invalid(f"{folder} {cause}; give a new or empty folder, or a .npz file")
    for name in present:
        (folder / name).unlink()


def trace(
    network: Network,
    inputs: Inputs,
    tensors: Sequence[str | int] | None,
    arithmetic: str | None,
    state: State,
) -> tuple[Trace, State]:
    """Run once, keeping the tensors with these names or indices, and give the state afterwards."""
    profile = profiles.named(arithmetic) if arithmetic else network.program.profile
    chosen = choose(network, tensors, state)
    wanted, graph = {tensor.key for tensor in chosen}, network.graph
    kept: dict[str, Operand] = {}
    total = 0

    def keep(_: Node | None, outputs: Mapping[str, Operand]) -> None:
        nonlocal total
        for key in wanted & outputs.keys():
            total += outputs[key].nbytes
            check_bytes(total, "the trace")
            kept[key] = outputs[key].holding(np.array(outputs[key].data))

    after = network.observe(inputs, state, keep, profile)
    before = state or network.program.initial_state
    values = *in_order(graph, inputs), *(before[name] for name in graph.carried)
    given = zip(graph.inputs, values, strict=True)
    constants = [
        (key, x) for key in wanted - kept.keys() if (x := network.operands[key]).data is not None
    ]
    keep(None, {key: graph.to_caller(x) for key, x in (*given, *constants) if x})
    return Trace(network, profile, {x: kept[x.key] for x in chosen if x.key in kept}), after


def choose(network: Network, tensors: Sequence[str | int] | None, state: State) -> list[Tensor]:
    """By default, all but constants, among which the initial state counts."""
    if isinstance(tensors, str | int):
        raise Invalid("`tensors` must be a list of names or indices", operand="tensors")
    if tensors is None:
        return [x for x in network.varying if state or x not in network.state.values()]
    return [_find(network, x) for x in tensors]


def _find(network: Network, wanted: str | int) -> Tensor:
    tensors, text = network.tensors, str(wanted)
    found = [] if isinstance(wanted, int) else [x for x in tensors if text in (x.name, x.key)]
    if isinstance(wanted, str) and wanted in network.aliases:
        found = [network.aliases[wanted]]
    found = found or [x for x in tensors if str(x.number) == text]
    if len(found) > 1:
        cause = f"{len(found)} tensors are called {quote(text)}; give an index, such as"
        raise Invalid(f"{cause} {found[0].number}", operand="tensors")
    if not found:
        hint = suggest(text, [x.name for x in tensors[:2000]])
        cause = f"give a name, or an index from 0 to {len(tensors) - 1}"
        raise Invalid(f"there is no tensor {quote(text)}{hint}; {cause}", operand="tensors")
    found = [network.state_of(found[0]) or found[0]]
    operand = network.operands.get(found[0].key)
    if operand is None or operand.type.dtype.kind == "O":
        raise Invalid(f"{quote(text)} holds no elements while the model runs", operand="tensors")
    return found[0]
