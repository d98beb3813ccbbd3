"""A call that works, for the catalogue, the docs and the playground."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from core_ops.model import Operand, OperandType


@dataclass(frozen=True)
class Example:
    """Inputs by parameter name: `sample`s, Python numbers, and lists for variadic parameters.

    An operation that exists only inside a graph gives `graph` (as JSON) and that graph's inputs.
    """

    inputs: Mapping[str, Any]
    outputs: Sequence[Operand] = ()
    graph: Mapping[str, Any] = field(default_factory=dict)


def sample(type: OperandType, values: ArrayLike | None = None, **quantization: Any) -> Operand:
    """A tensor of an example; without values, an output's metadata."""
    if "scale" in quantization:
        quantization["scale"] = float(np.float32(quantization["scale"]))
    operand = Operand(type, **quantization)
    return operand if values is None else operand.holding(np.array(values, type.dtype))
