"""Kernels that propose, select and sample boxes."""
