"""Small steps and views that many operations use."""

import copy
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from core_ops.blocks.regions import Move, Region
from core_ops.kernels.jit import Kernel, Launch, in_python
from core_ops.kernels.jit.chain import Chain
from core_ops.model import Array
from core_ops.schema import Launches, Operation, Prepare, Step

Call = TypeVar("Call", bound=Operation)

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def bits(array: Array) -> Array:
    """The elements as unsigned integers of their size, for kernels that only move them."""
    return array.view(_UNSIGNED[array.itemsize])


def storage(array: Array) -> Array:
    """The elements as kernels take them: 16-bit floats as uint16, booleans as bytes."""
    return array if array.itemsize >= 4 or array.dtype.kind in "iu" else bits(array)


def flat(array: Array) -> Array:
    return storage(array if array.ndim == 1 else array.reshape(-1))


def copying(source: Array, target: Array) -> Launch:
    """A launch that copies between views, broadcasting the source. No stride is negative."""
    if source.dtype != target.dtype or not target.size:
        return in_python(np.copyto, target, source, "unsafe")
    source = np.broadcast_to(source, target.shape)
    (x, from_region), (out, to_region) = _as_region(source), _as_region(target)
    return Move(target.itemsize, from_region, to_region)(x, out)


def _as_region(view: Array) -> tuple[Array, Region]:
    """The elements from a view's first to its last, and the view among those."""
    region = Region(view.shape, tuple(stride // view.itemsize for stride in view.strides))
    span = 1 + sum((n - 1) * stride for n, stride in zip(view.shape, region.strides, strict=True))
    return as_strided(bits(view), (span,), (view.itemsize,)), region


def clearing(target: Array) -> Launch:
    return copying(np.zeros((), target.dtype), target)


def run_now(launches: Launches) -> None:
    """For a table that a prepare fills with a step's own kernels."""
    Chain.of(launches).run()


def copy_step(*arrays: Array) -> Launches:
    yield copying(bits(arrays[0].reshape(-1)), bits(arrays[-1].reshape(-1)))


def copy_elements(call: Operation) -> Step:
    """The prepare of an operation whose output holds its first input's bytes."""
    return copy_step


def mapping(kernel: Kernel) -> Prepare:
    """The prepare of an operation that is one kernel over its flattened arrays."""

    def step(*arrays: Array) -> Launches:
        return (kernel.on(*map(flat, arrays)),)

    return lambda call: step


def variant(call: Call, **changes: Any) -> Call:
    """The call with other values for some parameters, for an adapter to prepare."""
    changed = copy.copy(call)
    vars(changed).update(changes)
    return changed


def array_names(call: Operation) -> list[str]:
    """The parameters whose arrays a step receives, in order."""
    inputs = [name for name, p in call.input_parameters.items() if not p.is_value]
    return inputs + [parameter.name for parameter in call.output_parameters]
