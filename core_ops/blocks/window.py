"""Operations that slide a window over an image: padding, strides, layout and the output's size."""

from enum import IntEnum
from typing import NamedTuple

from core_ops.blocks.layout import Image, nchw_flag, require_only_batches_empty
from core_ops.blocks.quantization.conversion import ACTIVATION_DOC, Activation
from core_ops.model import Shape
from core_ops.schema import Choice, Int, Operation, Tensor, nnapi_rule, require

# The two ways to give the padding and the strides, as parts of a form.
EXPLICIT = "padding_left padding_right padding_top padding_bottom stride_width stride_height"
IMPLICIT = "padding stride_width stride_height"


class Padding(IntEnum):
    """NNAPI's implicit padding schemes."""

    SAME = 1
    VALID = 2


class WindowAxis(NamedTuple):
    """How a window moves along one axis. Tap t of output i reads `start(i) + t * dilation`."""

    size: int  # of the input
    taps: int
    stride: int
    dilation: int
    before: int  # padding
    after: int

    @property
    def extent(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.before + self.size + self.after - self.extent) // self.stride + 1

    def start(self, output: int) -> int:
        return output * self.stride - self.before

    def padded_to_same(self) -> "WindowAxis":
        """With ceil(size / stride) outputs. An odd element of padding goes after."""
        last = (self.size - 1) // self.stride * self.stride
        total = max(last + self.extent - self.size, 0)
        return self._replace(before=total // 2, after=total - total // 2)


class Windowed(Operation):
    """The parameters that convolution and pooling share.

    A subclass gives `forms` (built from EXPLICIT and IMPLICIT) and `window`, calls
    `require_padding_within_window` from a rule, and returns `output_shape` from `shapes`.
    """

    input = Tensor("T", "Images: `[batches, height, width, depth]`, unless `nchw`.", rank=4)
    padding = Choice(Padding, "SAME pads so that ceil(size / stride) windows fit; VALID does not.")
    padding_left = Int("Columns of padding on the left.", minimum=0)
    padding_right = Int("Columns of padding on the right.", minimum=0)
    padding_top = Int("Rows of padding at the top.", minimum=0)
    padding_bottom = Int("Rows of padding at the bottom.", minimum=0)
    stride_width = Int("Columns from one window to the next.", minimum=1)
    stride_height = Int("Rows from one window to the next.", minimum=1)
    activation = Choice(Activation, ACTIVATION_DOC)
    nchw = nchw_flag(default=False, since=3)

    def window(self) -> tuple[int, int]:
        """Its height and width, in taps."""
        raise NotImplementedError

    def dilations(self) -> tuple[int, int]:
        """Rows and columns from one tap to the next."""
        return 1, 1

    @property
    def image(self) -> Image:
        return Image.of(self.input.shape, self.nchw)

    def window_axes(self) -> tuple[WindowAxis, WindowAxis]:
        """Down the rows and along the columns, with implicit padding worked out."""
        image, (height, width), dilations = self.image, self.window(), self.dilations()
        rows = WindowAxis(image.height, height, self.stride_height, dilations[0], 0, 0)
        columns = WindowAxis(image.width, width, self.stride_width, dilations[1], 0, 0)
        if self.padding is None:
            return (
                rows._replace(before=self.padding_top, after=self.padding_bottom),
                columns._replace(before=self.padding_left, after=self.padding_right),
            )
        if self.padding == Padding.SAME:
            return rows.padded_to_same(), columns.padded_to_same()
        return rows, columns

    @nnapi_rule
    def only_batches_are_empty(self) -> None:
        require_only_batches_empty(self.input)

    def require_padding_within_window(self) -> None:
        """So that no window begins after the image or ends before it."""
        sides = ("top", "bottom"), ("left", "right")
        for axis, names in zip(self.window_axes(), sides, strict=True):
            for side, amount in zip(names, (axis.before, axis.after), strict=True):
                cause = f"is {amount}; it must be less than {axis.extent}, the window's extent"
                require(amount < axis.extent, f"padding_{side}", cause)

    def output_shape(self, depth: int) -> Shape:
        """In the input's layout. Refuses a window that does not fit into the padded image."""
        rows, columns = self.window_axes()
        for name, axis in ("height", rows), ("width", columns):
            padded = axis.before + axis.size + axis.after
            cause = f"has {name} {padded} with its padding; the window needs {axis.extent} or more"
            is_empty = self.padding is Padding.SAME and axis.size == 0
            require((padded >= axis.extent) | is_empty, "input", cause)
        return Image(self.image.batches, rows.outputs, columns.outputs, depth).shape(self.nchw)
