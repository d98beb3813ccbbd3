"""An output's elements as the numbers that they stand for."""

import numpy as np

from core_ops.model import Array, Operand
from core_ops.model.limits import check_bytes


def real(operand: Operand) -> Array:
    check_bytes(8 * operand.size, "an output, as real numbers,")
    return (np.asarray(operand, np.float64) - operand.zero_point) * (operand.scale or 1)


def is_whole(operand: Operand) -> bool:
    """Such a tensor may hold class numbers."""
    return not operand.type.is_float and not operand.scale
