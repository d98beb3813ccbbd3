"""Numba loops on bare arrays. They check no bounds: their callers in `ops` do."""

from core_ops.kernels.jit import host

host.declare_features()
