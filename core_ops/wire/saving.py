"""Tensors in NumPy's files."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from core_ops.model import Array, Operand, OperandType

RAW_SUFFIXES = ".bin", ".raw"  # of files that hold elements without a header


def portable(operand: Operand) -> Array:
    """The .npy format has no bfloat16, and float32 holds it exactly."""
    return np.asarray(operand, np.float32 if operand.type is OperandType.TENSOR_BFLOAT16 else None)


def write_npz(target: Path | IO[bytes], tensors: Iterable[tuple[str, Operand]]) -> None:
    """Unlike numpy.savez, it can call an array `file`."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, operand in tensors:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, portable(operand))
