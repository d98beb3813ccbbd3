"""Making vectors, and moving their lanes."""

from typing import Any

from llvmlite import ir
from numba import types

from core_ops.kernels.vector.type import Typing, VectorType, broadcast, intrinsic, literal, shuffle


@intrinsic
def splat(typing: Any, scalar: Any, lanes: Any) -> Typing:
    """A scalar in every lane. Give it its type first: `splat(np.float32(0), LANES)`."""
    if (width := literal(lanes)) is None:
        return None
    vector = VectorType(scalar, width)
    return vector(vector.element, lanes), lambda c, builder, s, a: broadcast(builder, a[0], width)


@intrinsic
def iota(typing: Any, lanes: Any) -> Typing:
    """0, 1, 2... as int32."""
    if (width := literal(lanes)) is None:
        return None
    constant = ir.Constant(ir.VectorType(ir.IntType(32), width), list(range(width)))
    return VectorType(types.int32, width)(lanes), lambda c, b, s, a: constant


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Typing:
    return vector.element(vector, types.intp), lambda c, builder, s, a: builder.extract_element(*a)


@intrinsic
def lane_count(typing: Any, vector: Any) -> Typing:
    return types.intp(vector), lambda context, b, s, a: context.get_constant(
        types.intp, vector.lanes
    )


@intrinsic
def with_lane(typing: Any, vector: Any, index: Any, scalar: Any) -> Typing:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_element(args[0], args[2], args[1])

    return vector(vector, types.intp, vector.element), generate


@intrinsic
def strided_lanes(typing: Any, vector: Any, start: Any, step: Any, count: Any) -> Typing:
    """`count` lanes, from `start` on, `step` apart. All three are literals."""
    first, stride, width = literal(start), literal(step), literal(count)
    if first is None or stride is None or width is None:
        return None
    indices = [first + stride * index for index in range(width)]
    signature = VectorType(vector.element, width)(vector, start, step, count)
    return signature, lambda c, builder, s, a: shuffle(builder, a[0], a[0], indices)


def _joined(first: Any, second: Any, indices: list[int]) -> Typing:
    if first != second:
        return None
    signature = VectorType(first.element, len(indices))(first, second)
    return signature, lambda c, builder, s, a: shuffle(builder, a[0], a[1], indices)


@intrinsic
def concatenate(typing: Any, first: Any, second: Any) -> Typing:
    return _joined(first, second, list(range(2 * first.lanes)))


@intrinsic
def interleave(typing: Any, first: Any, second: Any) -> Typing:
    """first[0], second[0], first[1], second[1]..."""
    lanes = first.lanes
    return _joined(first, second, [i // 2 + i % 2 * lanes for i in range(2 * lanes)])
