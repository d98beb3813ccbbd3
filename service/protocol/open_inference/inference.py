"""An inference request, checked against its model and run."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, StrictStr

from core_ops import profiles
from core_ops.errors import Invalid, OpserveError, TooLarge, either, quote, suggest
from core_ops.model import UNKNOWN, Array, Operand, OperandType
from core_ops.model.limits import LIMITS
from core_ops.model.operand import merge_shapes
from core_ops.model.quantization import UNQUANTIZED
from core_ops.model.types import PLAIN_TYPE_OF
from core_ops.runtime.program import Program
from core_ops.wire import elements
from core_ops.wire.arrays import shape_of_one
from core_ops.wire.encoding import Json
from core_ops.wire.operands import checked_metadata, with_elements
from core_ops.wire.strict import CheckedAs, Whole, WireModel, json_kind
from service.protocol.framing import LENGTH_HEADER, SIZE
from service.protocol.open_inference.datatypes import DATATYPE_OF, DATATYPES

_UNSUPPORTED = {
    "classification": "ask for the whole output",
    "shared_memory_region": "send and receive tensors in the body",
}


class _Part(WireModel):
    """Clients add fields and parameters of their own, which other servers ignore too."""

    model_config = ConfigDict(extra="ignore")

    parameters: dict[str, Any] | None = None


class _Named(_Part):
    name: StrictStr


class RequestedOutput(_Named):
    """Without any, every output is given."""


class InferenceInput(_Named):
    datatype: Annotated[StrictStr, Field(json_schema_extra={"enum": [*DATATYPES]})]
    shape: Annotated[list[Whole], Field(fail_fast=True)]
    data: Annotated[Any, CheckedAs(list[Any] | None)] = None


class InferenceRequest(_Part):
    id: StrictStr | None = None
    inputs: Annotated[list[Any], CheckedAs(list[InferenceInput])]
    outputs: Annotated[list[Any] | None, CheckedAs(list[RequestedOutput] | None)] = None


class Output(NamedTuple):
    description: Json  # its name, datatype and shape
    data: Array
    parameters: Json  # those that it was requested with


Tensor = TypeVar("Tensor", bound=_Named)


def parse_request(document: object) -> InferenceRequest:
    try:
        return InferenceRequest.parse(document)
    except OpserveError as error:
        error.locate("the request")
        raise


def infer(program: Program, request: InferenceRequest) -> list[Output]:
    """An input's `data` is a list of numbers, or its bytes."""
    parameters = request.parameters or {}
    signature, asked = parameters.get("signature"), parameters.get("arithmetic")
    program = program.signature(None if signature is None else str(signature))
    graph, declared = program.graph, program.graph.declared_inputs
    given = _by_name(InferenceInput, "input", request.inputs, graph.input_names)
    wanted = _by_name(RequestedOutput, "output", request.outputs or (), graph.output_names)
    inputs = [_operand(name, given.get(name), declared[name]) for name in graph.input_names]
    arithmetic = None if asked is None else profiles.named(str(asked))
    results, _ = program.run(inputs, arithmetic)
    return [_output(name, results[name], wanted.get(name)) for name in wanted or results]


def _by_name(
    model: type[Tensor], role: str, raws: Iterable[object], known: Sequence[str]
) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for position, raw in enumerate(raws):
        try:
            tensor = model.parse(raw)
        except OpserveError as error:
            error.locate(f"{role}s[{position}]")
            raise
        name = tensor.name
        if name not in known:
            hint = suggest(name, known[:2000]) or f"; use {either(map(quote, known[:20]))}"
            raise Invalid(f"the model has no {role} {quote(name)}{hint}", operand=name)
        if name in tensors:
            raise Invalid(f"{role} {quote(name)} is given twice; give it once", operand=name)
        for parameter in tensor.parameters or ():
            if parameter in _UNSUPPORTED:
                cause = f"`{parameter}` is not supported; {_UNSUPPORTED[parameter]}"
                raise Invalid(f"{role} {quote(name)}: {cause}", operand=name)
        tensors[name] = tensor
    return tensors


