"""Numba loops on bare arrays. They check no bounds: their callers in `ops` do."""

from core_ops.kernels import host

host.declare_features()
