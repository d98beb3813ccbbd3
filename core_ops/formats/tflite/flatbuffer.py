"""Reads a flatbuffer's tables as dicts, by the layout in schema.json, trusting no offset or count.

`python -m tools.tflite_schema` writes that file. For each table it gives the fields by slot, as
`[name, type, default]`, and for each enumeration and union the members by number.
"""

import json
import re
import struct
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from core_ops.errors import Malformed
from core_ops.model import Array

# A vector of bytes is a view of the file, and any other is a tuple. A union's field `x` holds a
# table, and `x_type` its name. A field that is newer than the schema is `field N`, with no value.
Table = dict[str, Any]

_CODES = {"bool": "?", "int8": "b", "uint8": "B", "uint16": "H", "int32": "i", "uint32": "I"}
_CODES |= {"int64": "q", "uint64": "Q", "float32": "f"}
_SCALARS = {type: struct.Struct(f"<{code}") for type, code in _CODES.items()}
_TABLE_BYTES = 8  # the least that a table takes, with the offset that leads to it


@cache
def schema() -> Any:
    """With the tables of a model's metadata, which is a flatbuffer inside it."""
    model, metadata = (
        json.loads(resources.files(__package__).joinpath(name).read_bytes())
        for name in ("schema.json", "metadata_schema.json")
    )
    return {part: model[part] | metadata[part] for part in model}


@cache
def defaults(table: str) -> Mapping[str, Any]:
    """The value of each field that a file leaves out."""
    fields = filter(None, schema()["tables"][table])
    return {name: () if type[0] == "[" else default for name, type, default in fields}


def member(enumeration: str, number: int) -> str | None:
    members: list[str] = schema()["enumerations"][enumeration]
    return members[number] if 0 <= number < len(members) else None


def damaged(cause: str) -> Malformed:
    return Malformed(f"the .tflite file is cut short or damaged: {cause}")


@cache
def _noun(table: str) -> str:
    return re.sub(r"(?<!^)(?<!Sub)(?=[A-Z])", " ", table).lower()


class Reader:
    """Everything is read at once, so a damaged file fails here or never."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._place: list[tuple[str, int]] = []  # the entries of lists that are being read
        # Tables may share their parts, so a small file could describe an enormous model.
        self._budget = 4 * len(data) + 2**16

    def root(self, table: str) -> Table:
        try:
            return self._table(self._follow(0), table)
        except struct.error:
            raise self._outside() from None

    def span(self, offset: int, size: int, what: str) -> Array:
        """Bytes that stand after the flatbuffer."""
        if offset + size > len(self._data):
            raise self._outside(what)
        return np.frombuffer(self._data, np.uint8, size, offset)

    def copied(self, view: Array | tuple[()]) -> bytes:
        self._spend(len(view))
        return bytes(view)

    def _where(self) -> str:
        entries = [f"{_noun(table)} {index}" for table, index in self._place]
        return "'s ".join(entries).removeprefix("subgraph 0's ") or "the model's table"

    def _outside(self, what: str | None = None) -> Malformed:
        return damaged(f"{what or self._where()} is not within its {len(self._data):,} bytes")

    def _spend(self, nbytes: int) -> None:
        self._budget -= nbytes
        if self._budget < 0:
            raise damaged(f"{self._where()} has more entries than {len(self._data):,} bytes hold")

    def _scalar(self, at: int, type: str) -> Any:
        return _SCALARS[type].unpack_from(self._data, at)[0]

    def _follow(self, at: int) -> int:
        return at + int(self._scalar(at, "uint32"))

    def _table(self, start: int, table: str) -> Table:
        vtable = start - self._scalar(start, "int32")
        if vtable < 0:
            raise self._outside()
        count = max(self._scalar(vtable, "uint16") // 2 - 2, 0)
        fields, values = schema()["tables"][table], dict(defaults(table))
        self._spend(_TABLE_BYTES + max(count - len(fields), 0))
        for slot, offset in enumerate(struct.unpack_from(f"<{count}H", self._data, vtable + 4)):
            if not offset:
                continue
            if slot >= len(fields):
                values[f"field {slot}"] = None
                break
            if fields[slot]:  # else it is deprecated, or of no use here
                name, type, _ = fields[slot]
                if type in _SCALARS:
                    values[name] = self._scalar(start + offset, type)
                else:
                    values[name] = self._object(self._follow(start + offset), name, type, values)
        return values

    def _object(self, at: int, name: str, type: str, values: Table) -> Any:
        if type == "string":
            return self.copied(self._bytes(at)).decode(errors="replace")
        if type[0] == "[":
            return self._vector(at, type[1:-1])
        if type in schema()["tables"]:
            return self._table(at, type)
        number = values[f"{name}_type"]
        if not number:
            return None
        table = member(type, number)
        values[f"{name}_type"] = table or f"type {number}"
        return self._table(at, table) if table else {}

    def _bytes(self, at: int) -> Array:
        size = self._scalar(at, "uint32")
        if at + 4 + size > len(self._data):
            raise self._outside()
        return np.frombuffer(self._data, np.uint8, size, at + 4)

    def _vector(self, at: int, type: str) -> Any:
        if type == "uint8":
            view = self._bytes(at)
            return view if view.size else ()
        count = self._scalar(at, "uint32")
        if type in _SCALARS:
            numbers = struct.unpack_from(f"<{count}{_CODES[type]}", self._data, at + 4)
            self._spend(count * _SCALARS[type].size)
            return numbers
        tables = []
        for index in range(count):
            self._place.append((type, index))
            tables.append(self._table(self._follow(at + 4 + 4 * index), type))
            self._place.pop()
        return tuple(tables)
