"""Model files, read into the same graphs as everything else."""

from core_ops.formats.description import describe
from core_ops.formats.format import Format
from core_ops.formats.inspection import inspect
from core_ops.formats.reading import Buffer, catalogue, read, recognize, translate

__all__ = ["Buffer", "Format", "catalogue", "describe", "inspect", "read", "recognize", "translate"]
