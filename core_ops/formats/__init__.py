"""Model files, read into the same graphs as everything else."""

from core_ops.formats.format import Format
from core_ops.formats.reading import catalogue, read, recognize
from core_ops.formats.tflite.inspection import inspect

__all__ = ["Format", "catalogue", "inspect", "is_json", "read", "recognize"]


def is_json(data: bytes | memoryview) -> bool:
    found = [x.name for x in catalogue().values() if x.recognizes(memoryview(data))]
    return found[:1] == ["json"]
