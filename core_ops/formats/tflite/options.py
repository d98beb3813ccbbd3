"""Which table of options belongs to an operator."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from core_ops.errors import Invalid
from core_ops.formats.tflite import flatbuffer
from core_ops.formats.tflite.records import Operator

# Other operators' tables are named after them.
_SHARED = {
    "Pool2DOptions": ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"),
    "ReducerOptions": (
        *("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"),
    ),
    "RandomOptions": ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"),
    "Conv3DOptions": ("CONV_3D_TRANSPOSE",),
    "L2NormOptions": ("L2_NORMALIZATION",),
    "SequenceRNNOptions": ("UNIDIRECTIONAL_SEQUENCE_RNN",),
}


@cache
def _table_of(builtin: str) -> str | None:
    """None if the operator has no options."""
    wanted = f"{builtin.replace('_', '')}Options".lower()
    for table in flatbuffer.schema()["tables"]:
        if builtin in _SHARED.get(table, ()) or table.lower() == wanted:
            return str(table) if flatbuffer.defaults(table) else None
    return None


def defaults(operator: Operator) -> Mapping[str, Any]:
    """Of the options that it comes with. Another operator's table is refused."""
    if operator.options_table is None:
        return {}
    expected = None if operator.is_custom else _table_of(operator.name)
    # Most operators without options have an empty table of their own, and any such will do.
    if operator.options_table != expected and (expected or operator.options):
        cause = f"it takes {expected or 'none'}"
        raise Invalid(f"its options are a table of {operator.options_table}; {cause}")
    return flatbuffer.defaults(expected) if expected else {}
