"""No source asks a library for a result that differs between CPUs or systems."""

import ast
from pathlib import Path

import pytest

import core_ops

ROOT = Path(core_ops.__file__).parent
# Judging a device's dump is outside the promise.
SOURCES = [path for path in sorted(ROOT.rglob("*.py")) if path.parent.name != "trace"]

_INEXACT = """acos acosh angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan
    atan2 atanh average bartlett blackman cbrt convolve correlate cos cosh cov dist dot einsum erf
    erfc exp exp2 expm1 fft float_power gamma geomspace hamming hanning hypot i0 inner interp kaiser
    lgamma linalg linspace log log10 log1p log2 logaddexp logaddexp2 logspace matmul matvec mean
    polynomial pow power random sin sinc sinh std tan tanh tensordot var vdot vecdot vecmat"""
INEXACT = set(_INEXACT.split())
LIBRARIES = {"math", "cmath", "np", "numpy"}
# These powers are of whole numbers, or of the terms of a formula, which become POW.
OTHER_POWERS = {
    "settings.taps ** len(sizes)",
    "abs(x) ** p",
    "add(abs(x) ** p) ** (1 / p)",
    "(Term(op, op.reshape(means, shape)) * alpha + bias) ** beta",
    "base.cast(common) ** exponent.cast(common)",
}


def is_suspect(node):
    match node:
        case ast.Attribute(ast.Name(library), name) if library in LIBRARIES:
            return name in INEXACT
        case ast.ImportFrom(library, names) if library in LIBRARIES:
            return any(x.name in INEXACT for x in names)
        case ast.Call(ast.Attribute(attr="dot" | "mean" | "std" | "var") | ast.Name("pow")):
            return True
        case ast.BinOp(op=ast.MatMult()) | ast.AugAssign(op=ast.MatMult() | ast.Pow()):
            return True
        case ast.BinOp(ast.Constant(2 | 10 | 256), ast.Pow()):
            return False
        case ast.BinOp(_, ast.Pow(), ast.Constant(2)):
            return False
        case ast.BinOp(op=ast.Pow()):
            return ast.unparse(node) not in OTHER_POWERS
        case ast.keyword("fastmath"):
            return True
    return False


def suspects(text):
    return [ast.unparse(node) for node in ast.walk(ast.parse(text)) if is_suspect(node)]


def test_no_source_uses_a_librarys_transcendental_functions_or_sums():
    """`blocks/transcendental.py` and `kernels/math` have ours."""
    found = {path: suspects(path.read_text("utf-8")) for path in SOURCES}
    assert not {path: own for path, own in found.items() if own}


@pytest.mark.parametrize(
    "text", ["f(np.exp)", "math.log(2)", "from math import sin", "a @ b", "x ** 0.5", "x.mean()"]
)
def test_what_is_suspect(text):
    assert suspects(text)
