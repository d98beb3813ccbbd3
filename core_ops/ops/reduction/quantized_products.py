"""The product of quantized elements along axes, as LiteRT computes it."""

from typing import Any

from core_ops.blocks import transcendental
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import fixed_point
from core_ops.blocks.steps import copying
from core_ops.blocks.widening import widened
from core_ops.kernels.reduction import means
from core_ops.model import Array
from core_ops.ops.reduction.axes import reduced_last
from core_ops.schema import Launches, Step, require


def quantized_product_step(call: Any) -> Step:
    input, output = call.input, call.output
    root = transcendental.exp(transcendental.log(output.scale) / call.count)
    real = input.scale / float(root)
    multiplier, shift = fixed_point(real)
    cause = f"has a scale that makes each element's factor {real:.9g}; that must be under 2^14"
    require(shift <= 14, "output", cause)
    factor = min((multiplier + 2**15) >> 16, 2**15 - 1), shift
    settings = input.zero_point, factor, (output.zero_point, *output.type.range)

    def step(x: Array, out: Array) -> Launches:
        moved = reduced_last(x, sorted(call.reduced))
        rows = scratch(moved.shape, x.dtype)
        yield copying(moved, rows)
        yield means.quantized_products.on(rows.reshape(out.size, -1), *settings, out.reshape(-1))

    return widened(step)
