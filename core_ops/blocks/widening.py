"""Narrow integers by way of wider ones, so that few kernels serve every integer type."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import bits
from core_ops.kernels.elementwise import cast
from core_ops.kernels.jit import Launch
from core_ops.model import Array, OperandType
from core_ops.schema import Launches, Step

INT8, INT16 = OperandType.TENSOR_INT8, OperandType.TENSOR_INT16
UINT8, UINT16 = OperandType.TENSOR_UINT8, OperandType.TENSOR_UINT16
UINT32 = OperandType.TENSOR_UINT32
NARROW_INTEGERS = INT8, UINT8, INT16, UINT16, UINT32  # int64 holds them all


def converting(source: Array, target: Array) -> Launch:
    """Between integer arrays with as many elements. What does not fit wraps."""
    limits, written = np.iinfo(source.dtype), bits(target.reshape(-1))
    kernel = cast.between_integers[source.dtype.type, written.dtype.type]
    return kernel.on(source.reshape(-1), (limits.min, limits.max), written)


def via_wider_integers(inner: Step, wide: DTypeLike = np.int32) -> Step:
    """`inner` has one output, and gets narrower integers as `wide`; or uint32 as int64."""

    def step(*arrays: Any) -> Launches:
        dtype = np.dtype(np.int64 if arrays[0].dtype == np.uint32 else wide)
        pairs = [
            (x, scratch(x.shape, dtype) if _is_narrower(x.dtype, dtype) else x) for x in arrays
        ]
        yield from (converting(x, y) for x, y in pairs[:-1] if x is not y)
        yield from inner(*(y for _, y in pairs))
        yield from (converting(y, x) for x, y in pairs[-1:] if x is not y)

    return step


def _is_narrower(dtype: np.dtype[Any], wide: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize < wide.itemsize
