"""An inference request, checked against its model and run."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, StrictStr

from core_ops import profiles
from core_ops.errors import Invalid, OpserveError, TooLarge, either, quote, suggest
from core_ops.model import UNKNOWN, Array, Operand
from core_ops.model.limits import LIMITS, check_bytes
from core_ops.model.operand import merge_shapes
from core_ops.model.quantization import UNQUANTIZED
from core_ops.model.types import PLAIN_TYPE_OF
from core_ops.wire import elements
from core_ops.wire.arrays import shape_of_one
from core_ops.wire.encoding import Json, raw_bytes
from core_ops.wire.operands import checked_metadata, with_elements
from core_ops.wire.strict import CheckedAs, Whole, WireModel, json_kind
from service.protocol.framing import LENGTH_HEADER, SIZE
from service.protocol.open_inference.classification import as_bytes, classify
from service.protocol.open_inference.datatypes import DATATYPE_OF, DATATYPES
from service.protocol.open_inference.interface import (
    Interface,
    ShapeOverride,
    converted,
    dimensions,
    fits,
)

_UNSUPPORTED = {"shared_memory_region": "send and receive tensors in the body"}

Results = dict[str, Operand]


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

    @property
    def raw(self) -> elements.Bytes:
        return as_bytes(self.data) if self.data.dtype == object else raw_bytes(self.data)


Tensor = TypeVar("Tensor", bound=_Named)


def parse_request(document: object) -> InferenceRequest:
    try:
        return InferenceRequest.parse(document)
    except OpserveError as error:
        error.locate("the request")
        raise


class Call:
    """A request that fits its model. An input's `data` is a list of numbers, or its bytes."""

    def __init__(
        self,
        interface: Interface,
        request: InferenceRequest,
        supplied: Mapping[str, Operand] | None = None,
    ) -> None:
        """`supplied` has the inputs that a sequence gives, in place of the request."""
        parameters, supplied = request.parameters or {}, supplied or {}
        if (signature := parameters.get("signature")) is not None:
            if supplied:
                raise Invalid("`signature` cannot be used where `sequence_batching` gives inputs")
            interface = Interface(interface.program.signature(str(signature)))
        self.interface, self.request = interface, request
        graph, overrides = interface.program.graph, interface.inputs
        given = _by_name(InferenceInput, "input", request.inputs, graph.input_names)
        self.wanted = _by_name(RequestedOutput, "output", request.outputs or (), graph.output_names)
        for name in interface.hidden_inputs:
            if (name in given) == (name in supplied):
                cause = "comes from the server; leave it out, and send a `sequence_id`"
                raise Invalid(f"input {quote(name)} {cause}", operand=name)
        self._hidden_outputs = interface.hidden_outputs if supplied else []
        self.inputs = [
            supplied.get(name) or _operand(name, given.get(name), declared, overrides.get(name))
            for name, declared in graph.declared_inputs.items()
        ]
        asked = parameters.get("arithmetic")
        self.profile = None if asked is None else profiles.named(str(asked))
        self.rows = 0  # its batch size, if it has one
        if interface.max_batch_size and len(sizes := {x.shape[:1] for x in self.inputs}) == 1:
            (leading,) = sizes
            self.rows = leading[0] if leading else 0

    def run(self) -> Results:
        program = self.interface.program
        if not self.interface.takes_one_row or self.rows < 2:
            return program.run(self.inputs, self.profile).outputs
        rows = [
            program.run([x.holding(np.asarray(x)[i : i + 1]) for x in self.inputs], self.profile)[0]
            for i in range(self.rows)
        ]
        return {name: concatenated([row[name] for row in rows]) for name in rows[0]}

    def outputs(self, results: Results) -> list[Output]:
        names = self.wanted or [name for name in results if name not in self._hidden_outputs]
        return [self._output(name, results[name]) for name in names]

    def _output(self, name: str, operand: Operand) -> Output:
        interface, override = self.interface, self.interface.outputs.get(name)
        parameters = (name in self.wanted and self.wanted[name].parameters) or {}
        datatype, shape = DATATYPE_OF[operand.type].name, dimensions(operand)
        data = np.asarray(operand)
        try:
            if override and override.reshape is not None:
                if not fits(shape, override.reshape):
                    raise Invalid(
                        f"it is {list(shape)}, and its `reshape` is {list(override.reshape)}"
                    )
                shape = converted(shape, override.reshape, override.dims)
            if (count := parameters.get("classification", 0)) != 0:
                is_batched = interface.max_batch_size > 0
                data = classify(data, count, interface.labels(name), is_batched)
                datatype, shape = "BYTES", data.shape
        except OpserveError as error:
            error.locate(f"output {quote(name)}")
            raise
        return Output({"name": name, "datatype": datatype, "shape": list(shape)}, data, parameters)


