"""Which of a model's outputs are the boxes that it has decoded, and their scores and classes."""

from core_ops.model import Graph
from core_ops.model.types import canonical_name
from core_ops.wire.encoding import Json

_ROLES = "scores", "boxes", "classes", "count"  # of DETECTION_POSTPROCESSING's outputs
_PASS_THROUGH = "CAST", "DEQUANTIZE", "QUANTIZE", "RESHAPE"  # outputs keep their input's role


def detector(graph: Graph) -> Json | None:
    """The output that has each role, and `class_count` if the file states it."""
    roles: dict[str | None, str] = {}
    class_count = None
    for node in graph.nodes:
        op = canonical_name(node.op)
        if op == "DETECTION_POSTPROCESSING":
            roles = dict(zip(node.outputs, _ROLES, strict=False))
            if graph.file:
                class_count = graph.file.operators[node.position].options.get("num_classes")
        elif op in _PASS_THROUGH and node.inputs and node.inputs[0] in roles:
            roles |= dict.fromkeys(node.outputs, roles[node.inputs[0]])
    named = zip(graph.output_names, graph.outputs, strict=True)
    found = {roles[key]: name for name, key in named if key in roles}
    return found | {"class_count": class_count} if {"boxes", "scores"} <= found.keys() else None
