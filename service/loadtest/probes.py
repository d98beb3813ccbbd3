"""A request, encoded once, with the answer that it must get."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from core_ops.model import Operand
from service.client import UnexpectedAnswer, codec

Results = Sequence[Operand] | Mapping[str, Operand]

# Of a float output's largest magnitude, by element size: another release may round otherwise.
_TOLERANCE = {4: 1e-4, 2: 1e-2}


def _read_v1(body: bytes, headers: Mapping[str, str]) -> Results:
    outputs: Results = codec.answer(body, headers)["outputs"]
    return outputs


@dataclass
class Probe:
    request: codec.Request
    expected: Results
    weight: float = 1.0
    read: Callable[[bytes, Mapping[str, str]], Results] = _read_v1
    _right_body: bytes | None = field(default=None, repr=False)

    def is_answered_by(self, body: bytes, headers: Mapping[str, str]) -> bool:
        if body == self._right_body:  # nearly always, and far cheaper than decoding
            return True
        try:
            got, expected = _keyed(self.read(body, headers)), _keyed(self.expected)
        except UnexpectedAnswer:
            return False
        if got.keys() != expected.keys() or not all(_agrees(got[k], expected[k]) for k in got):
            return False
        self._right_body = body
        return True


def _keyed(results: Results) -> dict[str, Operand]:
    if isinstance(results, Mapping):
        return dict(results)
    return {str(index): operand for index, operand in enumerate(results)}


def _agrees(got: Operand, expected: Operand) -> bool:
    if got.signature != expected.signature or got.data is None:
        return False
    if not expected.type.is_float:
        return np.array_equal(got, expected)
    wanted = np.asarray(expected, np.float64)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    tolerance = _TOLERANCE[expected.type.dtype.itemsize] * largest
    return np.allclose(np.asarray(got, np.float64), wanted, rtol=0, atol=tolerance, equal_nan=True)
