"""Writes the layout of .tflite files, as the installed LiteRT has it, for opserve's reader.

python -m tools.tflite_schema
"""

import inspect
import json
import re
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as generated

PATH = Path(__file__).parents[1] / "core_ops/formats/tflite/schema.json"
ENUMERATIONS = "TensorType", "BuiltinOperator"  # beside the unions

_SOURCE = inspect.getsource(generated)
_CLASSES = dict(re.findall(r"(?ms)^class (\w+)\(object\):(.*?)(?=^\S|\Z)", _SOURCE))
_UNIONS = re.findall(r"(?m)^def (\w+)Creator\(", _SOURCE)


def _type(table: str, field: str) -> str:
    """Of a field that holds an offset, from how the generated code reads it."""
    accessor = _CLASSES[table].split(f"def {field}(self")[1].split("def ")[0]
    if union := re.search(rf"(\w+)Creator\(.*\.{field}\(\)", _CLASSES[f"{table}T"]):
        return union[1]
    if "String(" in accessor:
        return "string"
    inner, number = re.search(r"obj = (\w+)\(", accessor), re.search(r"(\w+)Flags, a ", accessor)
    element = inner[1] if inner else number and number[1].lower()
    return f"[{element}]" if "Vector(" in accessor else str(element)


def _fields(table: str) -> list[Any]:
    slots: dict[int, Any] = {}
    adder = rf"def {table}Add(\w+)\(.*\s+builder\.Prepend(\w+)Slot\((\d+), .*, (\S+)\)\n"
    for field, type, slot, text in re.findall(adder, _SOURCE):
        name, default = re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower(), json.loads(text)
        if type == "UOffsetTRelative":
            slots[int(slot)] = [name, _type(table, field), None]
        else:
            slots[int(slot)] = [name, type.lower(), bool(default) if type == "Bool" else default]
    return [slots.get(slot) for slot in range(max(slots, default=-1) + 1)]


def _members(enumeration: str) -> list[str]:
    members = vars(getattr(generated, enumeration)).items()
    names = {number: name for name, number in members if not name.startswith("_")}
    return [names[number] for number in range(len(names))]


def text() -> str:
    """JSON, with a line for each enumeration and table."""
    parts = {
        "enumerations": {name: _members(name) for name in sorted([*ENUMERATIONS, *_UNIONS])},
        "tables": {name: _fields(name) for name in sorted(_CLASSES) if f"{name}T" in _CLASSES},
    }
    blocks = [
        f' "{part}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in entries.items())
        for part, entries in parts.items()
    ]
    return "{\n" + "\n },\n".join(blocks) + "\n }\n}\n"


if __name__ == "__main__":
    PATH.write_text(text())