def _operand(name: str, given: InferenceInput | None, declared: Operand) -> Operand:
    try:
        if given is None:
            raise Invalid(f"it is missing; the model takes {_shown(declared)}")
        if given.datatype != DATATYPE_OF[declared.type].name:
            cause = f"its datatype is {quote(given.datatype)}"
            raise Invalid(f"{cause}; the model takes {_shown(declared)}")
        metadata = _metadata(given, declared)
        return with_elements(metadata, _elements(given.data, metadata))
    except OpserveError as error:
        error.operand = name
        error.locate(f"input {quote(name)}")
        raise


def _metadata(given: InferenceInput, declared: Operand) -> Operand:
    type, shape = declared.type, tuple(given.shape) or shape_of_one(declared)
    try:
        checked_metadata(PLAIN_TYPE_OF[type.storage.element], shape, UNQUANTIZED)
    except Invalid as error:
        raise _reworded(error) from None
    if not type.is_tensor and shape == (1,):
        shape = ()
    if merge_shapes(declared.shape, shape) is None:
        raise Invalid(f"its shape is {given.shape}; the model takes {_shown(declared)}")
    return declared.shaped(shape)


def _elements(data: object, like: Operand) -> Array:
    if not isinstance(data, elements.Bytes | list):
        cause = "it has no data" if data is None else f"`data` is {json_kind(data)}"
        raise Invalid(f"{cause}; give a list, or `{SIZE}` and the header {LENGTH_HEADER}")
    type = PLAIN_TYPE_OF[like.type.storage.element]
    try:
        if isinstance(data, list):
            return elements.from_values(data, type, like.shape)
        return elements.from_bytes(data, type, like.shape)
    except TooLarge:
        raise too_many_elements() from None
    except Invalid as error:
        raise _reworded(error) from None


def _reworded(error: Invalid) -> Invalid:
    """A refusal of the operand rules, in the protocol's terms."""
    if error.rule == "O5":
        return Invalid("its shape has a negative dimension; give the size of each", rule="O5")
    detail = re.sub(r"TENSOR_\w+", lambda x: DATATYPE_OF[OperandType[x[0]]].name, error.detail)
    detail = detail.replace("`data` has", "it has").replace("`values`", "`data`")
    return Invalid(detail, rule=error.rule)


def too_many_elements() -> TooLarge:
    limit = LIMITS.get().max_values
    return TooLarge(f"a list may have {limit:,} elements, the limit; use a binary tensor")


def as_only_input(program: Program, data: memoryview) -> Json:
    """The request that a body of nothing but one tensor's bytes stands for."""
    graph = program.graph
    if len(graph.inputs) != 1:
        raise Invalid(f"a body without JSON is one input, and the model has {len(graph.inputs)}")
    declared = graph.declared(graph.inputs[0])
    shape = _dimensions(declared)
    if shape.count(-1) > 1:
        raise Invalid(f"a body without JSON cannot give a shape to {_shown(declared)}")
    rest = abs(math.prod(shape)) * declared.type.dtype.itemsize
    shape = [len(data) // max(rest, 1) if size == -1 else size for size in shape]
    datatype = DATATYPE_OF[declared.type].name
    return {"name": graph.inputs[0], "datatype": datatype, "shape": shape, "data": data}


def _output(name: str, operand: Operand, wanted: _Named | None) -> Output:
    datatype = DATATYPE_OF[operand.type].name
    description = {"name": name, "datatype": datatype, "shape": _dimensions(operand)}
    return Output(description, np.asarray(operand), (wanted.parameters if wanted else None) or {})


def _dimensions(operand: Operand) -> list[int]:
    if operand.shape is UNKNOWN:
        return [-1]
    sizes = [-1 if size is UNKNOWN else int(size) for size in operand.shape]
    return sizes if operand.type.is_tensor else [1]


def _shown(operand: Operand) -> str:
    shape = "of any shape" if operand.shape is UNKNOWN else _dimensions(operand)
    return f"{DATATYPE_OF[operand.type].name} {shape}"
