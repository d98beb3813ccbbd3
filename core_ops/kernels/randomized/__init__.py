"""Kernels that hash, or draw at random."""
