"""A dump's files: from a folder or an archive, as arrays where they have a header."""

import bz2
import copy
import io
import lzma
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.lib import format as npy

from core_ops.errors import Invalid, Malformed, quote
from core_ops.model import Array, Operand
from core_ops.model.limits import RESERVE, check_bytes
from core_ops.wire.decoding import decoding
from core_ops.wire.saving import RAW_SUFFIXES

Content = bytes | Array
Files = Mapping[str, bytes | Array | Operand]

SUFFIXES = ".npy", *RAW_SUFFIXES
_ARCHIVES = ".npz", ".zip"
_PIECE = 2**20


def files_in(archive: bytes, name: str = "the dump", beside: int = 0) -> dict[str, bytes]:
    """The members of a .npz file, or of a zipped folder. `beside` bytes share their limit."""
    with decoding(name, "a .npz or .zip file"), zipfile.ZipFile(io.BytesIO(archive)) as opened:
        members = [member for member in opened.infolist() if not member.is_dir()]
        size = sum(member.file_size for member in members)
        check_bytes(beside + size, f"{'the dump' if beside else name}, unpacked,")
        RESERVE.get()(size)
        files = {}
        for member in members:
            if member.filename in files:
                raise Invalid(f"{name} holds {quote(member.filename)} twice; keep one")
            files[member.filename] = _read_member(opened, member)
        return files


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than it declares. zipfile would unpack all of a bzip2 or LZMA member at once."""
    if member.compress_type not in _UNPACKERS:
        raise ValueError(f"{quote(member.filename)} is compressed in a rare way; use deflate")
    unpack, content = _UNPACKERS[member.compress_type], io.BytesIO()
    with archive.open(_as_stored(member) if unpack else member) as packed:
        stream: Any = unpack(packed.read()) if unpack else packed
        while piece := stream.read1(min(member.file_size - content.tell(), _PIECE)):
            content.write(piece)
    if content.tell() != member.file_size or zlib.crc32(content.getvalue()) != member.CRC:
        raise ValueError(f"{quote(member.filename)} lacks the size or checksum that it declares")
    return content.getvalue()


def _as_stored(member: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """The same member, which zipfile then hands over as it lies, and does not check."""
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC
    return stored


def _open_lzma(packed: bytes) -> lzma.LZMAFile:
    """After four bytes it is an .lzma file, but for the size that follows the five properties."""
    alone = packed[4:9] + b"\xff" * 8 + packed[9:]
    return lzma.LZMAFile(io.BytesIO(alone), format=lzma.FORMAT_ALONE)


_UNPACKERS: dict[int, Callable[[bytes], io.BufferedIOBase] | None] = {
    zipfile.ZIP_STORED: None,
    zipfile.ZIP_DEFLATED: None,  # zipfile holds this one to the size that is asked for
    zipfile.ZIP_BZIP2: lambda packed: bz2.BZ2File(io.BytesIO(packed)),
    zipfile.ZIP_LZMA: _open_lzma,
}


def files_at(path: str | os.PathLike[str]) -> dict[str, bytes]:
    """A folder's files by their paths inside it, or an archive's. Other kinds are left empty."""
    root = Path(path)
    if not root.is_dir():
        return files_in(root.read_bytes(), str(root))
    return {
        file.relative_to(root).as_posix(): file.read_bytes() if _is_read(file) else b""
        for file in sorted(root.rglob("*"))
        if file.is_file()
    }


def _is_read(file: Path) -> bool:
    return file.suffix.lower() in (*SUFFIXES, *_ARCHIVES, ".json")


def unpacked(files: Files) -> dict[str, Content]:
    """With archives opened, and without what operating systems leave in folders."""
    contents: dict[str, Content] = {}
    inflated = 0
    for key, value in files.items():
        name = str(key)
        if isinstance(value, bytes | bytearray | memoryview):
            found: Mapping[str, Content]
            if name.lower().endswith(_ARCHIVES):
                found = files_in(bytes(value), quote(name), inflated)
            else:
                found = {name: bytes(value)}
            inflated += sum(map(len, found.values()))
            check_bytes(inflated, "the dump, unpacked,")
        else:
            with decoding(quote(name), "an array"):
                found = {name: np.asarray(value)}
        for member, content in found.items():
            if member in contents:
                raise Invalid(f"the dump holds {quote(member)} twice; keep one")
            if not PurePosixPath(member).name.startswith(("._", ".DS_Store")):
                contents[member] = content
    return contents


def opened(name: str, content: Content) -> Content:
    """An array if the file says what it holds, and otherwise its bytes."""
    if isinstance(content, bytes):
        if not name.lower().endswith(".npy") and not content.startswith(npy.MAGIC_PREFIX):
            return content
        with decoding(quote(name), "a .npy file"):
            content = _parse_npy(name, content)
    if content.dtype.kind not in "biufc" and content.dtype.name != "bfloat16":
        raise Invalid(f"{quote(name)} holds {content.dtype}; it must hold numbers")
    return content.astype(content.dtype.newbyteorder("="), copy=False)


def _parse_npy(name: str, data: bytes) -> Array:
    """numpy.load would allocate whatever size the header claims."""
    stream = io.BytesIO(data)
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise Malformed(f"{quote(name)} holds pickled objects, which are never loaded")
    body, needed = memoryview(data)[stream.tell() :], math.prod(shape) * dtype.itemsize
    if len(body) != needed:
        cause = f"has {len(body):,} bytes of elements, but its header promises {needed:,}"
        raise Malformed(f"{quote(name)} {cause}")
    return np.frombuffer(body, dtype).reshape(shape, order="F" if is_fortran else "C")
