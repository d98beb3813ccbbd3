"""Steps that map each element on its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.blocks.quantization.conversion import table_step
from core_ops.blocks.steps import bits, flat
from core_ops.kernels.elementwise import quantizing
from core_ops.kernels.jit import Kernel
from core_ops.kernels.recurrent import squashing
from core_ops.model import Array, Operand
from core_ops.model.limits import allocate
from core_ops.schema import Launches, Prepare, Step


def adjusted(kernel: Kernel, settings: Any) -> Step:
    """The step `(x, out)` of an `adjustable` kernel. It writes 8-bit results as bytes."""

    def step(x: Array, out: Array) -> Launches:
        return (kernel.on(flat(x), settings, flat(bits(out) if out.itemsize == 1 else out)),)

    return step


def byte_step(table: Array, input: Operand) -> Step:
    """`table_step`, but faster where the table only clamps, or changes between int8 and uint8."""
    flip, output_flip = -input.type.range[0], -int(np.iinfo(table.dtype).min)
    levels = bits(table) ^ output_flip
    clamp = quantizing.Clamp(flip, int(levels.min()), int(levels.max()), output_flip)
    if not np.array_equal(levels, np.clip(np.arange(256) ^ flip, clamp.low, clamp.high)):
        return table_step(table)
    step = adjusted(quantizing.clamp_bytes, clamp)
    return lambda x, out: step(bits(x), out)


def _word_step(table: Array) -> Step:
    kept = allocate(2**16, np.int16)
    kept[...] = table
    return lambda x, out: (squashing.look_up.on(kept, flat(x), flat(out)),)


def tabulated(table: Callable[[Any], Array]) -> Prepare:
    """The prepare of a quantized function; `table(call)` holds its results for `every_element`."""

    def prepare(call: Any) -> Step:
        results = table(call)
        return byte_step(results, call.input) if results.itemsize == 1 else _word_step(results)

    return prepare
