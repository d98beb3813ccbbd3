"""Moving blocks of an image between its space and its depth or its batches."""

import math
from collections.abc import Sequence
from typing import TypeVar

from core_ops.blocks.empty import filling
from core_ops.blocks.layout import Image, nchw_flag
from core_ops.blocks.memory import scratch
from core_ops.blocks.regions import Move, PaddedCopy, Region, inner_ranges, padded_shape
from core_ops.model import Array, Shape
from core_ops.model.types import F32, I32, QU8
from core_ops.ops.movement.base import (
    Movement,
    element,
    from_level,
    movement_rows,
    prepare_selection,
    require_at_least,
    require_margins,
)
from core_ops.schema import (
    Example,
    Int,
    Ints,
    Launches,
    Step,
    Tensor,
    nnapi_rule,
    require,
    require_equal,
    rule,
    sample,
)

Item = TypeVar("Item")

_SQUARE = sample(F32, [[[[1], [2]], [[3], [4]]]])
_TWO_BY_TWO = sample(I32, [2, 2])


def _regrouped(sizes: dict[str, int], source: Sequence[str], target: Sequence[str]) -> Region:
    """A tensor whose axes split into the named `source`, read in the order of `target`."""
    whole = Region.whole(tuple(sizes[name] for name in source))
    return whole.permuted([source.index(name) for name in target])


