"""Reads a `.tflite` file's tables into records, trusting none of its offsets, counts or indices.

The readers are lazy, so everything is read here, at once: a damaged file fails here or never.
"""

import re
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from flatbuffers.number_types import Int32Flags

from core_ops.errors import Malformed
from core_ops.formats.tflite.records import Operator, Sparsity, Subgraph, Tensor
from core_ops.model import Array

SCHEMA_VERSION = 3
# What the readers raise on an offset that leads outside the file, or to a table that is absent.
DAMAGE = struct.error, IndexError, KeyError, TypeError, ValueError, AttributeError, OverflowError
_BUILTIN_CODE_SLOT = 10
_TABLE_BYTES = 8  # the least that a table takes, with the offset that leads to it


def parse(data: memoryview) -> list[Subgraph]:
    """The file's subgraphs; the first is the model."""
    reader = _Reader(data)
    try:
        return reader.model()
    except DAMAGE:
        raise reader.damaged(f"{reader.place} is not within its {len(data):,} bytes") from None


@cache
def _schema() -> Any:
    import tflite  # some 200 modules, which most processes never need

    return tflite


@cache
def _names(enumeration: str) -> dict[int, str]:
    members = vars(getattr(_schema(), enumeration))
    return {code: name for name, code in members.items() if not name.startswith("_")}


