"""The zip archive at the end of a `.tflite` file."""

import io
import re
import zipfile

from core_ops.errors import Malformed, TooLarge, quote
from core_ops.wire.decoding import decoding

MOST_FILES, MOST_UNPACKED, LARGEST_READ = 1024, 64 * 2**20, 2**21
_WHAT = "the archive packed in the model"
# The record that ends an archive: its number of files, its directory's size and its comment's.
_END = re.compile(rb"(?=PK\x05\x06\0{4}(..)\1(....).{4}(..))", re.DOTALL)
_END_BYTES, _MOST_PADDING, _LONGEST_ENTRY = 22, 64, 1024


class Archive:
    """Empty if the file has none. Only the members that are asked for are unpacked."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._zip = data, None
        self.names: tuple[str, ...] = ()
        if not (end := _end_record(data)):
            return
        count, directory_bytes = (int.from_bytes(end[group], "little") for group in (1, 2))
        if count > MOST_FILES or MOST_FILES * _LONGEST_ENTRY < directory_bytes <= len(data):
            raise TooLarge(f"{_WHAT} lists too many files; the limit is {MOST_FILES:,}")
        with decoding(_WHAT, "a zip file"):
            self._zip = zipfile.ZipFile(_Stream(data))
        size, limit = sum(x.file_size for x in self._zip.infolist()), max(MOST_UNPACKED, len(data))
        if size > limit:
            raise TooLarge(f"{_WHAT} would unpack to {size:,} bytes; the limit is {limit:,}")
        self.names = tuple(self._zip.namelist())

    def read(self, name: str) -> bytes | None:
        """None if the file was never packed, as when a tool has rewritten the model."""
        if self._zip is None or name not in self.names:
            header = rb"PK\x03\x04.{26}" + re.escape(name.encode()[:_LONGEST_ENTRY])
            if self._zip is None and re.search(header, self._data, re.DOTALL):
                raise Malformed(f"{_WHAT} is cut short or damaged after {quote(name)}")
            return None
        member, what = self._zip.getinfo(name), f"{quote(name)}, in {_WHAT},"
        if member.file_size > LARGEST_READ:
            raise TooLarge(f"{what} has {member.file_size:,} bytes; the limit is {LARGEST_READ:,}")
        # zipfile holds only these two to the size that is asked for.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Malformed(f"{what} is compressed in a rare way; store it, or use deflate")
        with decoding(what, "a zip file's member"), self._zip.open(member) as stream:
            return stream.read(member.file_size + 1)


def _end_record(data: memoryview) -> re.Match[bytes] | None:
    """Weights may hold its signature by chance, so its comment must end where the file does."""
    tail = bytes(data[-_END_BYTES - 2**16 :])
    for found in _END.finditer(tail):
        if 0 <= len(tail) - found.end(3) - int.from_bytes(found[3], "little") <= _MOST_PADDING:
            return found
    return None


class _Stream(io.RawIOBase):
    """io.BytesIO would copy the whole model."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("an offset lies before the file's start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        piece = self._data[self._position :][: None if size < 0 else size]
        self._position += len(piece)
        return bytes(piece)
