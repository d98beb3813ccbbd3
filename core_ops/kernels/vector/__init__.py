"""SIMD vectors for kernels, over LLVM's vector types.

A vector has any number of lanes; LLVM splits it over the registers that the CPU has. Operators
work lane by lane and keep the element type, and a scalar beside a vector takes the vector's type.
A lane count must be a literal or a module's constant. Offsets count elements of the flat array.
"""

from core_ops.kernels.vector.arithmetic import (
    absolute,
    any_lane,
    bitcast,
    ceil,
    convert,
    floor,
    fma,
    if_fused,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    reduce_sum,
    rint,
    select,
    sqrt,
    trunc,
)
from core_ops.kernels.vector.half import float_to_half, half_to_float
from core_ops.kernels.vector.lanes import (
    concatenate,
    interleave,
    iota,
    lane,
    lane_count,
    splat,
    strided_lanes,
    with_lane,
)
from core_ops.kernels.vector.memory import gather, load, load_upto, store, store_upto
from core_ops.kernels.vector.targets import LANES
from core_ops.kernels.vector.type import Vector

__all__ = [
    "LANES",
    "Vector",
    "absolute",
    "any_lane",
    "bitcast",
    "ceil",
    "concatenate",
    "convert",
    "float_to_half",
    "floor",
    "fma",
    "gather",
    "half_to_float",
    "if_fused",
    "interleave",
    "iota",
    "lane",
    "lane_count",
    "load",
    "load_upto",
    "maximum",
    "minimum",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "rint",
    "select",
    "splat",
    "sqrt",
    "store",
    "store_upto",
    "strided_lanes",
    "trunc",
    "with_lane",
]
