"""A private folder on disk for each model version: a copy of its file, and its packed weights.

Workers map both, so they share one copy, and a replaced worker loads the bytes that the others
serve even if the model's file has changed since.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from service.engine import leftovers
from service.engine.pool.job import Bytes

_PREFIX = f"opserve-models-{os.getuid()}-"


class Snapshot(NamedTuple):
    folder: Path
    origin: Path | None = None  # the folder that the file came from

    @property
    def file(self) -> Path:
        return self.folder / "model"

    @property
    def weights(self) -> Path:
        return self.folder / "weights"

    @property
    def external(self) -> Path:
        """Copies of the files that the model keeps its data in. The first worker makes them."""
        return self.folder / "external"

    def copy_external(self, files: Mapping[str, Path]) -> None:
        """By their names in the model. The folder appears whole, so this can be tried again."""
        draft = self.folder / "draft"
        draft.mkdir(exist_ok=True)
        for name, path in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, draft / name)
        draft.rename(self.external)

    def remove(self) -> None:
        """It is moved first, so that no worker can add a file while it is emptied."""
        with suppress(OSError):
            self.weights.rename(self.folder / "removed")
        shutil.rmtree(self.folder, ignore_errors=True)


class Snapshots:
    """This server's, in the temporary folder. Its methods block, and any thread may call them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._root: Path | None = None
        self._descriptor = -1
        self._is_closed = False

    def remove_abandoned(self) -> None:
        with suppress(OSError):
            for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
                if folder.lstat().st_uid == os.getuid():
                    leftovers.remove_if_abandoned(folder)

    def take(self, source: Path | list[Bytes]) -> Snapshot:
        """Raises OSError, and leaves nothing, if the source cannot be read or the disk written."""
        origin = source.parent if isinstance(source, Path) else None
        with self._lock:
            snapshot = Snapshot(Path(tempfile.mkdtemp(dir=self._open_root())), origin)
        try:
            snapshot.weights.mkdir()
            if isinstance(source, Path):
                shutil.copyfile(source, snapshot.file)
            else:
                with snapshot.file.open("xb") as file:
                    file.writelines(source)
        except OSError:
            snapshot.remove()
            raise
        return snapshot

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._drop_root()

    def _open_root(self) -> Path:
        if self._is_closed:
            raise OSError("the server is stopping")
        # Another server that starts may remove a new folder before it is marked.
        while not (self._root and self._root.is_dir()):
            self._drop_root()
            root = Path(tempfile.mkdtemp(prefix=_PREFIX))
            with suppress(FileNotFoundError):
                self._descriptor, self._root = os.open(root, os.O_RDONLY), root
                leftovers.mark_in_use(self._descriptor)
        return self._root

    def _drop_root(self) -> None:
        if self._root:
            shutil.rmtree(self._root, ignore_errors=True)
            os.close(self._descriptor)
            self._root = None
