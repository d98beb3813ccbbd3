"""LiteRT's `.tflite` files."""

from core_ops.formats.format import Format
from core_ops.formats.tflite.builder import DIALECT
from core_ops.formats.tflite.importing import read

FORMAT = Format(
    name="tflite",
    suffix=".tflite",
    title="a .tflite model",
    platform="tensorflow_lite",
    dialect=DIALECT,
    recognizes=lambda data: bytes(data[4:8]) == b"TFL3",
    magic="with `TFL3` as its bytes 4 to 7",
    translate=read,
)
