"""Model files, read into the same graphs as everything else."""

from core_ops.formats.format import Format
from core_ops.formats.inspection import inspect
from core_ops.formats.reading import Buffer, catalogue, read, recognize

__all__ = ["Buffer", "Format", "catalogue", "inspect", "is_json", "read", "recognize"]


def is_json(data: bytes | memoryview) -> bool:
    found = [x.name for x in catalogue().values() if x.recognizes(memoryview(data))]
    return found[:1] == ["json"]