@cache
def _fields(table: str) -> dict[str, str]:
    """The accessor of each field of an options table, by the field's name in the schema."""
    methods = vars(getattr(_schema(), table))
    helper = re.compile(r"_|GetRootAs|Init$|.*(HasIdentifier|IsNone|Length|AsNumpy)$")
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): name + "AsNumpy" * is_vector
        for name in methods
        if not helper.match(name)
        for is_vector in [f"{name}AsNumpy" in methods]
    }


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.data, self.place = data, "the model's table"
        # Tables may share their parts, so a small file could describe an enormous model.
        self._budget = 4 * len(data) + 2**16

    def damaged(self, cause: str) -> Malformed:
        return Malformed(f"the .tflite file is cut short or damaged: {cause}")

    def _spend(self, nbytes: int) -> None:
        self._budget -= nbytes
        if self._budget < 0:
            raise self.damaged(f"{self.place} has more entries than {len(self.data):,} bytes hold")

    def _each(self, count: int, entry: Callable[[int], Any], what: str) -> Iterator[Any]:
        self.place = f"the list of each {what}"
        self._spend(count * _TABLE_BYTES)
        for index in range(count):
            self.place = f"{what} {index}"
            yield entry(index)

    def _numbers(self, vector: Array | int) -> tuple[Any, ...]:
        """An absent vector reads as 0."""
        if isinstance(vector, int):
            return ()
        self._spend(vector.nbytes)
        return tuple(vector.tolist())

    def _text(self, text: bytes | None) -> str:
        self._spend(len(text or b""))
        return (text or b"").decode(errors="replace")

    def _within(self, index: int, count: int, what: str) -> int:
        if not 0 <= index < count:
            raise self.damaged(f"{self.place} names {what} {index}, but there are {count}")
        return index

    def _span(self, offset: int, size: int) -> Array:
        """Bytes that stand after the flatbuffer."""
        return np.frombuffer(self.data, np.uint8, size, offset)

    def model(self) -> list[Subgraph]:
        model = _schema().Model.GetRootAs(self.data)
        if (version := model.Version()) != SCHEMA_VERSION:
            raise Malformed(f"the .tflite file has schema version {version}, not {SCHEMA_VERSION}")
        buffers = list(
            map(self._buffer, self._each(model.BuffersLength(), model.Buffers, "buffer"))
        )
        tables = self._each(model.OperatorCodesLength(), model.OperatorCodes, "operator code")
        codes = list(map(self._code, tables))
        tables = self._each(model.SubgraphsLength(), model.Subgraphs, "subgraph")
        subgraphs = [self._subgraph(table, buffers, codes) for table in tables]
        if not subgraphs:
            raise self.damaged("it has no subgraph")
        return subgraphs

    def _buffer(self, table: Any) -> Array | None:
        is_outside = table.Offset() > 1
        data = self._span(table.Offset(), table.Size()) if is_outside else table.DataAsNumpy()
        return None if isinstance(data, int) or not data.size else data

    def _code(self, table: Any) -> tuple[str, bool]:
        # The package's BuiltinCode() answers with the deprecated field, which may be unset.
        builtin_code = table._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags)
        code = max(builtin_code, table.DeprecatedBuiltinCode())
        name = _names("BuiltinOperator").get(code, f"builtin {code}")
        return (self._text(table.CustomCode())[:80], True) if name == "CUSTOM" else (name, False)

    def _subgraph(
        self, table: Any, buffers: list[Array | None], codes: list[tuple[str, bool]]
    ) -> Subgraph:
        count = table.TensorsLength()
        inputs = self._indices(table.InputsAsNumpy(), count)
        outputs = self._indices(table.OutputsAsNumpy(), count)
        of = "" if self.place == "subgraph 0" else f"{self.place}'s "
        tensors = [
            self._tensor(t, buffers) for t in self._each(count, table.Tensors, f"{of}tensor")
        ]
        tables = self._each(table.OperatorsLength(), table.Operators, f"{of}operator")
        return Subgraph(tensors, [self._operator(t, codes, count) for t in tables], inputs, outputs)

    def _indices(self, vector: Array | int, count: int, optional: bool = False) -> tuple[int, ...]:
        return tuple(
            index if optional and index == -1 else self._within(index, count, "tensor")
            for index in self._numbers(vector)
        )

    def _tensor(self, table: Any, buffers: list[Array | None]) -> Tensor:
        shape = self._numbers(table.ShapeAsNumpy())
        signature = self._numbers(table.ShapeSignatureAsNumpy())
        index = table.Buffer()
        tensor = Tensor(
            name=self._text(table.Name()),
            type=_names("TensorType").get(table.Type(), f"type {table.Type()}"),
            shape=shape,
            signature=signature if len(signature) == len(shape) else shape,
            buffer=buffers[self._within(index, len(buffers), "buffer")] if index else None,
            is_variable=bool(table.IsVariable()),
        )
        if quantization := table.Quantization():
            tensor.scales = self._numbers(quantization.ScaleAsNumpy())
            tensor.zero_points = self._numbers(quantization.ZeroPointAsNumpy())
            tensor.quantized_dimension = quantization.QuantizedDimension()
        if sparsity := table.Sparsity():
            count = sparsity.DimMetadataLength()
            self._spend(count * _TABLE_BYTES)
            tensor.sparsity = Sparsity(
                self._numbers(sparsity.TraversalOrderAsNumpy()),
                self._numbers(sparsity.BlockMapAsNumpy()),
                tuple(self._level(sparsity.DimMetadata(level)) for level in range(count)),
            )
        return tensor

    def _level(self, table: Any) -> int | tuple[Array, Array]:
        if table.Format() == _schema().DimensionType.DENSE:
            return int(table.DenseSize())

        def vector(type: int, union: Any) -> Array:
            values = _member(_names("SparseIndexVector")[type], union).ValuesAsNumpy()
            return np.array(self._numbers(values), np.int64)

        segments = vector(table.ArraySegmentsType(), table.ArraySegments())
        return segments, vector(table.ArrayIndicesType(), table.ArrayIndices())

    def _operator(self, table: Any, codes: list[tuple[str, bool]], tensors: int) -> Operator:
        name, is_custom = codes[self._within(table.OpcodeIndex(), len(codes), "operator code")]
        if table.LargeCustomOptionsOffset() > 1:
            custom = self._span(table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize())
        else:
            custom = table.CustomOptionsAsNumpy()
        return Operator(
            name,
            is_custom,
            inputs=self._indices(table.InputsAsNumpy(), tensors, optional=True),
            outputs=self._indices(table.OutputsAsNumpy(), tensors),
            intermediates=self._indices(table.IntermediatesAsNumpy(), tensors),
            options=self._options(table),
            custom_options=bytes(self._numbers(custom)),
        )

    def _options(self, operator: Any) -> dict[str, Any]:
        name = _names("BuiltinOptions").get(operator.BuiltinOptionsType(), "NONE")
        if name == "NONE" or (union := operator.BuiltinOptions()) is None:
            return {}
        table = _member(name, union)
        options: dict[str, Any] = {}
        for field, accessor in _fields(name).items():
            value = getattr(table, accessor)()
            if accessor.endswith("AsNumpy"):
                options[field] = self._numbers(value)
            else:
                options[field] = self._text(value) if isinstance(value, bytes) else value
        return options


def _member(name: str, union: Any) -> Any:
    table = getattr(_schema(), name)()
    table.Init(union.Bytes, union.Pos)
    return table
