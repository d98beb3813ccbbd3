"""Quantized tensors by way of float32, as NNAPI's detection operations compute them."""

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import dequantize, half_away
from core_ops.kernels.jit import in_python
from core_ops.model import Array, Operand
from core_ops.schema import Computed, Launches, Operation, Prepare, Step


def _real(stored: Array, operand: Operand) -> Array:
    return dequantize(stored, operand) if operand.type.is_quantized else stored


def _stored(real: Array, operand: Operand) -> Array:
    """Unlike `quantize`, this adds the zero point before it rounds, and NaN gives 0."""
    if not operand.type.is_quantized:
        return real
    with np.errstate(all="ignore"):
        steps = half_away(real / np.float32(operand.scale) + np.float32(operand.zero_point))
    steps = np.where(np.isnan(steps), np.float32(0), steps)
    return np.asarray(steps.clip(*operand.type.range), operand.type.dtype)


def _load(stored: Array, operand: Operand, real: Array) -> None:
    real[...] = _real(stored, operand)


def _store(real: Array, operand: Operand, stored: Array) -> None:
    stored[...] = _stored(real, operand)


def via_dequantized(prepare: Prepare) -> Prepare:
    """Dequantizes the quantized inputs, runs the float32 code, and quantizes its results."""

    def adapted(call: Operation) -> Step | Computed:
        inner = prepare(call)
        inputs = [getattr(call, n) for n, p in call.input_parameters.items() if not p.is_value]
        if isinstance(inner, Computed):
            compute = inner.function

            def function(*arrays: Array) -> list[Array]:
                results = compute(*map(_real, arrays, inputs))
                return list(map(_stored, results, call.results))

            return Computed(function)

        def step(*arrays: Array) -> Launches:
            reals, before, after = list(arrays), [], []
            for i, operand in enumerate([*inputs, *call.results]):
                if operand.type.is_quantized:
                    reals[i] = scratch(arrays[i].shape, np.float32)
                    if i < len(inputs):
                        before.append(in_python(_load, arrays[i], operand, reals[i]))
                    else:
                        after.append(in_python(_store, reals[i], operand, arrays[i]))
            return [*before, *inner(*reals), *after]

        return step

    return adapted
