"""Kernels that work along axes."""
