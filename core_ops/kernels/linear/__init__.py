"""Kernels that multiply by weights: convolutions and matrix products."""
