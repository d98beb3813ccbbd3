"""Dividing each element by a norm of its neighbours."""

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.layout import nchw_flag, via_nhwc
from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import bits
from core_ops.blocks.unary import Unary
from core_ops.kernels.reduction import normalization
from core_ops.kernels.reduction.normalization import WIDTH
from core_ops.model import Array, Shape
from core_ops.model.limits import allocate
from core_ops.model.types import F32, QS8, QU8
from core_ops.ops.reduction.axes import order_flip, via_rows
from core_ops.profiles import rules
from core_ops.schema import (
    Axis,
    Compound,
    Example,
    Float,
    Int,
    Launches,
    Operation,
    OptionalTensor,
    Output,
    Row,
    Step,
    Tensor,
    require_equal,
    require_rank,
    rule,
    sample,
)

_PIXELS = sample(F32, [[[[3, 4], [5, 12]]]])


class _AlongAxis(Unary):
    input = Tensor("T", "A tensor.", nnapi_rank=4)
    axis = Axis("The axis to normalize along.", of="input", default=-1, since=3)

    def extra_level(self) -> int:
        return 1 if self.input.rank == 4 else 3


def _prepare_l2_floats(call: "L2Normalization") -> Step:
    return lambda x, out: (normalization.l2_floats.over(len(x), x.size / 2, x, out),)


def _prepare_l2_bytes(call: "L2Normalization") -> Step:
    early = 0 if call.input.type is QS8 and call.axis == call.input.rank - 1 else 7

    def step(x: Array, out: Array) -> Launches:
        flip = order_flip(x)
        yield normalization.l2_bytes.over(
            len(x), 3 * x.size, bits(x), flip, call.input.zero_point + flip, early, bits(out)
        )

    return step


class L2Normalization(_AlongAxis, name="L2_NORMALIZATION"):
    """Scales each line along an axis to a length of 1.

    Floats are divided by the square root of the sum of their squares, or by 10⁻⁶ if that is more.
    The squares are added in float32, in no fixed order.

    Quantized elements, less their zero point, are multiplied by a fixed-point inverse square root
    from five Newton steps, with two roundings. They are first multiplied by 128, except for int8
    along the last axis, where that factor joins the shift. That holds under every profile. The
    sum of the squares has 64 bits, where the originals overflow 32.
    """

    output = Output("T", "The scaled tensor.", fixed={QU8: (1 / 128, 128), QS8: (1 / 128, 0)})

    types = (
        *float_rows(via_rows(_prepare_l2_floats), level=1),
        Row(T=QU8, level=3, prepare=via_rows(_prepare_l2_bytes)),
        Row(T=QS8, level=4, prepare=via_rows(_prepare_l2_bytes)),
    )
    error = Compound(steps=2)
    example = Example({"input": _PIXELS})


def _prepare_local_response(call: "LocalResponseNormalization") -> Step:
    def step(x: Array, out: Array) -> Launches:
        squares = scratch(x.shape[1] + 2 * WIDTH, np.float32)
        after = call.radius - (call.profile.local_response is rules.Window.SHORT)
        settings = call.radius, after, call.bias, call.alpha, call.beta
        yield normalization.local_response.over(len(x), 2 * x.size, x, *settings, squares, out)

    return step


class LocalResponseNormalization(_AlongAxis, name="LOCAL_RESPONSE_NORMALIZATION"):
    """Damps each element by the energy of its neighbours along an axis.

    The result is x × (bias + alpha × S)^−beta, where S is the sum of the squares of the elements
    within `radius` of x, its own included. All is computed in float32, and S in order.

    The window `SHORT` is that of LiteRT's reference kernel.
    """

    radius = Int("How far the window reaches on each side.", minimum=0)
    bias = Float("What is added to the scaled sum.", type="S")
    alpha = Float("The factor of the sum.", type="S")
    beta = Float("The exponent.", type="S")

    forms = ("input radius bias alpha beta [axis]",)
    types = float_rows(via_rows(_prepare_local_response), level=1, scalars=True)
    profile_fields = ("local_response",)
    error = Compound()
    example = Example({"input": _PIXELS, "radius": 1, "bias": 1.0, "alpha": 0.5, "beta": 0.75})

    def work(self) -> float:
        return self.input.size * (8 + min(2 * self.radius, self.input.shape[self.axis]))


def _prepare_instances(call: "InstanceNormalization") -> Step:
    batches, _, _, depth = call.input.shape
    shape, settings = (batches, -1, depth), (call.gamma, call.beta, call.epsilon)

    def step(x: Array, out: Array) -> Launches:
        moments = [scratch(depth + WIDTH, np.float32) for _ in range(2)]
        yield normalization.instances.on(x.reshape(shape), *settings, *moments, out.reshape(shape))

    return step


class InstanceNormalization(Unary, name="INSTANCE_NORMALIZATION"):
    """Standardizes each channel of each image.

    The result is (x − mean) × gamma / sqrt(variance + epsilon) + beta, with the mean and the
    variance taken over height and width. float32 equals NNAPI's bit for bit. float16 is computed in
    float32 and rounded once, where NNAPI's CPU code rounds each step.
    """

    input = Tensor("T", "Images: `[batches, height, width, depth]`, unless `nchw`.", rank=4)
    gamma = Float("The factor of the standardized elements.", type="S")
    beta = Float("What is added to them.", type="S")
    epsilon = Float("What is added to the variance.", type="S")
    nchw = nchw_flag()

    types = float_rows(via_nhwc(_prepare_instances), level=3, scalars=True)
    error = Compound()
    example = Example({"input": _PIXELS, "gamma": 1.0, "beta": 0.0, "epsilon": 1e-4, "nchw": False})


def _prepare_layers(call: "LayerNormalization") -> Step:
    depth = call.input.shape[-1]

    def filled(value: float) -> Array:
        array = allocate(depth, np.float32)
        array[:] = value
        return array

    ones, zeros = None if call.scale else filled(1), None if call.bias else filled(0)

    def step(x: Array, scale: Array | None, bias: Array | None, out: Array) -> Launches:
        affine = ones if scale is None else scale, zeros if bias is None else bias
        rows, results = x.reshape(-1, depth), out.reshape(-1, depth)
        yield normalization.layers.over(len(rows), x.size / 2, rows, *affine, call.epsilon, results)

    return step


class LayerNormalization(Operation, name="LAYER_NORMALIZATION"):
    """Standardizes each line along the last axis.

    NNAPI has no such operation. The result is (x − mean) × (1 / sqrt(variance + epsilon)) × scale
    + bias. The variance is the mean of (x − mean)², and both are summed in float32, in 16 parts.
    """

    input = Tensor("T", "A tensor of rank 1 or more.")
    scale = OptionalTensor("T", "A factor for each place along the axis; 1 if omitted.", rank=1)
    bias = OptionalTensor("T", "What is added at each place; 0 if omitted.", rank=1)
    epsilon = Float("What is added to the variance.", minimum=0)
    output = Output("T", "The standardized tensor.")

    types = float_rows(_prepare_layers, level=None)
    error = Compound()
    example = Example({"input": _PIXELS, "scale": sample(F32, [1, 2]), "epsilon": 1e-5})

    @rule
    def one_value_for_each_place(self) -> None:
        require_rank("input", self.input, 1)
        for name, tensor in ("scale", self.scale), ("bias", self.bias):
            if tensor:
                why = "the last dimension of `input`"
                require_equal(name, "length", tensor.shape[0], self.input.shape[-1], why)

    def shapes(self) -> list[Shape]:
        return [self.input.shape]

    def work(self) -> float:
        return self.input.size
