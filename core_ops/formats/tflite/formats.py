"""Telling what a file is, when it is not the `.tflite` file that it was taken for."""

import re

from core_ops.errors import Malformed

_IDENTIFIER = slice(4, 8)
_JSON_OBJECT = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]{0,256}\{")  # in any Unicode encoding
_CONVERT = "convert it to .tflite first"
_UNPACK = "unpack the .tflite file from it"
_OTHERS = [
    (rb"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull`"),
    (rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", "an ONNX model", _CONVERT),
    (rb"....ORTM", "an ONNX Runtime model", _CONVERT),
    (rb"\x89HDF", "an HDF5 (Keras) file", _CONVERT),
    (rb"GGUF", "a GGUF model", _CONVERT),
    (rb"(\0\0)?PK\x03\x04", "a zip archive (as .keras, .pt, .npz and .task are)", _UNPACK),
    (rb"\x1f\x8b", "compressed with gzip", _UNPACK),
    (rb"\x93NUMPY", "a NumPy array", "give the model first"),
    (rb"\x89PNG|\xff\xd8\xff", "a picture", "give the model first"),
    (rb"(?i:\s*<(!doctype|html))", "a web page", "download the raw file"),
]


def is_json(data: bytes | memoryview) -> bool:
    """Whether a model is a graph in JSON, as opposed to a `.tflite` file."""
    return data[_IDENTIFIER] != b"TFL3" and bool(_JSON_OBJECT.match(data))


def check_identifier(data: bytes) -> None:
    if data[_IDENTIFIER] == b"TFL3":
        return
    for pattern, what, advice in _OTHERS:
        if re.match(pattern, data[:256], re.DOTALL):
            raise Malformed(f"the file is {what}, not a .tflite model; {advice}")
    if len(data) < _IDENTIFIER.stop:
        raise Malformed(f"the file has only {len(data)} bytes; it is empty or cut short")
    raise Malformed("the file is not a .tflite model, which has `TFL3` as its bytes 4 to 7")
