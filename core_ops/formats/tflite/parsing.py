"""From a `.tflite` file's tables to records, with every index checked."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from core_ops.errors import Malformed
from core_ops.formats.tflite.flatbuffer import Reader, Table, damaged, defaults, member
from core_ops.formats.tflite.records import (
    Blocks,
    File,
    Operator,
    Signature,
    Sparsity,
    Subgraph,
    Tensor,
)
from core_ops.model import Array

SCHEMA_VERSION = 3

# The fields that a record carries or that have no effect on results. Any other must be unset.
_TENSOR_FIELDS = {
    *("shape", "type", "buffer", "name", "quantization", "is_variable", "sparsity"),
    *("shape_signature", "has_rank", "variant_tensors"),
}
_QUANTIZATION_FIELDS = {"scale", "zero_point", "quantized_dimension", "min", "max"}
_DENSE = 0


def parse(data: memoryview) -> File:
    reader = Reader(data)
    model = reader.root("Model")
    if (version := model["version"]) != SCHEMA_VERSION:
        raise Malformed(f"the .tflite file has schema version {version}, not {SCHEMA_VERSION}")
    if not model["subgraphs"]:
        raise damaged("it has no subgraph")
    parser = _Parser(reader, model)
    return File(
        [parser.subgraph(number, table) for number, table in enumerate(model["subgraphs"])],
        list(map(_signature, model["signature_defs"])),
        parser.metadata(model["metadata"], "TFLITE_METADATA"),
    )


class _Parser:
    def __init__(self, reader: Reader, model: Table) -> None:
        self._reader = reader
        self._buffers = [self._buffer(*entry) for entry in enumerate(model["buffers"])]
        self._codes = list(map(_code, model["operator_codes"]))

    def _buffer(self, index: int, table: Table) -> Array | None:
        data = table["data"]
        if table["offset"] > 1:
            data = self._reader.span(table["offset"], table["size"], f"buffer {index}")
        return data if len(data) else None

    def metadata(self, entries: Sequence[Table], name: str) -> Array | None:
        indices = (entry["buffer"] for entry in entries if entry["name"] == name)
        return next((self._buffers[i] for i in indices if i < len(self._buffers)), None)

    def subgraph(self, number: int, table: Table) -> Subgraph:
        place, count = f"subgraph {number}", len(table["tensors"])
        of = f"{place}'s " if number else ""
        for index in table["inputs"] + table["outputs"]:
            _within(index, count, "tensor", place)
        tensors = [self._tensor(x, f"{of}tensor {i}") for i, x in enumerate(table["tensors"])]
        for index, tensor in enumerate(tensors):
            _read_blocks(tensor, tensors, f"{of}tensor {index}")
        return Subgraph(
            tensors,
            [
                self._operator(x, f"{of}operator {i}", count)
                for i, x in enumerate(table["operators"])
            ],
            table["inputs"],
            table["outputs"],
        )

    def _tensor(self, table: Table, place: str) -> Tensor:
        shape, signature, buffers = table["shape"], table["shape_signature"], self._buffers
        index = table["buffer"]
        tensor = Tensor(
            name=table["name"] or "",
            type=member("TensorType", table["type"]) or f"type {table['type']}",
            shape=shape,
            signature=signature if len(signature) == len(shape) else shape,
            buffer=buffers[_within(index, len(buffers), "buffer", place)] if index else None,
            is_variable=table["is_variable"],
            unread=_unread(table, "Tensor", _TENSOR_FIELDS),
        )
        if quantization := table["quantization"]:
            tensor.scales, tensor.zero_points = quantization["scale"], quantization["zero_point"]
            tensor.quantized_dimension = quantization["quantized_dimension"]
            unread = _unread(quantization, "QuantizationParameters", _QUANTIZATION_FIELDS)
            if unread.pop("details", None) is not None:
                unread = {str(unread.pop("details_type")): quantization["details"], **unread}
            tensor.unread |= {f"quantization.{name}": value for name, value in unread.items()}
        if sparsity := table["sparsity"]:
            levels = tuple(self._level(level, place) for level in sparsity["dim_metadata"])
            tensor.sparsity = Sparsity(sparsity["traversal_order"], sparsity["block_map"], levels)
        return tensor

    def _level(self, table: Table, place: str) -> int | tuple[Array, Array]:
        if table["format"] == _DENSE:
            return int(table["dense_size"])
        segments, indices = table["array_segments"], table["array_indices"]
        if not segments or not indices:
            raise damaged(f"{place} has a sparse level without segments or indices")
        return (
            np.array(self._plain(segments["values"]), np.int64),
            np.array(self._plain(indices["values"]), np.int64),
        )

    def _operator(self, table: Table, place: str, tensors: int) -> Operator:
        code = _within(table["opcode_index"], len(self._codes), "operator code", place)
        present = [index for index in table["inputs"] if index != -1]
        for index in (*present, *table["outputs"], *table["intermediates"]):
            _within(index, tensors, "tensor", place)
        custom = table["custom_options"]
        if (offset := table["large_custom_options_offset"]) > 1:
            custom = self._reader.span(offset, table["large_custom_options_size"], place)
        union = "builtin_options2" if table["builtin_options"] is None else "builtin_options"
        return Operator(
            *self._codes[code],
            inputs=table["inputs"],
            outputs=table["outputs"],
            intermediates=table["intermediates"],
            options_table=None if table[union] is None else table[f"{union}_type"],
            options={name: self._plain(value) for name, value in (table[union] or {}).items()},
            custom_options=self._reader.copied(custom),
        )

    def _plain(self, value: Any) -> Any:
        return tuple(self._reader.copied(value)) if isinstance(value, np.ndarray) else value


def _read_blocks(tensor: Tensor, tensors: Sequence[Tensor], place: str) -> None:
    table = tensor.unread.pop("quantization.BlockwiseQuantization", None)
    if table is not None:
        scales = tensors[_within(table["scales"], len(tensors), "tensor", place)]
        tensor.blocks = Blocks(table["block_size"], scales, table["zero_points"] >= 0)
        unread = _unread(table, "BlockwiseQuantization", ("scales", "zero_points", "block_size"))
        tensor.unread |= {f"quantization.details.{name}": x for name, x in unread.items()}


def _code(table: Table) -> tuple[str, bool]:
    """The operator's name, and whether it is custom. Either field of the code may be unset."""
    code = max(table["builtin_code"], table["deprecated_builtin_code"])
    name = member("BuiltinOperator", code) or f"builtin {code}"
    return ((table["custom_code"] or "")[:80], True) if name == "CUSTOM" else (name, False)


def _signature(table: Table) -> Signature:
    inputs, outputs = (
        tuple((entry["name"] or "", entry["tensor_index"]) for entry in table[side])
        for side in ("inputs", "outputs")
    )
    return Signature(table["signature_key"] or "", table["subgraph_index"], inputs, outputs)


def _within(index: int, count: int, what: str, place: str) -> int:
    if not 0 <= index < count:
        raise damaged(f"{place} names {what} {index}, but there are {count}")
    return index


def _unread(table: Table, name: str, read: Collection[str]) -> dict[str, Any]:
    usual = defaults(name)
    return {
        field: value
        for field, value in table.items()
        if field not in read and (field not in usual or value != usual[field])
    }
