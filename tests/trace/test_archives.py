"""Zip files in every compression, honest and not."""

import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

from core_ops.errors import Malformed, TooLarge
from core_ops.model.limits import Limits, limited
from core_ops.trace.files import files_in, unpacked

METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA


def zipped(files, method):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def declaring(size, archive):
    """An archive of one member, whose directory gives this as its size."""
    forged = bytearray(archive)
    struct.pack_into("<I", forged, archive.rindex(b"PK\1\2") + 24, size)
    return bytes(forged)


@pytest.mark.parametrize("method", METHODS)
def test_every_compression_gives_the_same_files(method):
    files = {"empty": b"", "noise": np.random.default_rng(0).bytes(9000), "long": b"ab" * 600_000}
    assert files_in(zipped(files, method)) == files


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("declared", [0, 100, 2**24 + 1])
def test_a_member_that_misstates_its_size_is_refused_within_that_size(method, declared):
    archive = declaring(declared, zipped({"0.bin": bytes(2**24 if declared < 999 else 9)}, method))
    tracemalloc.start()
    try:
        with pytest.raises(Malformed, match=r"0\.bin"):
            files_in(archive)
        assert tracemalloc.get_traced_memory()[1] < 12 * 2**20  # LZMA's dictionary takes 8 MiB
    finally:
        tracemalloc.stop()


def test_archives_share_one_limit():
    dump = {f"{n}.zip": zipped({n: bytes(600)}, zipfile.ZIP_BZIP2) for n in "ab"}
    with limited(Limits(max_bytes=1000)), pytest.raises(TooLarge, match="1,200"):
        unpacked(dump)
