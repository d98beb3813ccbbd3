"""Plain 8-bit tensors whose quantization is not in their type."""

from core_ops.blocks.steps import bits
from core_ops.blocks.unary import Unary
from core_ops.kernels.elementwise import lookup
from core_ops.kernels.linear import dynamic
from core_ops.model import Array, OperandType, Shape
from core_ops.model.types import F32
from core_ops.schema import (
    Compound,
    Elementwise,
    Example,
    Launches,
    Operation,
    Output,
    Row,
    Tensor,
    require_equal,
    rule,
    sample,
)

_U8, _I8 = _BYTES = OperandType.TENSOR_UINT8, OperandType.TENSOR_INT8


def _look_up(*arrays: Array) -> Launches:
    yield lookup.map_bytes.on(*(bits(array.reshape(-1)) for array in arrays))


class Table(Unary, name="TABLE"):
    """Replaces each 8-bit element by its entry in a table.

    An element's bits are its index, so the entries for −128 to −1 follow that for 127.
    """

    table = Tensor("U", "256 entries.", rank=1)
    output = Output("U", "The entry for each element.")

    types = (Row(T=_BYTES, U=_BYTES, level=None, prepare=lambda call: _look_up),)
    error = Elementwise()
    example = Example({"input": sample(_I8, [0, 2, -1]), "table": sample(_U8, [0, 1, 4, 9] * 64)})

    @rule
    def every_byte_has_an_entry(self) -> None:
        require_equal("table", "length", self.table.shape[0], 256)


def _quantize_by_range(*arrays: Array) -> Launches:
    yield dynamic.quantize_whole.on(*(array.reshape(-1) for array in arrays))


class DynamicQuantize(Operation, name="DYNAMIC_QUANTIZE"):
    """Quantizes a tensor to 8 bits by its own range, as ONNX's DynamicQuantizeLinear does.

    The range is that of the whole tensor, so **this mixes the rows of a batch**: a row's result
    depends on the others, and requests that are joined into one batch get other answers than alone.

    With the range widened to hold 0, the scale is (max − min) ÷ 255, or 1 if that range is empty,
    and the zero point is −min ÷ scale. Each element is divided by the scale, rounded, offset by the
    zero point and clamped. All is in float32, with ties to even. If an element is NaN or infinite,
    the scale is NaN and the rest is 0.
    """

    input = Tensor("T", "A tensor of any rank.")
    output = Output(_U8, "The quantized tensor.")
    scale = Output("T", "Its scale, of rank 0.")
    zero_point = Output(_U8, "Its zero point, of rank 0.")

    types = (Row(T=F32, level=None, prepare=lambda call: _quantize_by_range),)
    error = Compound()
    example = Example({"input": sample(F32, [0, 2, -3, -2.5, 1.34, 0.5])})

    def shapes(self) -> list[Shape]:
        return [self.input.shape, (), ()]

    def work(self) -> float:
        return self.input.size
