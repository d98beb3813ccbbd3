"""Filling the kernel cache ahead of any request."""

import multiprocessing
import os
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from core_ops import ops
from core_ops.errors import NotFound, quote
from core_ops.kernels.jit import KERNELS, cache

Signature = tuple[str, Hashable]  # a kernel's name, and a key of its `signatures.by_key`


def writable_cache() -> Path:
    """The configured folder. A server falls back to a temporary one; here that would mislead."""
    folder = cache.folders()[0]
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write to {folder}; choose a folder with --cache-dir")
    return folder


def signatures(only: str = "") -> list[Signature]:
    ops.catalogue()
    names = [name for name in KERNELS if only in name]
    if not names:
        raise NotFound(f"no kernel's name contains {quote(only)}")
    return [(name, key) for name in names for key in KERNELS[name].signatures.by_key]


def compile_all(wanted: Sequence[Signature], processes: int) -> Iterable[None]:
    """Yields once for each signature that is in the cache."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(processes, len(wanted)), context) as executor:
        yield from executor.map(_compile, wanted)


def _compile(signature: Signature) -> None:
    ops.catalogue()
    name, key = signature
    KERNELS[name].compile(key)
