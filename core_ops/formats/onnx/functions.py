"""Operators that are defined by others: in the standard, or by a function of the file."""

from collections.abc import Iterable, Mapping

from onnx import AttributeProto, FunctionProto, NodeProto

from core_ops.errors import Invalid, Malformed, quote
from core_ops.formats.onnx import schemas
from core_ops.formats.onnx.context import OnnxContext
from core_ops.formats.onnx.listing import captured


def local(op: OnnxContext) -> FunctionProto | None:
    return op.builder.shared.functions.get((op.domain, op.name, op.node.overload))


def expand(op: OnnxContext) -> list[str | None]:
    function, defaults = local(op), {}
    if function is None and op.schema:
        inputs = [None if key is None else op.operand(key) for key in op.given]
        function = schemas.body(op.schema, op.node, inputs, op.opset)
        defaults = schemas.defaults(op.schema)
    if function is None:
        raise Invalid("ONNX does not define it for these inputs")
    if len(op.given) > len(function.input):
        raise Invalid(f"it has {len(op.given)} inputs; its function takes {len(function.input)}")
    attributes = defaults | {x.name: x for x in (*function.attribute_proto, *op.node.attribute)}
    op.no_effect(*attributes)
    scope = {name: op.optional(index) for index, name in enumerate(function.input)}
    opsets = {**op.opsets, **schemas.opsets_of(function.opset_import)}
    inline(op, (_resolved(node, attributes) for node in function.node), scope, opsets)
    return [scope.get(name) for name in function.output]


def inline(
    op: OnnxContext,
    nodes: Iterable[NodeProto],
    scope: dict[str, str | None],
    opsets: schemas.Opsets,
) -> None:
    """Translate nodes as a part of an operator. `scope` has the operand for each name so far."""
    for node in nodes:
        outer = captured(node)
        for name in (*node.input, *outer):
            if name and name not in scope:
                raise Malformed(f"{quote(name)} is read before anything writes it")
        inputs = [scope.get(name) for name in node.input]
        visible = {name: key for name in outer if (key := scope[name])}
        try:
            results = op.builder.apply(node, inputs, opsets, visible)
        except Invalid as error:
            error.locate(f"it needs {quote(node.op_type)}")
            raise
        scope.update((name, key) for name, key in zip(node.output, results, strict=True) if name)


def _resolved(node: NodeProto, attributes: Mapping[str, AttributeProto]) -> NodeProto:
    """A node of a function, with the caller's attributes where it refers to them."""
    if not any(x.ref_attr_name or x.type == AttributeProto.GRAPH for x in node.attribute):
        return node
    copy = NodeProto(op_type=node.op_type, domain=node.domain, overload=node.overload)
    copy.input.extend(node.input)
    copy.output.extend(node.output)
    for own in node.attribute:
        if not own.ref_attr_name:
            copy.attribute.append(own)
            for inner in copy.attribute[-1].g.node:
                if (resolved := _resolved(inner, attributes)) is not inner:
                    inner.CopyFrom(resolved)
        elif own.ref_attr_name in attributes:
            copy.attribute.append(attributes[own.ref_attr_name])
            copy.attribute[-1].name = own.name
    return copy
