"""LiteRT's `.tflite` files."""

from core_ops.formats.tflite.importing import FORMAT

__all__ = ["FORMAT"]
