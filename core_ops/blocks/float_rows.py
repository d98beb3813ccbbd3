"""The two rows of an operation whose float16 goes by way of its float32 code."""

from core_ops.blocks.float16 import via_float32
from core_ops.model.types import F16, F32, FLOAT16, FLOAT32
from core_ops.schema import Prepare, Row


def float_rows(prepare: Prepare, level: int | None, *, scalars: bool = False) -> tuple[Row, Row]:
    """`level` is float32's. With `scalars`, S is the scalar type of the tensors' precision."""
    single, half = ({"S": FLOAT32}, {"S": FLOAT16}) if scalars else ({}, {})
    return (
        Row(T=F32, **single, level=level, prepare=prepare),
        Row(T=F16, **half, level=level and max(level, 3), prepare=via_float32(prepare)),
    )
