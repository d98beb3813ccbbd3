"""Spectra, by NumPy's transform in float64."""

import numpy as np


def rfft2d(x, lengths):
    fitted = np.zeros((*x.shape[:-2], *lengths))
    rows, columns = np.minimum(lengths, x.shape[-2:])
    fitted[..., :rows, :columns] = x[..., :rows, :columns]
    return np.fft.rfft2(fitted)


@np.errstate(all="ignore")
def from_complex(op, x):
    return {"REAL": np.real, "IMAG": np.imag, "COMPLEX_ABS": np.abs}[op](x.astype(np.complex128))


def dft(pairs):
    spectra = np.fft.fft(pairs.astype(np.float64) @ [1, 1j])
    return np.stack([spectra.real, spectra.imag], -1)
