"""Results in files and on the screen."""

import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from core_ops.errors import Invalid, quote
from core_ops.model import Array, Operand, OperandType
from core_ops.model.metadata import parse_labels
from core_ops.wire import operand_to_json
from core_ops.wire.encoding import raw_bytes
from service.cli._inputs import RAW_SUFFIXES, naming
from service.cli._inspection import printable

_ONE_TENSOR = ".npy", *RAW_SUFFIXES
_MANY_TENSORS = ".npz", ".json"
_MOST_RANKINGS = 16


def check_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.suffix.lower() not in _ONE_TENSOR + _MANY_TENSORS:
            raise Invalid(f"{path}: end an output's name in .npy, .npz, .bin, .raw or .json")
        if not path.parent.is_dir():
            raise Invalid(f"{path}: there is no folder {path.parent}")


def write(paths: Sequence[Path], outputs: Mapping[str, Operand]) -> None:
    """A .npz or .json file takes every output; other files take one each, in order."""
    singles = [path for path in paths if path.suffix.lower() in _ONE_TENSOR]
    if singles and len(singles) != len(outputs):
        cause = f"there are {len(outputs)} outputs; give -o once for each, or one .npz file"
        raise Invalid(f"{singles[0]}: {cause}")
    for path, operand in zip(singles, outputs.values(), strict=False):
        with naming(path), path.open("wb") as stream:
            if path.suffix.lower() == ".npy":
                np.save(stream, _portable(operand))
            else:
                stream.write(raw_bytes(np.asarray(operand)))
    for path in paths:
        with naming(path):
            if path.suffix.lower() == ".json":
                path.write_bytes(to_json({k: operand_to_json(x) for k, x in outputs.items()}))
            elif path.suffix.lower() == ".npz":
                _write_npz(path, outputs)


def _write_npz(path: Path, outputs: Mapping[str, Operand]) -> None:
    with zipfile.ZipFile(path, "w") as archive:  # numpy.savez cannot call an array `file`
        for name, operand in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, _portable(operand))


def _portable(operand: Operand) -> Array:
    """The .npy format has no bfloat16, and float32 holds it exactly."""
    return np.asarray(operand, np.float32 if operand.type is OperandType.TENSOR_BFLOAT16 else None)


def show(outputs: Mapping[str, Operand], *, values: bool) -> None:
    for name, operand in outputs.items():
        print(printable(f"{name}: {operand}"))
        if values:
            print(np.array2string(_portable(operand), threshold=100, max_line_width=100))


def read_labels(path: Path) -> Sequence[str]:
    with naming(path):
        return parse_labels(path.read_bytes())


def show_classes(outputs: Mapping[str, Operand], labels: Sequence[str], top: int) -> None:
    """The best classes of each output that has a score for every label."""
    scored = [x for x in outputs.values() if labels and x.shape[-1:] == (len(labels),)]
    if not scored:
        shapes = ", ".join(str(list(operand.shape)) for operand in outputs.values())
        raise Invalid(f"it has {len(labels)} labels, but no output has as many scores: {shapes}")
    for operand in scored:
        for scores in np.asarray(operand, np.float64).reshape(-1, len(labels)):
            print("class    score  label")
            for index in np.argsort(-scores, kind="stable")[:top]:
                real = (scores[index] - operand.zero_point) * operand.scale
                meaning = f" ({real:.3f})" if operand.scale else ""
                print(f"{index:5} {scores[index]:8.5g}  {printable(labels[index])}{meaning}")


def show_own_labels(outputs: Mapping[str, Operand], metadata: Mapping[str, Any], top: int) -> None:
    """By the labels that the model's file has for its outputs."""
    for name, labels in metadata.get("labels", {}).items():
        operand = outputs[name]
        if operand.shape[-1:] != (len(labels),):
            cause = f"the model has {len(labels)} labels for {quote(name)}, which is {operand}"
            print(f"opserve: {cause}; they were left out", file=sys.stderr)
        elif operand.size <= _MOST_RANKINGS * len(labels):  # else it is a map, as a segmenter's
            show_classes({name: operand}, labels, top)
    for name, labels in metadata.get("value_labels", {}).items():
        numbered = dict(enumerate(labels))
        first = [numbered.get(x, "?") for x in np.ravel(outputs[name])[:top].tolist()]
        print(printable(f"{name}: {', '.join(first)}"))
