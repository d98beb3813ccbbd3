"""The product of quantized elements along axes, as LiteRT computes it."""

from core_ops.blocks import transcendental
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import fixed_point, short_multiplier
from core_ops.blocks.steps import copying
from core_ops.blocks.widening import via_wider_integers
from core_ops.kernels.reduction import means
from core_ops.model import Array
from core_ops.ops.reduction.axes import reduced_last
from core_ops.ops.reduction.base import Reduction
from core_ops.schema import Launches, Step, require


def product_factor(call: Reduction) -> tuple[int, int]:
    """The 16-bit multiplier and the shift that rescale each partial product."""
    root = transcendental.exp(transcendental.log(call.output.scale) / call.count)
    real = call.input.scale / float(root)
    multiplier, shift = fixed_point(real)
    cause = f"has a scale that makes each element's factor {real:.9g}; that must be under 2^14"
    require(shift <= 14, "output", cause)
    return short_multiplier(multiplier), shift


def quantized_product_step(call: Reduction) -> Step:
    output = call.output
    settings = call.input.zero_point, product_factor(call), (output.zero_point, *output.type.range)

    def step(x: Array, out: Array) -> Launches:
        moved = reduced_last(x, sorted(call.reduced))
        rows = scratch(moved.shape, x.dtype)
        yield copying(moved, rows)
        yield means.quantized_products.on(rows.reshape(out.size, -1), *settings, out.reshape(-1))

    return via_wider_integers(step)
