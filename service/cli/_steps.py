"""A sequence of calls, as tensors that have one more axis in front."""

from collections.abc import Mapping, Sequence

import numpy as np

from core_ops.errors import Invalid, quote
from core_ops.model import UNKNOWN, Operand

Call = dict[str, Operand | None]


def declared(operand: Operand) -> Operand:
    """What holds an input for every step."""
    if not operand.type.is_tensor:
        raise Invalid(f"--steps needs inputs that are tensors, and one is {operand}")
    return operand if operand.shape is UNKNOWN else operand.shaped((UNKNOWN, *operand.shape))


def split(inputs: Mapping[str, Operand | None]) -> list[Call]:
    """The inputs of each step."""
    counts = {
        name: x.shape[0] for name, x in inputs.items() if x and x.data is not None and x.shape
    }
    if len(set(counts.values())) != 1 or 0 in counts.values():
        found = ", ".join(f"{quote(name)} has {count}" for name, count in counts.items())
        raise Invalid(f"--steps needs the same number of steps, 1 or more, of each input; {found}")
    return [
        {
            name: x.holding(np.asarray(x)[step, ...]) if x and name in counts else x
            for name, x in inputs.items()
        }
        for step in range(max(counts.values()))
    ]


def joined(results: Sequence[Mapping[str, Operand]]) -> dict[str, Operand]:
    """Each output of every step."""
    outputs = {}
    for name, first in results[0].items():
        if any(result[name].shape != first.shape for result in results):
            cause = "changes its shape from step to step, so one array cannot hold it"
            raise Invalid(f"the output {quote(name)} {cause}; use `opserve trace --steps`")
        outputs[name] = first.holding(np.stack([np.asarray(result[name]) for result in results]))
    return outputs
