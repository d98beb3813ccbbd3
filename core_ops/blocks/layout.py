"""NHWC and NCHW. Kernels are written for NHWC; an adapter transposes around them."""

from typing import Any, NamedTuple

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import array_names, bits, variant
from core_ops.kernels.jit import Launch
from core_ops.kernels.movement import transpose
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.schema import Bool, Launches, Prepare, Step, require


def nchw_flag(*images: str, doc: str = "", **options: Any) -> Bool:
    """The parameter `nchw`, for the layout of these inputs; by default, of `input`."""
    doc = doc or "Whether the input and the output are NCHW, not NHWC."
    return Bool(doc, transposes=dict.fromkeys(images or ["input"], (0, 3, 1, 2)), **options)


class Image(NamedTuple):
    """The dimensions of a rank-4 tensor, whichever its layout."""

    batches: int
    height: int
    width: int
    depth: int

    @classmethod
    def of(cls, shape: Shape, nchw: bool) -> "Image":
        if nchw is UNKNOWN:
            return cls(shape[0], UNKNOWN, UNKNOWN, UNKNOWN)
        return cls(shape[0], shape[2], shape[3], shape[1]) if nchw else cls(*shape)

    def shape(self, nchw: bool) -> Shape:
        if nchw is UNKNOWN:
            return self.batches, UNKNOWN, UNKNOWN, UNKNOWN
        return (self.batches, self.depth, self.height, self.width) if nchw else tuple(self)


def require_only_batches_empty(images: Operand) -> None:
    cause = f"has shape {list(images.shape)}; only the number of batches may be 0"
    for size in images.shape[1:]:
        require(size > 0, "input", cause)


def to_nhwc(nchw: Array, nhwc: Array) -> Launch:
    batches, depth, height, width = nchw.shape
    return transpose.swapping(
        bits(nchw).reshape(batches, depth, height * width),
        bits(nhwc).reshape(batches, height * width, depth),
    )


def to_nchw(nhwc: Array, nchw: Array) -> Launch:
    batches, height, width, depth = nhwc.shape
    return transpose.swapping(
        bits(nhwc).reshape(batches, height * width, depth),
        bits(nchw).reshape(batches, depth, height * width),
    )


def via_nhwc(prepare: Prepare) -> Prepare:
    """For a call with `nchw`: transposes its first tensor in, and its one output back."""

    def adapted(call: Any) -> Any:
        if not call.nchw:
            return prepare(call)
        first, *_, last = array_names(call)
        input, output = (getattr(call, name) for name in (first, last))
        input_shape, output_shape = (Image.of(t.shape, True).shape(False) for t in (input, output))
        operands = {first: input.shaped(input_shape), last: output.shaped(output_shape)}
        inner: Step = prepare(variant(call, nchw=False, **operands))  # type: ignore[assignment]

        def step(x: Array, *rest: Any) -> Launches:
            *others, out = rest
            source, result = scratch(input_shape, x.dtype), scratch(output_shape, out.dtype)
            yield to_nhwc(x, source)
            yield from inner(source, *others, result)
            yield to_nchw(result, out)

        return step

    return adapted
