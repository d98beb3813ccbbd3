"""The folder of models: NAME.SUFFIX and NAME/VERSION/model.SUFFIX, with any format's suffix.

A model of the second kind may have Triton's NAME/config.pbtxt.
"""

import os
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from core_ops import formats
from core_ops.errors import Invalid, either, quote
from service.engine import leftovers
from service.engine.pool.job import Bytes
from service.engine.versions import Listing, Source
from service.protocol.open_inference import config_file
from service.protocol.open_inference.config import ModelConfig, ignored
from service.protocol.problems import Forbidden

ONLY_VERSION = "1"  # of a model that is a single file

_STORABLE_NAME = re.compile(r"\w[\w.+-]{0,127}", re.ASCII)
_VERSION = re.compile(r"[0-9]{1,18}")
_DRAFT = re.compile(r"\.[0-9a-f]+\.draft")
_DEEPEST = 3  # folders down, in the search for files that are out of place


class Misplaced(NamedTuple):
    """A model's file that is not served where it is."""

    name: str
    path: Path
    advice: str


class ModelFolder:
    """`root` may be a link that is switched from release to release, so it is never resolved."""

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def scan(self) -> dict[str, Listing]:
        return {name: listing for name in self._names() if (listing := self.listing(name))}

    def stamps(self) -> dict[str, Hashable]:
        """For each entry, a value that changes with its files, or with where its links lead."""
        return {name: self.stamp(name) for name in self._names()}

    def stamp(self, name: str) -> Hashable:
        """None if there is no such entry."""
        single, folder = _candidates(self._root, name), self._root / name
        if not single and not os.path.isdir(folder):
            return None
        return _stamp([*single, *_walk(folder, _DEEPEST)])

    def config(self, name: str, given: str | None = None) -> ModelConfig:
        """The folder's, or else one that is given as JSON."""
        folder = self._root / name
        return config_file.read(folder) if given is None else config_file.from_json(given, folder)

    def listing(self, name: str, given_config: str | None = None) -> Listing | None:
        folder, config = self._root / name, self.config(name, given_config)
        single, numbered = _candidates(self._root, name), self._version_folders(name)
        files = self._versions(name, config.filename)
        if single and not files:
            return Listing(config, {ONLY_VERSION: Source(single[0], self.stamp(name))})
        shared = _stamp(
            x for x in _walk(folder, _DEEPEST) if not any(map(x.is_relative_to, numbered))
        )
        is_configured, sources = bool(config.written or config.is_unreadable), {}
        for place in numbered or [folder / ONLY_VERSION]:
            path, stamp = files.get(place.name), (shared, _stamp(_walk(place, _DEEPEST)))
            foreign = None if path else _foreign_model(place)
            if path or foreign or is_configured:
                refusal = config.refusal or (None if path else _lacks_file(config, foreign))
                sources[place.name] = Source(path or foreign or place, stamp, refusal)
        if (wanted := config.filename) and not all(
            path.is_relative_to(folder / version / wanted) for version, path in files.items()
        ):
            cause = f"a version lacks {quote(wanted)}, and its `model` file is served"
            warnings = *config.warnings, ignored("default_model_filename", cause)
            config = replace(config, warnings=warnings)
        return Listing(config, sources) if sources else None

    def misplaced(self, served: dict[str, Listing]) -> Iterator[Misplaced]:
        """`served` is what `scan` found."""
        by_suffix = {format.suffix: format for format in formats.catalogue().values()}
        for path in _walk(self._root, _DEEPEST):
            (top, *below), suffix = path.relative_to(self._root).parts, path.suffix.lower()
            name, format = top if below else path.stem, by_suffix.get(suffix)
            sources = served[name].sources if name in served else {}
            versions = {v: x.file for v, x in sources.items() if isinstance(x.file, Path)}
            versions = {version: file for version, file in versions.items() if os.path.isfile(file)}
            if not format or path.name.startswith(".") or path in versions.values():
                continue
            if below and not format.magic and path.stem.lower() != "model":
                continue  # any other .json file may hold labels or settings
            is_numbered = len(below) > 1 and _VERSION.fullmatch(below[0])
            version = below[0] if is_numbered else ONLY_VERSION
            advice = f"move it to {name}/{version}/model{suffix}"
            if version in versions:
                other, free = versions[version].relative_to(self._root), max(map(int, versions)) + 1
                advice = f"{other} is served in its place; move it to {name}/{free}/model{suffix}"
            elif not below and not versions:
                advice = f"rename it to {name}{suffix}"
            yield Misplaced(name, path, advice)

    def remove_drafts(self) -> None:
        """Those of a server that was killed while it stored a model."""
        for path in _walk(self._root, 2):
            if _DRAFT.fullmatch(path.name):
                leftovers.remove_if_abandoned(path)
                if path.parent != self._root:
                    with suppress(OSError):
                        path.parent.rmdir()

    def store(self, name: str, suffix: str, content: list[Bytes]) -> str:
        """Replace a single file, or add a version above the highest. Returns the version."""
        check_name(name)
        if versions := self._versions(name, self.config(name).filename):
            version = str(max(map(int, versions)) + 1)
            path = self._inside(self._root / name / version / f"model{suffix}")
            path.parent.mkdir(exist_ok=True)
            _write_atomically(path, content)
            return version
        path = self._root / f"{name}{suffix}"
        _write_atomically(path, content)
        for other in set(_candidates(self._root, name)) - {path}:
            other.unlink()
        return ONLY_VERSION

    def delete(self, name: str) -> None:
        """Only model files are removed, and the folders that this leaves empty."""
        files = list(map(self._inside, self._versions(name, self.config(name).filename).values()))
        for path in *files, *_candidates(self._root, name):
            path.unlink()
        for folder in (path.parent for path in files):
            for path in _candidates(folder, "model"):
                path.unlink()
            with suppress(OSError):
                folder.rmdir()
                folder.parent.rmdir()

    def _names(self) -> list[str]:
        """Hidden entries are not models."""
        entries = [entry for entry in self._root.iterdir() if not entry.name.startswith(".")]
        names = {e.stem if _is_model_file(e) else e.name for e in entries if e.name.isprintable()}
        return sorted(names)

    def _version_folders(self, name: str) -> list[Path]:
        folders = [x for x in _entries(self._root / name) if _VERSION.fullmatch(x.name)]
        return sorted(filter(os.path.isdir, folders), key=lambda folder: int(folder.name))

    def _versions(self, name: str, filename: str | None) -> dict[str, Path]:
        folders = self._version_folders(name)
        return {folder.name: file for folder in folders if (file := _model_in(folder, filename))}

    def _inside(self, path: Path) -> Path:
        if not path.parent.resolve().is_relative_to(self._root.resolve()):
            raise Forbidden("that model is a link out of the models folder, so it cannot change")
        return path


