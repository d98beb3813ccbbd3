"""Kernels for spectra and complex numbers."""
