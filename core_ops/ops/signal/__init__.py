"""Spectra and complex numbers."""
