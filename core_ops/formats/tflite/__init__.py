"""`.tflite` files, read into the same graphs as everything else."""

from core_ops.formats.tflite.formats import is_json
from core_ops.formats.tflite.importing import Imported, read, read_any
from core_ops.formats.tflite.inspection import inspect

__all__ = ["Imported", "inspect", "is_json", "read", "read_any"]
