"""Convolutions and matrix products on the dense kernels, for any family that has weights."""
