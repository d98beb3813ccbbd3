"""Following shape arithmetic where only some of the sizes are known.

A size that is not known yet is given a code, far below any true one. Operations that only move
elements are run on the codes, which shows where each size ends up.
"""

from typing import NamedTuple

import numpy as np

from core_ops.model import UNKNOWN, Array, Node, Operand
from core_ops.model.types import I32, I64

_FIRST_CODE = -(2**30)
# How many of the first inputs are moved. -1 is all but the last.
_MOVED = dict.fromkeys(
    ("CAST", "EXPAND_DIMS", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE"), 1
) | {"CONCATENATION": -1}


class SizeOf(NamedTuple):
    key: str
    axis: int


class Sizes:
    def __init__(self) -> None:
        self.coded: dict[str, Array] = {}  # by operand
        self._meanings: list[SizeOf] = []

    def measure(self, node: Node, tensor: Operand, result: Operand) -> None:
        """For a SHAPE."""
        if tensor.shape is not UNKNOWN:
            key, shape = str(node.inputs[0]), enumerate(tensor.shape)
            codes = [self._code(SizeOf(key, i)) if x is UNKNOWN else x for i, x in shape]
            self.coded[node.outputs[0]] = np.array(codes, result.type.dtype)

    def _code(self, meaning: SizeOf) -> int:
        self._meanings.append(meaning)
        return _FIRST_CODE + 1 - len(self._meanings)

    def stand_ins(
        self, node: Node, inputs: list[Operand | None], result: Operand
    ) -> list[Operand | None] | None:
        """The inputs with codes for their data, if the node can be run on those."""
        if node.op not in _MOVED or result.type not in (I32, I64):
            return None
        coded = list(inputs)
        for index, (key, x) in enumerate(zip(node.inputs[: _MOVED[node.op]], inputs, strict=False)):
            if x and key in self.coded:
                coded[index] = x.holding(self.coded[key])
            elif not x or x.data is None or has_codes(x.data):
                return None
        return coded if coded != inputs else None

    def of(self, key: str) -> list[int | SizeOf] | None:
        if key not in self.coded:
            return None
        codes = self.coded[key].reshape(-1).tolist()
        return [self._meanings[_FIRST_CODE - x] if x <= _FIRST_CODE else x for x in codes]


def has_codes(data: Array) -> bool:
    return bool((data <= _FIRST_CODE).any())
