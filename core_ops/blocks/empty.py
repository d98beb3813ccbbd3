"""Calls that have no element to read, but some to write."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from core_ops.blocks.steps import bits, copying
from core_ops.model import Array
from core_ops.schema import Computed, Launches, Prepare, Row, Step


def filling(element: Any) -> Step:
    """The step that sets every element of its last array."""

    def step(*arrays: Array) -> Launches:
        out = arrays[-1]
        return (copying(bits(np.array(element).astype(out.dtype)), bits(out.reshape(-1))),)

    return step


def or_filled(rows: Iterable[Row], element: Callable[[Any], Any]) -> list[Row]:
    """The rows, but an empty `input` fills the output with `element(call)`."""

    def adapted(prepare: Prepare) -> Prepare:
        def choose(call: Any) -> Step | Computed:
            return prepare(call) if call.input.size else filling(element(call))

        return choose

    return [Row(level=row.level, prepare=adapted(row.prepare), **row.types) for row in rows]
