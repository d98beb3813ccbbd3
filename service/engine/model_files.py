"""The folder of models: NAME.SUFFIX and NAME/VERSION/model.SUFFIX, with any format's suffix."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from core_ops import formats
from core_ops.errors import Invalid, quote
from service.engine import leftovers
from service.engine.pool.job import Bytes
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

    def scan(self) -> dict[str, dict[str, Path]]:
        """Each model's files by version, lowest first. Hidden entries are not models."""
        entries = [entry for entry in self._root.iterdir() if not entry.name.startswith(".")]
        names = {e.stem if _is_model_file(e) else e.name for e in entries if e.name.isprintable()}
        return {name: files for name in sorted(names) if (files := self._files(name))}

    def misplaced(self, served: dict[str, dict[str, Path]]) -> Iterator[Misplaced]:
        """`served` is what `scan` found."""
        by_suffix = {format.suffix: format for format in formats.catalogue().values()}
        for path in _walk(self._root, _DEEPEST):
            (top, *below), suffix = path.relative_to(self._root).parts, path.suffix.lower()
            name, format = top if below else path.stem, by_suffix.get(suffix)
            versions = served.get(name, {})
            if not format or path.name.startswith(".") or path in versions.values():
                continue
            if below and not format.magic and path.stem.lower() != "model":
                continue  # labels and settings lie beside models, in the same general format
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
        if versions := self._versions(name):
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
        folders = [path.parent for path in map(self._inside, self._versions(name).values())]
        for path in _candidates(self._root, name):
            path.unlink()
        for folder in folders:
            for path in _candidates(folder, "model"):
                path.unlink()
            with suppress(OSError):
                folder.rmdir()
                folder.parent.rmdir()

    def _files(self, name: str) -> dict[str, Path]:
        single = _candidates(self._root, name)
        return self._versions(name) or ({ONLY_VERSION: single[0]} if single else {})

    def _versions(self, name: str) -> dict[str, Path]:
        try:
            folders = [f for f in (self._root / name).iterdir() if _VERSION.fullmatch(f.name)]
        except OSError:
            return {}
        folders.sort(key=lambda folder: int(folder.name))
        return {f.name: files[0] for f in folders if (files := _candidates(f, "model"))}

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


def _suffixes() -> list[str]:
    return [format.suffix for format in formats.catalogue().values()]


def _is_model_file(path: Path) -> bool:
    return path.suffix in _suffixes() and os.path.isfile(path)


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    """The files in a folder, and `depth` folders down. Hidden folders are left out."""
    with suppress(OSError):
        for entry in sorted(folder.iterdir()):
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
