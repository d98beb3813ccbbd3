"""float16 by way of float32, as NNAPI computes nearly all of it."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.steps import array_names, flat, variant
from core_ops.kernels.elementwise import maps
from core_ops.kernels.jit import Launch
from core_ops.model import Array, Operand
from core_ops.model.limits import allocate
from core_ops.model.types import F16, F32
from core_ops.schema import Computed, Launches, Operation, Prepare, Step


def widened(halves: Array) -> Array:
    floats = allocate(halves.shape, np.float32)
    maps.widen_halves(flat(halves), flat(floats))
    return floats


def narrowed(floats: Array) -> Array:
    halves = allocate(floats.shape, np.float16)
    maps.narrow_to_halves(flat(floats), flat(halves))
    return halves


def via_float32(prepare: Prepare) -> Prepare:
    """Widens every float16 tensor, runs the float32 code, and rounds the outputs once."""

    def adapted(call: Operation) -> Step | Computed:
        names = array_names(call)
        operands = {name: _each(_as_float32, getattr(call, name)) for name in names}
        inner = prepare(variant(call, **operands))
        if isinstance(inner, Computed):
            return _computed(call, inner)
        count = len(call.sources)

        def step(*arrays: Any) -> Launches:
            before: list[Launch] = []
            after: list[Launch] = []

            def widen(array: Array) -> Array:
                if array.dtype != np.float16:
                    return array
                floats = PackedArray(maps.widen_halves, array.size, np.float32)
                return _returned(floats(flat(array)), before).reshape(array.shape)

            def narrow(array: Array) -> Array:
                if array.dtype != np.float16:
                    return array
                floats = scratch(array.shape, np.float32)
                after.append(maps.narrow_to_halves.on(flat(floats), flat(array)))
                return floats

            wide = [_each(widen if i < count else narrow, x) for i, x in enumerate(arrays)]
            return [*before, *inner(*wide), *after]

        return step

    return adapted


def _returned(packing: Generator[Launch, None, Array], launches: list[Launch]) -> Array:
    """What a generator returns, with what it yields added to `launches`."""
    try:
        while True:
            launches.append(next(packing))
    except StopIteration as end:
        return np.asarray(end.value)


def _computed(call: Operation, inner: Computed) -> Computed:
    def widen(array: Array) -> Array:
        return widened(array) if array.dtype == np.float16 else array

    def function(*arrays: Any) -> list[Array]:
        results = inner.function(*(_each(widen, array) for array in arrays))
        return [
            narrowed(np.ascontiguousarray(result)) if output.type is F16 else result
            for result, output in zip(results, call.results, strict=True)
        ]

    return Computed(function)


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list):
        return [function(item) for item in value]
    return None if value is None else function(value)


def _as_float32(operand: Operand) -> Operand:
    return Operand(F32, operand.shape) if operand.type is F16 else operand
