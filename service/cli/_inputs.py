"""Inputs as people give them on the command line: `[NAME=]SOURCE[,option=value]...`.

A source is a .npy, .npz, raw or photo file, or a JSON literal. Every failure is an OpserveError
that names the source.
"""

import math
import os
import sys
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from core_ops.errors import Invalid, Malformed, quote, suggest
from core_ops.model import UNKNOWN, Array, Operand, OperandType
from core_ops.model.types import F32, I32
from core_ops.wire import as_operand, parse_json, parse_operand
from core_ops.wire.arrays import as_array
from core_ops.wire.decoding import decoding
from core_ops.wire.saving import RAW_SUFFIXES
from service.cli import _specs, _steps
from service.cli._messages import naming
from service.protocol import photos
from service.protocol.tensors import as_wanted, completed, from_raw

_OPTIONS = *_specs.METADATA_OPTIONS, "range"
_WORDS = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf, "true": True, "false": False}


def read_npy(path: Path) -> Array:
    with decoding("it", "a .npy file"), path.open("rb") as stream:
        return _read_array(stream)


def read_npz(path: Path) -> dict[str, Array]:
    arrays = {}
    with decoding("it", "a .npz file"), zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                arrays[member.removesuffix(".npy")] = _read_array(stream)
    if not arrays:
        raise Malformed("it holds no arrays")
    return arrays


