"""ONNX models. The `onnx` package is imported only when one is read."""

import re
from importlib.util import find_spec
from pathlib import Path

from core_ops.errors import Invalid
from core_ops.formats.format import Format, Translation
from core_ops.profiles import Dialect

# The format has no magic. Writers put the IR version first, and then another of a model's fields.
_START = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")


def _require_extra() -> None:
    if find_spec("onnx") is None:
        raise Invalid("reading an ONNX model needs an extra: pip install 'opserve[onnx]'")


def _translate(data: memoryview, folder: Path | None) -> Translation:
    _require_extra()
    from core_ops.formats.onnx import importing

    return importing.translate(data, folder)


def _companions(data: memoryview) -> list[str]:
    _require_extra()
    from core_ops.formats.onnx import importing

    return importing.companions(data)


FORMAT = Format(
    name="onnx",
    suffix=".onnx",
    title="an ONNX model",
    platform="onnxruntime_onnx",
    dialect=Dialect(
        tensors_as_scalars=True, any_outputs=True, keeps_rank_0=True, rank_0_has_level=True
    ),
    recognizes=lambda data: bool(_START.match(data)),
    translate=_translate,
    companions=_companions,
)
