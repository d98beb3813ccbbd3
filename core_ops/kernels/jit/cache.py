"""Compiled kernels on disk.

Numba's own cache shares an index between writers, misses edits to callees and to
NUMBA_BOUNDSCHECK, and needs a writable folder. Here each compilation is one immutable file, named
by a hash of all that went into it and put in place atomically.
"""

import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from filelock import FileLock
from numba.core import compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_IMPORT = re.compile(r"^\s*from (core_ops\.kernels[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[3]
_LONGEST_WAIT = 10.0  # seconds, for a lock whose holder may have frozen


@cache
def folders() -> tuple[Path, ...]:
    """Where to look, in order: the configured folder, then a private temporary one."""
    chosen = os.environ.get("OPSERVE_CACHE_DIR") or platformdirs.user_cache_dir("opserve")
    if _can_write(Path(chosen)) or sys.platform == "win32":  # which has no owners to check
        return (Path(chosen),)
    with suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"opserve-kernels-{os.getuid()}")
        # Entries are code, so a folder that someone else could have filled is never read.
        if _can_write(spare, mode=0o700) and _is_private(spare):
            return Path(chosen), spare
    return (Path(chosen),)


def _can_write(folder: Path, mode: int = 0o755) -> bool:
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK | os.X_OK)


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    is_closed = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
    return is_closed and status.st_uid == os.getuid()


@cache
def _source(module: str) -> tuple[str, tuple[str, ...]]:
    """A module's hash, and the kernel modules that it may import."""
    base = _ROOT.joinpath(*module.split("."))
    paths = [base.with_suffix(".py"), base / "__init__.py"]
    if loaded := getattr(sys.modules.get(module), "__file__", None):
        paths.insert(0, Path(loaded))
    path = next((path for path in paths if path.is_file()), None)
    text = path.read_text("utf-8") if path else ""
    imported = []
    for package, names in _IMPORT.findall(text):
        imported += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(text.encode()).hexdigest(), tuple(imported)


def source_hash(modules: Iterable[str]) -> str:
    """Changes with any source that code in these modules can call."""
    hashes: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in hashes:
            hashes[module], imported = _source(module)
            waiting += imported
    return hashlib.sha256(repr(sorted(hashes.items())).encode()).hexdigest()


class Entry:
    """One kernel with one signature, behind the interface of Numba's caches."""

    cache_path = None

    def __init__(self, name: str, sources: str, signature: tuple[Any, ...]) -> None:
        cpu = cpu_target.target_context.codegen().magic_tuple()
        tools = sys.version_info[:2], numba.__version__, llvmlite.__version__
        key = name, sources, str(signature), cpu, tools, bool(numba.config.BOUNDSCHECK)
        self.file_name = f"{hashlib.sha256(repr(key).encode()).hexdigest()[:40]}.kernel"

    def exists(self) -> bool:
        return any(os.path.exists(folder / self.file_name) for folder in folders())

    def lock(self) -> AbstractContextManager[object]:
        """Held while compiling, so that processes that start cold together share the work."""
        if self.exists():
            return nullcontext()
        try:
            return FileLock(folders()[-1] / f"{self.file_name[0]}.lock").acquire(_LONGEST_WAIT)
        except OSError:  # a timeout is one too
            return nullcontext()

    def load_overload(self, signature: object, context: Any) -> Any:
        # Numba's own caches refresh the whole context here, which only compiling needs.
        rtsys.initialize(context)
        for folder in folders():
            with suppress(OSError):
                stored = (folder / self.file_name).read_bytes()
                if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(stored[32:]))
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return
        payload = serialize.dumps(result._reduce())
        path = folders()[-1] / self.file_name
        draft = path.with_suffix(f".{os.urandom(8).hex()}")
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        except OSError:  # a read-only or full disk costs the next start time, nothing more
            with suppress(OSError):
                draft.unlink()
