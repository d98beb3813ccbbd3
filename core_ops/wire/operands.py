"""Where every operand comes in: as JSON, or made in Python.

Callers repeat a few types and shapes, so metadata that the model has passed is remembered. Data is
looked at every time.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from pydantic import create_model

from core_ops.errors import Invalid, OpserveError, either
from core_ops.model import UNKNOWN, Array, NotYetKnown, Operand, OperandType, Shape
from core_ops.model.limits import check_operand_size
from core_ops.model.quantization import PerAxis, Quantization
from core_ops.wire import elements
from core_ops.wire.operand_model import OPERAND_MODELS as OPERAND_MODELS
from core_ops.wire.operand_model import OperandModel, axis_fields
from core_ops.wire.strict import WireModel, json_kind

_DATA = str, bytes, bytearray, memoryview, type(None)
_LONG_FIELDS = frozenset({"values", "channel_scales", "block_scales"})


class _MetadataCache(dict[Hashable, Operand]):
    """Operands without elements, by how they were described. It is emptied when it is full."""

    _CAPACITY = 2**22  # bytes, roughly
    _nbytes = 0

    def add(self, key: Hashable, operand: Operand) -> None:
        if self._nbytes >= self._CAPACITY:
            self.clear()
            self._nbytes = 0
        quantization = operand.quantization
        self._nbytes += 2048 + (
            64 * quantization.scales.size if isinstance(quantization, PerAxis) else 0
        )
        self[key] = operand


_CHECKED = _MetadataCache()


def parse_operand(raw: object, name: str) -> Operand:
    """One OPERAND or METADATA of the contract. Errors call it `name`."""
    try:
        if isinstance(raw, Operand):
            return checked(raw)
        if not isinstance(raw, dict):
            raise Invalid(
                f"got {json_kind(raw)}; an operand is an object such as"
                ' {"type": "INT32", "value": 2}'
            )
        if "type" not in raw:
            _Untyped.parse(raw)  # names a misspelt field
            raise Invalid(f"the field 'type' is missing; use {either(OperandType)}", rule="O1")
        return _parse(raw)
    except OpserveError as error:
        error.operand = name
        error.locate(name)
        raise


def checked(operand: Operand) -> Operand:
    """An operand that was made in Python, as a new one that kernels can rely on.

    Data that can be read as it lies is shared. Other data is converted, as `tensor` does.
    """
    if not isinstance(operand.quantization, Quantization):
        raise Invalid("its `quantization` is of another class; use core_ops.tensor", rule="O2")
    metadata = checked_metadata(operand.type, operand.shape, operand.quantization)
    if operand.data is None:
        return metadata.shaped(metadata.shape)
    data = elements.as_array(operand.data)
    if not _has_shape(data, metadata):
        raise Invalid("its `data` is not of its `shape`; make it with core_ops.tensor", rule="O6")
    if not metadata.type.storage.is_packed:
        return with_elements(metadata, data)
    if data.dtype != np.uint8:
        raise Invalid("its `data` is not packed bytes; make it with core_ops.tensor", rule="O6")
    return metadata.shaped(metadata.shape, np.ascontiguousarray(data))


def checked_metadata(type: OperandType, shape: Shape, quantization: Quantization) -> Operand:
    """The result is shared, so hand out only what is made from it."""
    key = type, shape, quantization
    try:
        metadata = _CHECKED.get(key)
    except TypeError:  # a list has no hash
        return _metadata(*key)
    if metadata is None:
        metadata = _metadata(*key)
        _CHECKED.add(key, metadata)
    return metadata


def with_elements(metadata: Operand, array: Array) -> Operand:
    """Checked metadata, with an array of its shape."""
    type, flags = metadata.type, array.flags
    is_ready = array.dtype == type.dtype and flags.c_contiguous and flags.aligned
    if not is_ready or type.storage.is_packed:
        array = elements.convert(array, type)
    return metadata.shaped(metadata.shape, array)


def _has_shape(data: Array, metadata: Operand) -> bool:
    try:
        return bool(metadata.array_shape == data.shape)
    except NotYetKnown:
        return False


def _metadata(type: OperandType, shape: Shape, quantization: Quantization) -> Operand:
    try:
        return _validated(_as_fields(type, shape, quantization))
    except Invalid as error:
        if error.rule == "O7":  # a shape that overflows is first of all past the size limit
            check_operand_size(Operand(OperandType.named(str(type)), shape), "the tensor")
        raise


def _as_fields(type: OperandType, shape: Any, quantization: Quantization) -> dict[str, Any]:
    """As the model's fields. What is 0 or empty was not given."""
    fields: dict[str, Any] = {"type": str(type)}
    if isinstance(shape, tuple | list):
        fields["shape"] = [None if size is UNKNOWN else _number(size) for size in shape]
        fields["rank"] = len(shape)
    elif shape is not UNKNOWN:
        fields["shape"] = shape
    if isinstance(quantization, PerAxis):
        fields |= axis_fields(quantization)
    given = {k: v for k, v in quantization._asdict().items() if not np.isscalar(v) or v != 0}
    if not quantization.channel_scales:
        del given["channel_scales"]
    return {name: _number(value) for name, value in (given | fields).items()}


def _number(value: object) -> object:
    """True is the same key as 1, so it must pass or fail as 1 does."""
    return int(value) if isinstance(value, bool | np.bool_) else value


def _parse(raw: dict[str, Any]) -> Operand:
    text = raw.get("data")
    if not _LONG_FIELDS.isdisjoint(raw) or not isinstance(text, _DATA):
        return _validated(raw)
    key = repr(raw if text is None else {**raw, "data": ""})
    known = _CHECKED.get(key)
    if known is None:
        operand = _validated(raw)
        if len(key) < 256:
            _CHECKED.add(key, _copied(operand) if text is None else operand.shaped(operand.shape))
        return operand
    if text is None:
        return _copied(known)
    return known.shaped(known.shape, elements.from_data(text, known.type, known.shape))


def _copied(operand: Operand) -> Operand:
    """Metadata or a scalar, sharing nothing that its holder could change."""
    return operand.shaped(operand.shape, None if operand.data is None else operand.data.copy())


def _validated(raw: dict[str, Any]) -> Operand:
    return OPERAND_MODELS[OperandType.named(raw["type"])].parse(raw).to_operand()


_Untyped = create_model(
    "Operand",
    __base__=WireModel,
    **dict.fromkeys(OperandModel.model_fields, (Any, None)),  # type: ignore[call-overload]
)
