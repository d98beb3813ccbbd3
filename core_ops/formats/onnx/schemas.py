"""What the standard says of an operator in one opset: attributes, result types, function body."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, helper, numpy_helper
from onnx.defs import OpSchema

from core_ops.errors import Invalid
from core_ops.formats.onnx.tensors import to_type
from core_ops.model import UNKNOWN, Operand
from core_ops.model.types import I32

Opsets = Mapping[str, int]  # a version for each domain

OLDEST = 7  # an operator that changed by then had other rules before, such as for broadcasting
OWN = "opserve: "  # the name of a node that is added to a file's graph; it has the newest opset
NEWEST = onnx.defs.onnx_opset_version()
_READ_BY_INFERENCE = 64  # elements of a constant: sizes and axes, never weights
_REFUSALS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    # What other exceptions of its C++ code become.
    ValueError,
    IndexError,
    RuntimeError,
)


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Sequence[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


@lru_cache(maxsize=1024)
def find(name: str, domain: str, version: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(name, version, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def value_of(attribute: AttributeProto) -> Any:
    """A number, a string, a tensor's or a graph's message, or a tuple of them."""
    try:
        value = helper.get_attribute_value(attribute)
    except ValueError:
        raise Invalid(f"its attribute `{attribute.name}` has no value") from None
    return tuple(map(_text, value)) if isinstance(value, list) else _text(value)


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@lru_cache(maxsize=1024)
def defaults(schema: OpSchema) -> dict[str, AttributeProto]:
    found = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    return {name: default for name, default in found.items() if default.type}


def infer(
    schema: OpSchema, node: NodeProto, inputs: Sequence[Operand | None], opsets: Opsets
) -> list[TypeProto | None]:
    """Checks a node against its schema, and gives what the standard knows of its outputs."""
    given = {name: x for name, x in zip(node.input, inputs, strict=True) if x is not None}
    values = {
        name: numpy_helper.from_array(x.data)
        for name, x in given.items()
        if x.data is not None and x.data.size <= _READ_BY_INFERENCE and x.type is not I32
    }
    if node.op_type == "Range":  # exporters give it inputs of shape [1], and runtimes take them
        given, values = {name: x.shaped(()) for name, x in given.items()}, {}
    if node.op_type == "STFT":  # PyTorch leaves out the last axis of a real signal
        given = {name: x.shaped(UNKNOWN) for name, x in given.items()}
    if node.op_type == "TopK":  # it refuses a k of 0, which a detector that finds nothing gives
        values = {}
    types = {name: to_type(x) for name, x in given.items()}
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, node, types | {"": TypeProto()}, values, opset_imports=imports
        )
    except _REFUSALS as error:
        raise Invalid(f"it breaks a rule of ONNX: {' '.join(str(error).split())[:300]}") from None
    return [found.get(name) for name in node.output]


def body(
    schema: OpSchema, node: NodeProto, inputs: Sequence[Operand | None], version: int
) -> FunctionProto | None:
    """The standard's definition of an operator by others, if it has one."""
    untyped: Any = schema  # its stubs lack these members

    def nearest(versions: list[int]) -> int:
        return max((x for x in versions if x <= version), default=min(versions))

    try:
        if versions := untyped.function_opset_versions:
            data = untyped.get_function_with_opset_version(nearest(versions))
        elif versions := untyped.context_dependent_function_opset_versions:
            types = [(to_type(x) if x else TypeProto()).SerializeToString() for x in inputs]
            data = untyped.get_context_dependent_function_with_opset_version(
                nearest(versions), node.SerializeToString(), types
            )
        else:
            return None
    except _REFUSALS as error:
        raise Invalid(f"ONNX does not define it for these inputs: {str(error)[:300]}") from None
    return FunctionProto.FromString(data) if data else None


def has_body(schema: OpSchema) -> bool:
    untyped: Any = schema
    return bool(untyped.has_function or untyped.has_context_dependent_function)


def is_outdated(name: str, version: int) -> bool:
    later = find(name, "", OLDEST) if version < OLDEST else None
    return later is not None and later.since_version > version


def is_early(node: NodeProto, opsets: Opsets) -> bool:
    """ONNX Runtime's optimizers write this operator into opsets from before it was standard."""
    return node.op_type == "LayerNormalization" and not node.domain and opsets.get("", 1) < 17
