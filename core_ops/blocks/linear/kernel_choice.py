"""Back ends for Arm pick a kernel by a layer's shape, and each kernel rounds in its own way."""

from core_ops.blocks.linear.lowering import Convolution
from core_ops.profiles.rules import Rounding


def rounding_for_shape(conv: Convolution) -> Rounding:
    """The layer's rule, with any condition on its shape settled."""
    match conv.rounding:
        case Rounding.ONCE_UNLESS_ONE_ROW:
            return Rounding.TWICE_UPWARD if _is_matrix_by_vector(conv) else Rounding.ONCE
        case Rounding.UPWARD_IF_3X3:
            return Rounding.TWICE_UPWARD if _fits_3x3_kernel(conv) else Rounding.TWICE_AWAY
        case Rounding.LATE_IF_3X3:
            return Rounding.LATE if _fits_3x3_kernel(conv) else Rounding.TWICE_BY_CHANNEL
        case Rounding.SHORT_UNLESS_DEPTHWISE:
            is_depthwise = _is_one_to_one(conv) and conv.rows.taps * conv.columns.taps <= 25
            return Rounding.ONCE_FLOAT32 if is_depthwise else Rounding.SHORT
    return conv.rounding


def _is_one_to_one(conv: Convolution) -> bool:
    return conv.image.depth == conv.groups == conv.channels


def _is_matrix_by_vector(conv: Convolution) -> bool:
    terms = conv.rows.taps * conv.columns.taps * conv.image.depth
    return conv.takes_bytes and conv.output.size == conv.channels >= 4 and terms >= 8


def _fits_3x3_kernel(conv: Convolution) -> bool:
    rows, columns = conv.rows, conv.columns
    return (
        _is_one_to_one(conv)
        and conv.channels % 8 == 0
        and rows.taps == columns.taps == 3
        and rows.dilation == columns.dilation == 1
        and rows.stride == columns.stride <= 2
        and rows.before == columns.before <= 1
        and all((x.outputs - 1) * x.stride + 3 <= x.size + 2 * x.before for x in (rows, columns))
        and (rows.size == 1) == (columns.size == 1)
    )
