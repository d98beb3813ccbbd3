"""How kernels are declared, compiled and cached."""

from core_ops.kernels.jit.declaration import KERNELS, Kernel, inline, kernel
from core_ops.kernels.jit.signatures import In1, In2, In3, In4, Out1, Out2, Out3, Out4, Own1
from core_ops.model.launch import Launch, Share, checked, in_python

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
    "Own1",
    "Share",
    "checked",
    "in_python",
    "inline",
    "kernel",
]
