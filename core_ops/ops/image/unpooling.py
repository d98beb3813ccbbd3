"""MediaPipe's pair of operators: pooling that remembers where each maximum was, and its reverse."""

from core_ops.blocks.steps import clearing
from core_ops.blocks.window import Padding
from core_ops.errors import Invalid
from core_ops.kernels.image import unpooling
from core_ops.kernels.jit import checked, in_python
from core_ops.model import UNKNOWN, Array, Shape
from core_ops.model.types import F32
from core_ops.profiles import rules
from core_ops.schema import (
    Choice,
    Elementwise,
    Example,
    Int,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    require_equal,
    rule,
    sample,
)

_LARGEST_TILE = 256  # along each axis


class _Tiled(Operation):
    input = Tensor("T", "Images: `[batches, height, width, depth]`.", rank=4)
    tile_width = Int("Columns in a tile.", minimum=1, maximum=_LARGEST_TILE)
    tile_height = Int("Rows in a tile.", minimum=1, maximum=_LARGEST_TILE)

    error = Elementwise()

    @property
    def tile(self) -> tuple[int, int]:
        return self.tile_height, self.tile_width


def _prepare_pool(call: "MaxPoolWithArgmax") -> Step:
    axes = zip(call.output.shape[1:3], call.tile, call.input.shape[1:3], strict=True)
    before = tuple(max(count * taps - size, 0) // 2 for count, taps, size in axes)
    settings = call.tile, before, call.profile.places is rules.Places.BITS_BY_COLUMN
    return lambda x, out, places: (unpooling.pool.on(x, *settings, out, places),)


class MaxPoolWithArgmax(_Tiled, name="MAX_POOL_WITH_ARGMAX_2D"):
    """Takes the greatest element of each tile of an image, and tells where it was.

    Tiles do not overlap. The rule for `places` says how a place is written, and in which order a
    tile is searched; of equal elements the first wins. With `BITS_BY_COLUMN`, padding repeats the
    image's edge. Otherwise it is ignored, and the search starts from the lowest finite float32.
    """

    padding = Choice(Padding, "SAME pads so that tiles cover the image; VALID leaves the rest out.")
    output = Output("T", "One pixel for each tile.")
    places = Output("T", "Of each maximum within its tile, for `MAX_UNPOOL_2D`.")

    types = (Row(T=F32, level=None, prepare=_prepare_pool),)
    profile_fields = ("places",)
    example = Example(
        {
            "input": sample(F32, [[[[1], [7]], [[3], [2]]]]),
            "tile_width": 2,
            "tile_height": 2,
            "padding": 2,
        }
    )

    def shapes(self) -> list[Shape]:
        batches, *sizes, depth = self.input.shape
        is_padded = UNKNOWN if self.padding is UNKNOWN else self.padding is Padding.SAME
        tiles = [(n + (t - 1) * is_padded) // t for n, t in zip(sizes, self.tile, strict=True)]
        return [(batches, *tiles, depth)] * 2


def _refuse_place() -> None:
    raise Invalid("`places` has one that lies outside its tile", operand="places")


def _prepare_unpool(call: "MaxUnpool") -> Step:
    def step(x: Array, places: Array, out: Array) -> Launches:
        yield clearing(out)
        yield checked(unpooling.unpool.on(x, places, call.tile, out), in_python(_refuse_place))

    return step


class MaxUnpool(_Tiled, name="MAX_UNPOOL_2D"):
    """Turns each element into a tile of zeros that has it at its place.

    A place may be written in either of the ways that `MAX_POOL_WITH_ARGMAX_2D` has.
    """

    places = Tensor("T", "From `MAX_POOL_WITH_ARGMAX_2D`; of the input's shape.", rank=4)
    output = Output("T", "One tile for each pixel.")

    forms = ("input places tile_width tile_height",)
    types = (Row(T=F32, level=None, prepare=_prepare_unpool),)
    example = Example(
        {
            "input": sample(F32, [[[[7]]]]),
            "places": sample(F32, [[[[1.1]]]]),
            "tile_width": 2,
            "tile_height": 2,
        }
    )

    @rule
    def each_element_has_a_place(self) -> None:
        require_equal("places", "shape", self.places.shape, self.input.shape, "as `input` has")

    def shapes(self) -> list[Shape]:
        batches, height, width, depth = self.input.shape
        return [(batches, height * self.tile_height, width * self.tile_width, depth)]
