"""`.tflite` files, read into the same graphs as everything else."""

from core_ops.formats.tflite.formats import is_json
from core_ops.formats.tflite.importing import read
from core_ops.formats.tflite.inspection import inspect

__all__ = ["inspect", "is_json", "read"]
