from tests.cases import Case, case
from tests.oracle import signal as oracle
from tests.oracle.tensors import C64, F32, I32


@case("RFFT2D")
def rfft2d(draw, types, op):
    x = draw.tensor(F32, draw.shape(draw.int(2, 4)), special=False)
    lengths = draw.output(I32).holding([2 ** draw.choice([0, 0, 1, 3]), 2 ** draw.int(0, 7)])
    spectra = draw.output(C64).holding(oracle.rfft2d(x.data, lengths.data))
    return Case([x, lengths], [spectra], max_ulp=1, absolute=1e-12)


@case("REAL", "IMAG", "COMPLEX_ABS")
def from_complex(draw, types, op):
    x = draw.tensor(C64, spread=draw.choice([1e-30, 4, 1e30]))
    expected = draw.output(F32).holding(oracle.from_complex(op, x.data))
    return Case([x], [expected], max_ulp=int(op == "COMPLEX_ABS"))


@case("DFT")
def dft(draw, types, op):
    x = draw.tensor(F32, (*draw.shape()[1:-1], draw.length(), 2), special=False)
    return Case([x], [x.holding(oracle.dft(x.data))], max_ulp=1, absolute=1e-11)
