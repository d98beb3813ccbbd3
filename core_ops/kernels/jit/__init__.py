"""How kernels are declared, compiled and cached."""

from core_ops.kernels.jit.declaration import KERNELS, Kernel, inline, kernel
from core_ops.kernels.jit.signatures import In1, In2, In3, In4, Out1, Out2, Out3, Out4
from core_ops.model.launch import Launch, checked, in_python

__all__ = [
    "KERNELS",
    "In1",
    "In2",
    "In3",
    "In4",
    "Kernel",
    "Launch",
    "Out1",
    "Out2",
    "Out3",
    "Out4",
    "checked",
    "in_python",
    "inline",
    "kernel",
]
