"""Inputs as Python callers write them, for the library and the client alike."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from core_ops.errors import Invalid, either, quote, suggest
from core_ops.model import Operand
from core_ops.wire.arrays import as_operand, tensor
from core_ops.wire.requests import parse_json

Inputs = Sequence[Any] | Mapping[str, Any]
Outputs = Sequence[Mapping[str, Any] | Operand | None] | None
GraphSource = Mapping[str, Any] | str | os.PathLike[str]
Given = TypeVar("Given")

NUMBERS = int, float, np.number, np.bool_
LISTS = list, tuple


class Validation(NamedTuple):
    """The outputs' metadata (a list for an operation, by name for a graph) and the lowest NNAPI
    feature level that accepts the call, or None if none does."""

    outputs: Any
    feature_level: int | None


def as_collection(inputs: Inputs) -> Inputs:
    if not isinstance(inputs, LISTS) and not isinstance(inputs, Mapping):
        raise Invalid("`inputs` must be a list or a dict; write [x] for one", operand="inputs")
    return inputs


def as_arguments(inputs: Inputs, parameters: Mapping[str, Any]) -> list[Any] | dict[str, Any]:
    """An operation's inputs as Operands, None, and numbers that have yet to take their
    parameter's type. A list under the name of a variadic parameter is several tensors."""
    if isinstance(inputs, LISTS):
        return _each(inputs, "inputs")
    named = {}
    for name, value in dict(as_collection(inputs)).items():
        is_several = isinstance(value, LISTS) and name in parameters and parameters[name].variadic
        named[name] = (_each if is_several else _argument)(value, f"inputs[{quote(name)}]")
    return named


def _each(values: Any, name: str) -> list[Any]:
    return list(map(_argument, values, _places(name, len(values))))


@lru_cache(maxsize=64)
def _places(name: str, count: int) -> list[str]:
    return [f"{name}[{index}]" for index in range(count)]


def _argument(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray):
        return as_operand(value, name)
    if value is None or isinstance(value, NUMBERS):
        return value
    operand = as_operand(value, name)
    if isinstance(value, LISTS) and operand.type.dtype.kind == "i":
        return tensor(value, "TENSOR_INT32")  # shapes and axes are written as plain lists
    return operand


def keyed(
    names: Sequence[str], inputs: Sequence[Given] | Mapping[str, Given]
) -> Mapping[str, Given]:
    """A graph's inputs by name."""
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            cause = f"got {len(inputs)} inputs; the graph takes {len(names)}: {_listed(names)}"
            raise Invalid(cause, operand="inputs")
        return dict(zip(names, inputs, strict=True))
    for name in inputs.keys() - set(names):
        hint = suggest(name, names[:2000]) or f"; it takes {_listed(names)}"
        raise Invalid(f"the graph has no input {quote(name)}{hint}", operand=name)
    return inputs


def _listed(names: Sequence[str]) -> str:
    return either([*map(quote, names[:20]), *["..."] * (len(names) > 20)]).replace(" or ", ", ")


def graph_json(source: GraphSource) -> Any:
    """A graph's JSON, given as it is or by its file's path."""
    if isinstance(source, Mapping):
        return source
    return parse_json(Path(source).read_bytes(), "the file")
