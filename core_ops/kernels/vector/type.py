"""The Numba type of a vector, and what its intrinsics share."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

Vector = Any  # in annotations
Typing = tuple[Any, Callable[..., Any]] | None  # a signature and its code generator


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = types.unliteral(element), lanes
        super().__init__(f"Vector({self.element}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.element, "signed", False))


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def intrinsic(typer: Callable[..., Typing]) -> Callable[..., Any]:
    function: Callable[..., Any] = extending.intrinsic(prefer_literal=True)(typer)
    return function


def literal(number: Any) -> int | None:
    return number.literal_value if isinstance(number, types.IntegerLiteral) else None


def shuffle(builder: Any, first: Any, second: Any, indices: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
    return builder.shuffle_vector(first, second, mask)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return shuffle(builder, first, empty, [0] * lanes)


def common_vector(*operands: Any) -> VectorType | None:
    """The one vector type among operands that may also be scalars."""
    vectors = {operand for operand in operands if isinstance(operand, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def as_vectors(
    context: Any, builder: Any, values: Sequence[Any], given: Sequence[Any], vector: VectorType
) -> list[Any]:
    return [
        value
        if isinstance(type, VectorType)
        else broadcast(builder, context.cast(builder, value, type, vector.element), vector.lanes)
        for value, type in zip(values, given, strict=True)
    ]


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def suffix(vector: Any) -> str:
    """An LLVM vector type as intrinsics' names spell it, such as v8f32."""
    element = {"float": "f32", "double": "f64"}.get(str(vector.element), str(vector.element))
    return f"v{vector.count}{element}"
