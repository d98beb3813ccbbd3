"""Kernels that pool and resize images."""
