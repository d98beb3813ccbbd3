"""Results in files and on the screen."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from core_ops.errors import Invalid
from core_ops.model import Operand
from core_ops.wire import operand_to_json
from core_ops.wire.encoding import raw_bytes
from core_ops.wire.saving import RAW_SUFFIXES, portable, write_npz
from service.cli._messages import naming, printable
from service.protocol.answers import Readings
from service.protocol.readings import given_labels

_ONE_TENSOR = ".npy", *RAW_SUFFIXES
_MANY_TENSORS = ".npz", ".json"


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
                np.save(stream, portable(operand))
            else:
                stream.write(raw_bytes(np.asarray(operand)))
    for path in paths:
        with naming(path):
            if path.suffix.lower() == ".json":
                path.write_bytes(to_json({k: operand_to_json(x) for k, x in outputs.items()}))
            elif path.suffix.lower() == ".npz":
                write_npz(path, outputs.items())


def show(outputs: Mapping[str, Operand], *, values: bool) -> None:
    for name, operand in outputs.items():
        print(printable(f"{name}: {operand}"))
        if values:
            print(np.array2string(portable(operand), threshold=100, max_line_width=100))


def read_labels(path: Path) -> Sequence[str]:
    with naming(path):
        return given_labels(path.read_bytes())


def show_readings(readings: Readings, outputs: Mapping[str, Operand], top: int) -> None:
    """Classes and masks only where they have labels, as the numbers have been shown."""
    for ranking in readings.rankings:
        operand = outputs[ranking.output]
        if ranking.classes[0].label is not None:
            print("class    score  label")
            for x in ranking.classes:
                stored = x.score / (operand.scale or 1) + operand.zero_point
                meaning = f" ({x.score:.3f})" if operand.scale else ""
                print(printable(f"{x.index:5} {stored:8.5g}  {x.label}{meaning}"))
    if readings.detections:
        print(printable(readings.detections.rule))
        print("class    score   left    top  right bottom  label")
        for box in readings.detections.boxes[:top]:
            index = "" if box.index is None else box.index
            corners = "".join(f"{side:7.3f}" for side in box.corners)
            print(printable(f"{index:5} {box.score:8.3f}{corners}  {box.label or ''}".rstrip()))
    for mask in readings.masks:
        if any(region.label for region in mask.regions):
            print("class     area  label")
            for region in mask.regions[:top]:
                print(printable(f"{region.index:5} {region.share:8.1%}  {region.label or '?'}"))
    for name, labels in readings.names.items():
        print(printable(f"{name}: {', '.join(label or '?' for label in labels)}"))
