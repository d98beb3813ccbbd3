"""Operators that cannot be translated until a rank, a size or a value is known.

ONNX passes axes, sizes and bounds as tensors, which a model may compute. Such an operator becomes
a CALL of a template. If what it waits for follows from the shapes of the model's inputs, the
runtime puts its nodes in place as it prepares for those shapes. Otherwise it does so on every run.
"""

from collections.abc import Hashable, Sequence

from onnx import NodeProto

from core_ops.errors import Invalid
from core_ops.formats.context import naming
from core_ops.formats.onnx.context import OnnxContext, Value
from core_ops.formats.onnx.listing import captured
from core_ops.model import UNKNOWN, Graph, Operand
from core_ops.model.types import F32

ANY = Operand(F32)
_SHORT = 64  # elements of a constant that is compared by them


def _template_key(operand: Operand) -> Hashable:
    """Operators that look alike share a template, and so what it has translated."""
    if operand.data is None:
        return operand.type, str(operand), operand.quantization
    return operand if operand.size > _SHORT else (operand.signature, operand.data.tobytes())


def call(op: OnnxContext, expected: Sequence[Operand | None]) -> list[Value | None]:
    """`expected` has what the standard's inference says of the outputs."""
    from core_ops.formats.onnx.template import Template  # it imports the builder, which calls this

    shared, scope = op.builder.shared, {name: op.scope[name] for name in captured(op.node)}
    node = NodeProto()
    node.CopyFrom(op.node)  # a part of the file's message would keep all of it in memory
    names = [f"input {i}" if key else "" for i, key in enumerate(op.given)]
    node.input[:] = names
    node.output[:] = [f"output {i}" if op.wants(i) else "" for i in range(op.output_count)]
    keys = {name: key for name, key in zip(names, op.given, strict=True) if key} | scope
    given = {name: op.operand(key) for name, key in keys.items()}
    inputs = {name: x for name, x in given.items() if x.data is None}
    if not inputs:
        raise Invalid("the shapes of its results cannot be worked out")
    # An operator without a schema is taken to keep its first input's type, unless it names one.
    outputs = {
        name: like or Operand(op.result_type or op.type(0), UNKNOWN)
        for name, like in zip(node.output, expected, strict=True)
        if name
    }
    node.ClearField("name")
    alike = (
        node.SerializeToString(),
        tuple(op.opsets.items()),
        tuple(map(_template_key, [*given.values(), *outputs.values()])),
    )
    if alike not in shared.templates:
        template = Template(node, op.opsets, shared, given)
        graph = Graph(inputs | outputs, (), tuple(inputs), tuple(outputs), specialize=template)
        shared.templates[alike] = shared.new_name(), graph
    name = shared.templates[alike][0]
    results = {name: op.key(like) for name, like in outputs.items()}
    arguments: list[Value] = [naming(name), *(keys[name] for name in inputs)]
    op.builder.add_node("CALL", arguments, list(results.values()), op.builder.position)
    return [results.get(name) for name in node.output]
