"""Files mapped read-only, each without the descriptor that Python's `mmap` would hold open."""

import ctypes
import mmap
import os
import weakref
from ctypes import c_int, c_int64, c_size_t, c_ssize_t
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from core_ops.model import Array, Shape

_FAILED = -1


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.argtypes = c_ssize_t, c_size_t, c_int, c_int, c_int, c_int64
    libc.mmap.restype = c_ssize_t
    libc.munmap.argtypes = c_ssize_t, c_size_t
    libc.madvise.argtypes = c_ssize_t, c_size_t, c_int
    return libc


class MappedFile:
    """It is unmapped when no array is a view of it."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            address = _libc().mmap(0, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if address == _FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
        self._span = address, size
        self.__array_interface__ = {"data": (address, True), "shape": (size,), "typestr": "|u1"}
        weakref.finalize(self, _libc().munmap, *self._span).atexit = False

    def array(self, shape: Shape | int, dtype: np.dtype[Any]) -> Array:
        return np.asarray(self).view(dtype).reshape(shape)

    def drop_pages(self) -> None:
        """They count as this process's memory again only if it reads them."""
        _libc().madvise(*self._span, mmap.MADV_DONTNEED)
