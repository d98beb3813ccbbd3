"""Which tensor each file of a dump holds."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from core_ops.errors import Invalid, either, quote
from core_ops.trace.files import SUFFIXES, Content
from core_ops.trace.network import Network, Tensor
from core_ops.trace.tracing import MANIFEST, listed_files

_INDEX = re.compile(r"(?:t|tensor)?[_-]?([0-9]{1,9})", re.IGNORECASE)
_INDEX_AND_NAME = re.compile(r"([0-9]{1,9})[_-](.+)")
_TRUNCATED_FROM = 200  # converters make names longer than the 255 bytes of a file's

# From the strictest. The first under which a file's name is a tensor's decides.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda name: name,
    lambda name: re.sub(r"[/:]", "_", name),
    lambda name: re.sub(r"[\W_]+", "_", name).strip("_"),
    lambda name: re.sub(r"[\W_]+", "", name),
)


class _TensorLookup:
    def __init__(self, network: Network) -> None:
        self.tensors = tensors = network.tensors
        # A runtime numbers its scratch after the file's tensors, so state goes by name alone.
        self._indices = len(tensors) - len(network.state)
        self._by_spelling: list[dict[str, list[Tensor]]] = [defaultdict(list) for _ in _SPELLINGS]
        for spell, table in zip(_SPELLINGS, self._by_spelling, strict=True):
            for tensor in tensors:
                table[spell(tensor.name)].append(tensor)
        for name, tensor in network.aliases.items():
            self._by_spelling[0][name].append(tensor)

    def named(self, stem: str) -> list[Tensor]:
        for spell, table in zip(_SPELLINGS, self._by_spelling, strict=True):
            if (spelt := spell(stem)) and spelt in table:
                return table[spelt]
        if len(stem) < _TRUNCATED_FROM:
            return []
        start = _SPELLINGS[-1](stem)
        longer = [x for name, x in self._by_spelling[-1].items() if name.startswith(start)]
        return [tensor for tensors in longer for tensor in tensors] if start else []

    def numbered(self, stem: str) -> list[Tensor]:
        """`12`, `0012`, `tensor_12`, or `12_` and that tensor's name."""
        found = _INDEX.fullmatch(stem) or _INDEX_AND_NAME.fullmatch(stem)
        if not found or int(found[1]) >= self._indices:
            return []
        tensor = self.tensors[int(found[1])]
        return [tensor] if found.re is _INDEX or tensor in self.named(found[2]) else []

    def candidates(self, file: str, content: Content) -> tuple[list[Tensor], list[Tensor]]:
        """By name and by index. Names have slashes, so leading folders are dropped one by one."""
        stems = [file] if not isinstance(content, bytes) else []
        if file.lower().endswith(SUFFIXES):
            stems.append(file.rpartition(".")[0])
        for stem in stems:
            parts = stem.split("/")
            for start in range(len(parts)):
                rest = "/".join(parts[start:])
                found = self.named(rest), self.numbered(rest)
                if any(found):
                    return found
        return [], []


def match_files(network: Network, files: Mapping[str, Content]) -> dict[str, Tensor | None]:
    """Each file's tensor, or None if it is named after none."""
    lookup = _TensorLookup(network)
    listed = _listed(files, network.tensors)
    options = {
        file: ([], [listed[file]]) if file in listed else lookup.candidates(file, content)
        for file, content in files.items()
        if not listed or file.rpartition("/")[2] != MANIFEST
    }
    # Where names are numbers too, the unambiguous files decide how the rest are read.
    uses_names = any(named and not numbered for named, numbered in options.values())
    uses_indices = any(numbered and not named for named, numbered in options.values())
    varying = set(network.varying)
    matches: dict[str, Tensor | None] = {}
    for file, (named, numbered) in options.items():
        if named and numbered and uses_names != uses_indices:
            found = named if uses_names else numbered
        else:
            found = list(dict.fromkeys(named + numbered))
        if len(found) > 1 and varying.intersection(found):
            raise Invalid(
                f"{quote(file)} is ambiguous: it could be {_either(found)};"
                " name every file by its tensor's index"
            )
        matches[file] = found[0] if found else None
    return matches


def _listed(files: Mapping[str, Content], tensors: list[Tensor]) -> dict[str, Tensor]:
    listed = {}
    for file, content in files.items():
        if file.rpartition("/")[2] == MANIFEST and isinstance(content, bytes):
            for name, index in (listed_files(content) or {}).items():
                if not 0 <= index < len(tensors):
                    cause = f"lists tensor {index}, but the model has {len(tensors)} tensors"
                    raise Invalid(f"{quote(file)} {cause}; is it another model's?")
                listed[file.removesuffix(MANIFEST) + name] = tensors[index]
    return listed


def _either(tensors: Iterable[Tensor]) -> str:
    return either([describe(tensor) for tensor in tensors][:4])


def describe(tensor: Tensor) -> str:
    return f"tensor {tensor.number} ({quote(tensor.name)})"