def concatenated(parts: Sequence[Operand]) -> Operand:
    """Along the first axis."""
    if len({x.shape[1:] for x in parts}) > 1 or not parts[0].shape:
        raise Invalid("the rows give outputs of different shapes; send them one at a time")
    check_bytes(sum(x.nbytes for x in parts), "the batch")
    return with_elements(
        parts[0].shaped((sum(x.shape[0] for x in parts), *parts[0].shape[1:])),
        np.concatenate([np.asarray(x) for x in parts]),
    )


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


def _operand(
    name: str, given: InferenceInput | None, declared: Operand, override: ShapeOverride | None
) -> Operand:
    try:
        if given is None:
            raise Invalid(f"it is missing; the model takes {_shown(declared, override)}")
        if given.datatype != DATATYPE_OF[declared.type].name:
            cause = f"its datatype is {quote(given.datatype)}"
            raise Invalid(f"{cause}; the model takes {_shown(declared, override)}")
        metadata = _metadata(given, declared, override)
        data = _elements(given.data, metadata)
        if override and override.reshape is not None:
            metadata = metadata.shaped(converted(metadata.shape, override.dims, override.reshape))
            data = data.reshape(metadata.shape)
        return with_elements(metadata, data)
    except OpserveError as error:
        error.operand = name
        error.locate(f"input {quote(name)}")
        raise


def _metadata(given: InferenceInput, declared: Operand, override: ShapeOverride | None) -> Operand:
    type, shape = declared.type, tuple(given.shape) or shape_of_one(declared)
    try:
        checked_metadata(PLAIN_TYPE_OF[type.storage.element], shape, UNQUANTIZED)
    except Invalid as error:
        raise _reworded(error) from None
    if not type.is_tensor and shape == (1,):
        shape, override = (), None
    if not (
        fits(shape, override.dims) if override else merge_shapes(declared.shape, shape) is not None
    ):
        raise Invalid(f"its shape is {given.shape}; the model takes {_shown(declared, override)}")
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
    names = {type.name: datatype.name for type, datatype in DATATYPE_OF.items()}
    detail = re.sub(r"TENSOR_(\w+)", lambda x: names.get(x[0], x[1]), error.detail)
    detail = detail.replace("`data` has", "it has").replace("`values`", "`data`")
    return Invalid(detail, rule=error.rule)


def too_many_elements() -> TooLarge:
    limit = LIMITS.get().max_values
    return TooLarge(f"a list may have {limit:,} elements, the limit; use a binary tensor")


def as_only_input(interface: Interface, data: memoryview) -> Json:
    """The request that a body of nothing but one tensor's bytes stands for."""
    graph = interface.program.graph
    if len(graph.inputs) != 1:
        raise Invalid(f"a body without JSON is one input, and the model has {len(graph.inputs)}")
    ((name, declared),) = graph.declared_inputs.items()
    override = interface.inputs.get(name)
    shape = list(override.dims if override else dimensions(declared))
    if interface.max_batch_size and shape.count(-1) > 1:
        shape[0] = 1
    if shape.count(-1) > 1:
        raise Invalid(f"a body without JSON cannot give a shape to {_shown(declared, override)}")
    rest = abs(math.prod(shape)) * declared.type.dtype.itemsize
    shape = [len(data) // max(rest, 1) if size == -1 else size for size in shape]
    datatype = DATATYPE_OF[declared.type].name
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}


def _shown(operand: Operand, override: ShapeOverride | None) -> str:
    dims = list(override.dims if override else dimensions(operand))
    shape = "of any shape" if operand.shape is UNKNOWN and not override else dims
    return f"{DATATYPE_OF[operand.type].name} {shape}"
