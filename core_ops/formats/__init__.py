"""Model files, read into the same graphs as everything else."""

from core_ops.formats import tflite
from core_ops.formats.tflite import inspect, is_json
from core_ops.model import Graph
from core_ops.wire import parse_graph, parse_json

__all__ = ["inspect", "is_json", "read"]


def read(data: bytes) -> Graph:
    """A model in any format."""
    return parse_graph(parse_json(data, "the file")) if is_json(data) else tflite.read(data)
