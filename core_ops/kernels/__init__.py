"""Numba loops on bare arrays. They check no bounds: their callers in `ops` do."""