def _read_array(stream: IO[bytes]) -> Array:
    try:
        return np.lib.format.read_array(stream, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" in str(error):
            raise Malformed(
                "it holds pickled objects, which are never loaded; save numbers"
            ) from None
        raise


def _natural_type(array: Array) -> OperandType:
    """float64 and int64 are what NumPy makes of untyped literals, so they are narrowed."""
    if array.dtype.kind == "f" and array.dtype.itemsize > 4:
        return F32
    if array.dtype.kind == "i" and array.dtype.itemsize > 4:
        low, high = I32.range
        if ((low <= array) & (array <= high)).all():
            return I32
    return as_operand(np.empty(1, array.dtype), "its elements").type


@dataclass(frozen=True)
class _Given:
    label: str
    name: str | None
    source: Any  # a Path, an array out of a .npz file, or a literal's value
    options: dict[str, str] = field(default_factory=dict)
    normalization: Mapping[str, Sequence[float]] | None = None  # that the model asks of a photo
    batch_axis: int = 0

    def read(self, declared: Operand | None) -> Any:
        with naming(self.label):
            if self.source is None or isinstance(self.source, dict):
                return self.source and parse_operand(self.source, "the operand")
            if isinstance(self.source, Path) and self.source.suffix.lower() != ".npy":
                return self._read_untyped_file(declared)
            if isinstance(self.source, int | float) and not declared and not self.options:
                return self.source
            is_file = isinstance(self.source, Path)
            return self._fit(read_npy(self.source) if is_file else as_array(self.source), declared)

    def _fit(self, array: Array, declared: Operand | None) -> Any:
        if not declared and not self.options and not array.ndim and array.dtype.kind in "biuf":
            return array.item()
        if not declared:
            shape = UNKNOWN if "shape" in self.options else array.shape or (1,)
            declared = Operand(_natural_type(array), shape)
        wanted = _specs.metadata(self.options, declared)
        if "shape" in self.options:
            shape = completed(wanted.shape, array.size)
            array = array.reshape(shape) if math.prod(shape) == array.size else array
        return as_wanted(array, wanted, self.batch_axis)

    def _read_untyped_file(self, declared: Operand | None) -> Operand:
        path: Path = self.source
        path.stat()
        if path.suffix.lower() in RAW_SUFFIXES:
            return from_raw(path.read_bytes(), _specs.metadata(self.options, declared))
        if path.suffix.lower() not in photos.SUFFIXES:
            raise Malformed("its kind is not known; give a .npy, .npz, .bin, .raw or photo file")
        wanted, span = _specs.metadata(self.options, declared or Operand(F32)), None
        if "range" in self.options:
            low, high = _specs.numbers(self.options, "range", 2)
            span = low, high
        with decoding("it", "a photo"), photos.open_photo(path) as photo:
            pixels = photos.as_tensor(photo, wanted, span, self.normalization)
        if not span and photos.range_source(wanted, self.normalization) == "guess":
            low, high = photos.default_range(wanted, 1, None)
            others = "range=0:255" if wanted.type.is_float else "range=0:1"
            hint = f"{path},range=-1:1 or {others} changes that"
            print(f"opserve: pixels were scaled to {low:.3g}..{high:.3g}; {hint}", file=sys.stderr)
        return as_wanted(pixels, wanted)


def _parse(text: str) -> list[_Given]:
    with naming(text[:200]):
        source, options = _specs.split_options(text, _OPTIONS)
    name = None
    if "=" in source and not os.path.exists(source) and not source.startswith("{"):
        name, _, source = source.partition("=")
    if source.startswith("--"):
        raise Invalid(f"there is no option {quote(source)}; --help lists them")
    with naming(source[:200]):
        if not source.lower().endswith(".npz"):
            return [_Given(source[:200], name, _literal_or_path(source), options)]
        arrays = read_npz(Path(source))
        if name is not None and len(arrays) > 1:
            raise Invalid(f"it holds {len(arrays)} arrays, so it cannot be {quote(name)} alone")
    # numpy.savez calls the arrays that it was given no names for arr_0, arr_1...
    return [
        _Given(
            f"{source}[{key}]", name or (None if key.startswith("arr_") else key), array, options
        )
        for key, array in arrays.items()
    ]


def _literal_or_path(source: str) -> Any:
    if source.startswith(("[", "{")) and not os.path.exists(source):
        return parse_json(source.encode())
    if source.lower() in ("null", "none", *_WORDS):
        return _WORDS.get(source.lower())
    for number in int, float:
        try:
            return number(source)
        except ValueError:
            continue
    return Path(source)


def operation_inputs(texts: Sequence[str], photo_range: str | None = None) -> Any:
    """A list or a dict for `core_ops.run`."""
    given = _parse_all(texts, photo_range)
    if len(given) == 1 and isinstance(given[0].source, np.ndarray) and "=" not in texts[0]:
        return [given[0].read(None)]  # whatever the one array of a .npz file is called
    if all(item.name is None for item in given):
        return [item.read(None) for item in given]
    named: dict[str, Any] = {}
    for item in given:
        if item.name is None:
            raise Invalid(f"{item.label}: write it as NAME={item.label}; name every input or none")
        if item.name in named:
            raise Invalid(f"{item.label}: the input {quote(item.name)} is given twice")
        named[item.name] = item.read(None)
    return named


def model_calls(
    texts: Sequence[str],
    declared: Mapping[str, Operand],
    photo_range: str | None,
    normalization: Mapping[str, Any],
    has_steps: bool,
) -> list[_steps.Call]:
    """The inputs of one call, or of each step."""
    if not has_steps:
        return [model_inputs(texts, declared, photo_range, normalization)]
    sequences = {name: _steps.declared(operand) for name, operand in declared.items()}
    return _steps.split(model_inputs(texts, sequences, photo_range, batch_axis=1))


def model_inputs(
    texts: Sequence[str],
    declared: Mapping[str, Operand],
    photo_range: str | None = None,
    normalization: Mapping[str, Any] | None = None,
    batch_axis: int = 0,
) -> dict[str, Operand | None]:
    """Every input of a model or a graph. Those without a name fill the gaps, in order."""
    given, names = _parse_all(texts, photo_range), list(declared)
    takes = "; ".join(f"{quote(name)}, {operand}" for name, operand in declared.items())
    if len(given) != len(names):
        files = ", ".join(item.label for item in given) or "none"
        raise Invalid(f"got {len(given)} inputs ({files}); it takes {len(names)}: {takes}")
    if len(given) == 1 and isinstance(given[0].source, np.ndarray):
        given = [replace(given[0], name=None)]
    chosen: dict[str, _Given] = {}
    for item in sorted(given, key=lambda item: item.name is None):
        name = item.name or next(name for name in names if name not in chosen)
        if name not in declared:
            hint = suggest(name, names) or f"; it takes {takes}"
            raise Invalid(f"{item.label}: there is no input {quote(name)}{hint}")
        if name in chosen:
            raise Invalid(f"{item.label}: the input {quote(name)} is given twice")
        wanted = (normalization or {}).get(name)
        chosen[name] = replace(item, normalization=wanted, batch_axis=batch_axis)
    return {name: chosen[name].read(declared[name]) for name in names}


def _parse_all(texts: Sequence[str], photo_range: str | None) -> list[_Given]:
    given = [item for text in texts for item in _parse(text)]
    for item in given:
        is_photo = isinstance(item.source, Path) and item.source.suffix.lower() in photos.SUFFIXES
        if is_photo and photo_range:
            item.options.setdefault("range", photo_range)
        elif not is_photo and "range" in item.options:
            raise Invalid(f"{item.label}: `range` is only for photos")
    return given
