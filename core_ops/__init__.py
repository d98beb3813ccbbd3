"""Exact NNAPI arithmetic on NumPy arrays: single operations, graphs and models.

The names in `__all__` are the public interface. Submodules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from core_ops.errors import (
    DeadlineExceeded,
    Invalid,
    Malformed,
    NotFound,
    OpserveError,
    Overloaded,
    TooLarge,
    Unavailable,
)

if TYPE_CHECKING:
    from core_ops.api import Model, Session, compare, compile, load, reproduce, run, validate
    from core_ops.model import Operand
    from core_ops.wire import tensor

__all__ = [
    "DeadlineExceeded",
    "Invalid",
    "Malformed",
    "Model",
    "NotFound",
    "Operand",
    "OpserveError",
    "Overloaded",
    "Session",
    "TooLarge",
    "Unavailable",
    "compare",
    "compile",
    "load",
    "reproduce",
    "run",
    "tensor",
    "validate",
]

# Loaded on first use, so that the client and the command line start without Numba.
_HOMES = {"Operand": "core_ops.model", "tensor": "core_ops.wire"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'core_ops' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES.get(name, "core_ops.api")), name)
    return globals()[name]