def check_name(name: str) -> None:
    if not _STORABLE_NAME.fullmatch(name):
        raise Invalid(
            f"a model cannot be named {quote(name)}; use up to 128 ASCII letters, digits and"
            " `_.+-`, starting with a letter, a digit or `_`"
        )


def _model_in(folder: Path, filename: str | None) -> Path | None:
    """Triton lets a model of several files be a folder, with the name that its file would have."""
    if filename and os.path.isfile(folder / filename):
        return folder / filename
    names = [filename] if filename else []
    places = [*names, "", *(f"model{suffix}" for suffix in _suffixes())]
    return next((file for place in places for file in _candidates(folder / place, "model")), None)


def _foreign_model(folder: Path) -> Path | None:
    """Such as model.pt, in a version's folder that has no file of a known format."""
    return next((entry for entry in _entries(folder) if entry.stem == "model"), None)


def _lacks_file(config: ModelConfig, foreign: Path | None) -> str:
    wanted = either(f"model{suffix}" for suffix in _suffixes())
    if foreign:
        return f"opserve cannot run {quote(foreign.name)}; convert it to {wanted}"
    return f"the version's folder has no {quote(config.filename) if config.filename else wanted}"


def _stamp(paths: Iterable[Path]) -> Hashable:
    stamps = []
    for path in paths:
        with suppress(OSError):  # it has just gone
            x = path.stat()
            if not path.name.startswith("."):
                stamps.append((str(path), x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns))
    return tuple(stamps)


def _suffixes() -> list[str]:
    return [format.suffix for format in formats.catalogue().values()]


def _is_model_file(path: Path) -> bool:
    return path.suffix in _suffixes() and os.path.isfile(path)


def _entries(folder: Path) -> list[Path]:
    """Empty if it cannot be read."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    """The files in a folder, and `depth` folders down. Hidden folders are left out."""
    for entry in _entries(folder):
        if os.path.isfile(entry):
            yield entry
        elif depth and not entry.name.startswith("."):
            yield from _walk(entry, depth - 1)


def _candidates(folder: Path, stem: str) -> list[Path]:
    """The newest first, as a change of format leaves both files for a moment."""
    paths = filter(_is_model_file, (folder / f"{stem}{suffix}" for suffix in _suffixes()))
    return sorted(paths, key=os.path.getmtime, reverse=True)


def _write_atomically(path: Path, content: list[Bytes]) -> None:
    draft = path.with_name(f".{os.urandom(8).hex()}.draft")
    try:
        with draft.open("xb") as file:
            leftovers.mark_in_use(file.fileno())
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
