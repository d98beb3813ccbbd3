"""The folder of models: NAME.tflite, NAME.json, and NAME/VERSION/model.tflite or model.json."""

import os
import re
from contextlib import suppress
from pathlib import Path

from core_ops.errors import Invalid, quote
from service.engine.pool.job import Bytes
from service.protocol.problems import Forbidden

FORMATS = "tflite", "json"
ONLY_VERSION = "1"  # of a model that is a single file

_STORABLE_NAME = re.compile(r"\w[\w.+-]{0,127}", re.ASCII)
_VERSION = re.compile(r"[0-9]{1,18}")


class ModelFolder:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    def scan(self) -> dict[str, dict[str, Path]]:
        """Each model's files by version, lowest first. Hidden entries are not models."""
        entries = [entry for entry in self._root.iterdir() if not entry.name.startswith(".")]
        names = {e.stem if _is_model_file(e) else e.name for e in entries if e.name.isprintable()}
        return {name: files for name in sorted(names) if (files := self._files(name))}

    def store(self, name: str, format: str, content: list[Bytes]) -> str:
        """Replace a single file, or add a version above the highest. Returns the version."""
        check_name(name)
        if versions := self._versions(name):
            version = str(max(map(int, versions)) + 1)
            path = self._inside(self._root / name / version / f"model.{format}")
            path.parent.mkdir(exist_ok=True)
            _write_atomically(path, content)
            return version
        path = self._root / f"{name}.{format}"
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
        if not path.parent.resolve().is_relative_to(self._root):
            raise Forbidden("that model is a link out of the models folder, so it cannot change")
        return path


def check_name(name: str) -> None:
    if not _STORABLE_NAME.fullmatch(name):
        raise Invalid(
            f"a model cannot be named {quote(name)}; use up to 128 ASCII letters, digits and"
            " `_.+-`, starting with a letter, a digit or `_`"
        )


def _is_model_file(path: Path) -> bool:
    return path.suffix[1:] in FORMATS and os.path.isfile(path)


def _candidates(folder: Path, stem: str) -> list[Path]:
    """The newest first, as a change of format leaves both files for a moment."""
    paths = filter(_is_model_file, (folder / f"{stem}.{format}" for format in FORMATS))
    return sorted(paths, key=os.path.getmtime, reverse=True)


def _write_atomically(path: Path, content: list[Bytes]) -> None:
    draft = path.with_name(f".{os.urandom(8).hex()}.draft")
    try:
        with draft.open("xb") as file:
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
