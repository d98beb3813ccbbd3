"""Boolean logic, and choosing by it."""

from core_ops.blocks.broadcasting import Binary, broadcast_shape, pairing
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import table_step
from core_ops.blocks.quantization.rescaling import moved_bytes
from core_ops.blocks.steps import bits, copying, mapping
from core_ops.blocks.unary import Pointwise
from core_ops.blocks.widening import NARROW_INTEGERS
from core_ops.kernels.elementwise import logic
from core_ops.model import Array, OperandType, Shape
from core_ops.model.types import BOOL8, F16, F32, I32, I64, QS8, QU8, SYMM16
from core_ops.profiles import rules
from core_ops.schema import (
    Elementwise,
    Example,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    nnapi_rule,
    require_equal,
    sample,
)

_EXAMPLE = Example({"a": sample(BOOL8, [[True], [False]]), "b": sample(BOOL8, [True, False])})


class LogicalAnd(Binary, name="LOGICAL_AND"):
    """Tells where both `a` and `b` are true.

    The inputs broadcast. Any byte but 0 is true, and the output holds 0 or 1.
    """

    types = (Row(T=BOOL8, level=3, prepare=pairing(logic.highest_byte, logic.Order(255, 1))),)
    error = Elementwise()
    example = _EXAMPLE


class LogicalOr(Binary, name="LOGICAL_OR"):
    """Tells where `a` or `b` is true.

    The inputs broadcast. Any byte but 0 is true, and the output holds 0 or 1.
    """

    types = (Row(T=BOOL8, level=3, prepare=pairing(logic.highest_byte, logic.Order(0, 1))),)
    error = Elementwise()
    example = _EXAMPLE


class LogicalNot(Pointwise, name="LOGICAL_NOT"):
    """Tells where the input is false.

    Any byte but 0 is true, and the output holds 0 or 1.
    """

    types = (Row(T=BOOL8, level=3, prepare=mapping(logic.negate)),)
    error = Elementwise()
    example = Example({"input": sample(BOOL8, [True, False])})


def _select(call: "Select") -> Step:
    copy = rules.Copy.STORED if call.a.type is SYMM16 else call.profile.copy
    tables = [moved_bytes(x, call.output, copy) for x in (call.condition, call.a, call.b)]
    movers = [None if table is None else table_step(table) for table in tables]

    def step(condition: Array, a: Array, b: Array, out: Array) -> Launches:
        inputs = []
        for source, mover in zip(map(bits, (condition, a, b)), movers, strict=True):
            if mover:
                moved = scratch(source.shape, source.dtype)
                yield from mover(source, moved)
                source = moved
            if source.size != out.size:
                stretched = scratch(out.shape, source.dtype)
                yield copying(source, stretched)
                source = stretched
            inputs.append(source.reshape(-1))
        yield logic.choose.on(*inputs, bits(out).reshape(-1))

    return step


class Select(Operation, name="SELECT"):
    """Takes each element from `a` where `condition` is true, and from `b` elsewhere.

    Any byte but 0 is true. NNAPI needs the three inputs to have one shape; outside it they
    broadcast.

    With `REQUANTIZED`, quantized inputs are first brought to the output's quantization: dequantized
    in float32, divided by its scale, offset, rounded half away from zero and clamped. With `STORED`
    they are copied as they are, as in LiteRT. So are 16-bit ones, always.
    """

    condition = Tensor(BOOL8, "Which input each element comes from.")
    a = Tensor("T", "The elements for where `condition` is true.")
    b = Tensor("T", "The elements for where it is false.")
    output = Output("T", "The chosen elements.")

    types = (
        Row(T=(F32, F16, I32, QU8), level=3, prepare=_select),
        Row(T=QS8, level=4, prepare=_select),
        Row(
            T=(I64, BOOL8, *NARROW_INTEGERS, OperandType.TENSOR_UINT64, SYMM16),
            level=None,
            prepare=_select,
        ),
    )
    profile_fields = ("copy",)
    error = Elementwise()
    example = Example(
        {
            "condition": sample(BOOL8, [True, False, True]),
            "a": sample(F32, [1, 2, 3]),
            "b": sample(F32, [-1, -2, -3]),
        }
    )

    @nnapi_rule
    def shapes_are_equal(self) -> None:
        require_equal("condition", "shape", self.condition.shape, self.a.shape, "as `a` has")
        require_equal("b", "shape", self.b.shape, self.a.shape, "as `a` has")

    def shapes(self) -> list[Shape]:
        choices = broadcast_shape(self.a.shape, self.b.shape, "b", "`a`")
        return [broadcast_shape(choices, self.condition.shape, "condition", "`a` and `b`")]

    def work(self) -> float:
        return self.output.size