class DepthAndSpace(Movement):
    input = Tensor("T", "A batch of images.", rank=4)
    block_size = Int("The height and width of a block.", minimum=1)
    nchw = nchw_flag(default=False, since=3)
    types = movement_rows(prepare_selection, from_level(1))

    @property
    def image(self) -> Image:
        return Image.of(self.input.shape, self.nchw)

    def split(self, deep: Shape) -> tuple[dict[str, int], str, str]:
        """Named factors of both tensors' axes, then their order in the deep and in the wide one.

        A block's row is y, and its column x.
        """
        batches, height, width, depth = Image.of(deep, self.nchw)
        side = self.block_size
        sizes = {"n": batches, "h": height, "w": width, "c": depth // side**2, "y": side, "x": side}
        return (sizes, "nyxchw", "nchywx") if self.nchw else (sizes, "nhwyxc", "nhywxc")


class DepthToSpace(DepthAndSpace, name="DEPTH_TO_SPACE"):
    """Spreads each pixel's channels over a square block of pixels.

    With `C` output channels, channel `(y × block_size + x) × C + c` of a pixel becomes channel `c`
    at row `y` and column `x` of its block, in either layout.
    """

    example = Example({"input": sample(F32, [[[[1, 2, 3, 4]]]]), "block_size": 2})

    @rule
    def depth_fills_blocks(self) -> None:
        side, depth = self.block_size, self.image.depth
        cause = f"is {side}; its square must divide {depth}, the input's depth"
        require(depth % (side * side) == 0, "block_size", cause)

    def shapes(self) -> list[Shape]:
        (batches, height, width, depth), side = self.image, self.block_size
        return [Image(batches, height * side, width * side, depth // side // side).shape(self.nchw)]

    def selection(self) -> Region:
        sizes, deep, wide = self.split(self.input.shape)
        return _regrouped(sizes, deep, wide)


class SpaceToDepth(DepthAndSpace, name="SPACE_TO_DEPTH"):
    """Gathers each square block of pixels into the channels of one pixel.

    With `C` input channels, channel `c` at row `y` and column `x` of a block becomes channel
    `(y × block_size + x) × C + c`, in either layout.
    """

    example = Example({"input": _SQUARE, "block_size": 2})

    @rule
    def blocks_fill_the_image(self) -> None:
        (_, height, width, _), side = self.image, self.block_size
        cause = f"is {side}; it must divide the input's height, {height}, and its width, {width}"
        require(height % side == 0, "block_size", cause)
        require(width % side == 0, "block_size", cause)

    def shapes(self) -> list[Shape]:
        (batches, height, width, depth), side = self.image, self.block_size
        return [Image(batches, height // side, width // side, depth * side * side).shape(self.nchw)]

    def selection(self) -> Region:
        sizes, deep, wide = self.split(self.output.shape)
        return _regrouped(sizes, wide, deep)


class BatchAndSpace(Movement):
    input = Tensor("T", "A batch of images; outside NNAPI, also of sequences.", rank=(3, 4))
    block_shape = Ints("The size of a block on each spatial axis: height, then width.")
    nchw = nchw_flag(default=False, since=3)

    def space(self, shape: Shape) -> Shape:
        return shape[2:] if self.nchw else shape[1:-1]

    def laid_out(self, batches: Item, space: Sequence[Item], depth: Item) -> tuple[Item, ...]:
        return (batches, depth, *space) if self.nchw else (batches, *space, depth)

    @property
    def depth(self) -> int:
        return self.input.shape[1 if self.nchw else -1]

    def split(self, batched: Shape) -> tuple[dict[str, int], list[str], list[str]]:
        """Named factors of both tensors' axes, then their order in the batched and the wide one."""
        space = self.space(batched)
        outer, inner = "hw"[: len(space)], "yx"[: len(space)]
        sizes = {"n": batched[0] // math.prod(self.block_shape), "c": self.depth}
        sizes |= zip(outer + inner, (*space, *self.block_shape), strict=True)
        interleaved = [name for pair in zip(outer, inner, strict=True) for name in pair]
        return (
            sizes,
            [*inner, *self.laid_out("n", outer, "c")],
            [*self.laid_out("n", interleaved, "c")],
        )

    @nnapi_rule
    def has_two_spatial_axes(self) -> None:
        require_equal("input", "rank", self.input.rank, 4)

    @rule
    def a_size_for_each_spatial_axis(self) -> None:
        require_at_least("block_shape", self.block_shape, 1)
        length, axes = self.length_of("block_shape"), self.input.rank - 2
        require_equal("block_shape", "length", length, axes, "the spatial rank")


def prepare_batch_to_space(call: "BatchToSpace") -> Step:
    sizes, batched, wide = call.split(call.input.shape)
    spread = Move(call.itemsize, _regrouped(sizes, batched, wide))
    if call.output.size == call.input.size:
        return lambda x, out: (spread(x, out),)
    margins = call.laid_out((0, 0), call.crops, (0, 0))
    whole = Region.whole(padded_shape(call.output.shape, margins))
    crop = Move(call.itemsize, whole.sliced(inner_ranges(call.output.shape, margins)))

    def step(x: Array, out: Array) -> Launches:
        uncropped = scratch(whole.shape, x.dtype)
        return spread(x, uncropped), crop(uncropped, out)

    return step


class BatchToSpace(BatchAndSpace, name="BATCH_TO_SPACE_ND"):
    """Interleaves batches into blocks of pixels.

    With `N` output batches, input batch `(y × block_width + x) × N + n` fills row `y` and column
    `x` of every block of image `n`. Outside NNAPI, `crops` then trims the result, as in LiteRT.
    """

    crops = Ints(
        "How many to trim before and after, on each spatial axis.", rank=2, default=None, since=None
    )
    types = movement_rows(prepare_batch_to_space, from_level(2))
    example = Example(
        {"input": sample(F32, [[[[1]]], [[[2]]], [[[3]]], [[[4]]]]), "block_shape": _TWO_BY_TWO}
    )

    def _uncropped(self) -> list[int]:
        return [size * self.block_shape[i] for i, size in enumerate(self.space(self.input.shape))]

    @rule
    def batches_fill_blocks(self) -> None:
        batches = self.input.shape[0]
        cause = f"is {list(self.block_shape)}; its product must divide {batches}, the batches"
        require(batches % math.prod(self.block_shape) == 0, "block_shape", cause)

    @rule
    def crops_lie_inside(self) -> None:
        if self.crops is not None:
            require_margins(self, "crops", self.input.rank - 2)
            for pair, size in zip(self.crops, self._uncropped(), strict=True):
                cause = f"holds {list(pair)}; together they may trim {size} at most"
                require(sum(pair) <= size, "crops", cause)

    def shapes(self) -> list[Shape]:
        trimmed = [0] * len(self.block_shape) if self.crops is None else map(sum, self.crops)
        space = [size - trim for size, trim in zip(self._uncropped(), trimmed, strict=True)]
        batches = self.input.shape[0] // math.prod(self.block_shape)
        return [self.laid_out(batches, space, self.depth)]

    def work(self) -> float:
        return self.input.size


def prepare_space_to_batch(call: "SpaceToBatch") -> Step:
    if not call.input.size:
        return filling(call.output.zero_point)
    sizes, batched, wide = call.split(call.output.shape)
    gather = Move(call.itemsize, _regrouped(sizes, wide, batched))
    if call.output.size == call.input.size:
        return lambda x, out: (gather(x, out),)
    margins = call.laid_out((0, 0), call.paddings, (0, 0))
    pad = PaddedCopy(call.input.shape, margins, element(call.output.zero_point, call.output))

    def step(x: Array, out: Array) -> Launches:
        padded = scratch(pad.shape, x.dtype)
        return pad(x, padded), gather(padded, out)

    return step


class SpaceToBatch(BatchAndSpace, name="SPACE_TO_BATCH_ND"):
    """Pads images with zeros, and deals the pixels of each block out to batches.

    With `N` input batches, row `y` and column `x` of every block of image `n` go to output batch
    `(y × block_width + x) × N + n`. A quantized tensor is padded with its zero point; if that is
    not 0, feature level 3 is needed. A negative padding, which NNAPI's header forbids and its code
    does not check, is refused.
    """

    paddings = Ints("How many to add before and after, on each spatial axis.", rank=2)
    forms = ("input block_shape paddings [nchw]",)
    types = movement_rows(prepare_space_to_batch, from_level(2))
    example = Example(
        {"input": _SQUARE, "block_shape": _TWO_BY_TWO, "paddings": sample(I32, [[0, 0], [1, 1]])}
    )

    def _padded(self) -> Shape:
        return padded_shape(self.space(self.input.shape), self.paddings)

    @rule
    def blocks_fill_the_image(self) -> None:
        require_margins(self, "paddings", self.input.rank - 2)
        for size, block in zip(self._padded(), self.block_shape, strict=True):
            cause = f"holds {block}; it must divide {size}, the length of its axis once padded"
            require(size % block == 0, "block_shape", cause)

    def extra_level(self) -> int:
        return 3 if self.input.type is QU8 and self.input.zero_point else 1

    def shapes(self) -> list[Shape]:
        space = [
            size // block for size, block in zip(self._padded(), self.block_shape, strict=True)
        ]
        return [self.laid_out(self.input.shape[0] * math.prod(self.block_shape), space, self.depth)]
