"""What operations on regions of a feature map share."""

from core_ops.blocks.layout import Image, nchw_flag
from core_ops.model import Operand, Shape
from core_ops.model.types import I32
from core_ops.schema import Float, Int, Operation, Tensor, require, require_equal, rule

BOX_SCALE = 0.125


def require_box_quantization(name: str, boxes: Operand, rule: str | None = None) -> None:
    require(
        not boxes.type.is_quantized or (boxes.scale, boxes.zero_point) == (BOX_SCALE, 0),
        name,
        f"is {boxes}; quantized boxes must have scale {BOX_SCALE} and zero_point 0",
        rule,
    )


class RoiOperation(Operation):
    """Rows give T (the map), B (the boxes) and S (the strides). A subclass declares `output`."""

    input = Tensor("T", "The feature map.", rank=4, rule="R1")
    boxes = Tensor(
        "B",
        "[B, 4]: x1, y1, x2, y2 in image coordinates.",
        rank=2,
        rule="R2",
        fixed_scale=BOX_SCALE,
    )
    batch_index = Tensor(I32, "[B]: the image that each box lies in.", rank=1, rule="R2")
    output_height = Int("Rows of bins in a box.", minimum=1, rule="R3")
    output_width = Int("Columns of bins in a box.", minimum=1, rule="R3")
    height_stride = Float("The image's height ÷ the map's.", type="S", above=0, rule="R4")
    width_stride = Float("The image's width ÷ the map's.", type="S", above=0, rule="R4")
    nchw = nchw_flag()

    @property
    def image(self) -> Image:
        return Image.of(self.input.shape, self.nchw)

    @rule
    def boxes_are_well_formed(self) -> None:
        count, corners = self.boxes.shape
        require_equal("boxes", "a last dimension of", corners, 4, "for x1, y1, x2, y2", "R2")
        require_equal("batch_index", "length", self.batch_index.size, count, "one a box", "R2")
        require_box_quantization("boxes", self.boxes, "R5")

    @rule
    def boxes_have_a_map(self) -> None:
        cells = self.image.batches * self.image.height * self.image.width
        cause = f"has shape {list(self.input.shape)}; to hold a box, no dimension may be 0"
        require((cells > 0) | (self.boxes.shape[0] == 0), "input", cause, "G4")

    def shapes(self) -> list[Shape]:
        pooled = Image(self.boxes.shape[0], self.output_height, self.output_width, self.image.depth)
        return [pooled.shape(self.nchw)]
