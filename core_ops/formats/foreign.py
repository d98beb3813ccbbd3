"""Telling what a file is, when it is in none of the formats."""

import re

from core_ops.errors import Malformed

_SHORTEST = 8  # bytes that a format is known by
_CONVERT = "convert it first"
_UNPACK = "unpack the model from it"
_OTHERS = [
    (rb"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull`"),
    (rb"....ORTM", "an ONNX Runtime model", _CONVERT),
    (rb"\x89HDF", "an HDF5 (Keras) file", _CONVERT),
    (rb"GGUF", "a GGUF model", _CONVERT),
    (rb"(\0\0)?PK\x03\x04", "a zip archive (as .keras, .pt, .npz and .task are)", _UNPACK),
    (rb"\x1f\x8b", "compressed with gzip", _UNPACK),
    (rb"\x93NUMPY", "a NumPy array", "give the model first"),
    (rb"\x89PNG|\xff\xd8\xff", "a picture", "give the model first"),
    (rb"(?i:\s*<(!doctype|html))", "a web page", "download the raw file"),
]


def refusal(data: memoryview, expected: str) -> Malformed:
    for pattern, what, advice in _OTHERS:
        if re.match(pattern, data[:256], re.DOTALL):
            return Malformed(f"the file is {what}, not {expected}; {advice}")
    if len(data) < _SHORTEST:
        return Malformed(f"the file has only {len(data)} bytes; it is empty or cut short")
    return Malformed(f"the file is not {expected}")
