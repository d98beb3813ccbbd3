"""The CPUs that kernels are compiled for, in one record each.

Numba's choice of CPU decides among them, so NUMBA_CPU_NAME and NUMBA_CPU_FEATURES are followed.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numba.core.registry import cpu_target


@dataclass(frozen=True)
class Target:
    """The defaults are what LLVM can compile for any CPU."""

    name: str
    architectures: tuple[str, ...] = ("",)  # how LLVM's triple starts
    features: tuple[str, ...] = ()  # that it needs, by LLVM's names
    lanes: int = 4  # of 32 bits, in one register
    dense_rows: int = 6  # of a tile of sums that is two registers wide
    depthwise_rows: int = 2  # of one that is four wide
    # What the 8-bit dot product multiplies signed weights by: bytes in fours, or int16 in pairs.
    dot_input: type[np.integer[Any]] = np.int16
    # Whether Newton's method beats the divider, for which it needs FMA and registers to spare.
    iterates_reciprocals: bool = False
    has_fma: bool = False
    has_float16: bool = False  # whether it converts to and from float32
    has_masks: bool = False  # whether a load or a store can leave out lanes of any size
    # LLVM's intrinsics, by the job that they do. Without one, a portable form gives the same:
    #   "dot fours"                sums + the dot products of four bytes, as (sums, inputs, weights)
    #   "dot pairs"                the dot products of two int16
    #   "dot byte pairs"           those of two bytes, as int16, which weights past ±64 saturate
    #   "wide product"             half a register of int16 times another, as int32
    #   "to words", "to bytes"     two registers narrowed to one, saturating, in each 128 bits
    #   "times power of two"       x * 2**power, as AVX-512 has it
    #   "pick of 128", "pick of 16"  bytes from a table of that many
    instructions: Mapping[str, str] = field(default_factory=dict)

    @property
    def reduced_dot_input(self) -> type[np.integer[Any]]:
        """As `dot_input`, for weights within ±64."""
        return np.uint8 if "dot byte pairs" in self.instructions else self.dot_input

    @property
    def dot_group(self) -> int:
        """How many neighbouring products a dot product adds into each lane."""
        return 4 // np.dtype(self.dot_input).itemsize

    def dot_flip(self, group: int) -> int:
        """What an unsigned byte is XORed with for a dot product in groups of that size."""
        return 128 if group == 4 and self.dot_input is np.int8 else 0

    def extended(
        self, name: str, *features: str, instructions: Mapping[str, str] = {}, **changes: Any
    ) -> "Target":
        """A CPU that has all that this one has, and more."""
        changes["instructions"] = {**self.instructions, **instructions}
        return replace(self, name=name, features=self.features + features, **changes)


GENERIC = Target("generic")
ARM64 = Target(
    "arm64",
    ("aarch64", "arm64"),
    dense_rows=8,  # it has 32 registers
    depthwise_rows=4,
    has_fma=True,
    has_float16=True,
    instructions={"wide product": "llvm.aarch64.neon.smull.v4i32"},
)
ARM64_DOT = ARM64.extended(
    "arm64-dot",
    "dotprod",
    dot_input=np.int8,
    instructions={"dot fours": "llvm.aarch64.neon.sdot.v4i32.v16i8"},
)
F16C = Target("f16c", ("x86_64",), ("f16c",), has_float16=True)
FMA = F16C.extended("fma", "fma", has_fma=True)
AVX2 = FMA.extended(
    "avx2",
    "avx2",
    lanes=8,
    instructions={
        "dot pairs": "llvm.x86.avx2.pmadd.wd",
        "dot byte pairs": "llvm.x86.avx2.pmadd.ub.sw",
        "to words": "llvm.x86.avx2.packssdw",
        "to bytes": "llvm.x86.avx2.packuswb",
        "pick of 16": "llvm.x86.avx2.pshuf.b",
    },
)
AVX2_VNNI = AVX2.extended(
    "avx2-vnni",
    "avxvnni",
    dot_input=np.uint8,
    instructions={"dot fours": "llvm.x86.avx512.vpdpbusd.256"},
)
AVX512 = AVX2.extended(
    "avx512",
    "avx512f",
    "avx512bw",
    lanes=16,
    dense_rows=8,  # it has twice the registers
    depthwise_rows=4,
    iterates_reciprocals=True,
    has_masks=True,
    instructions={
        "dot pairs": "llvm.x86.avx512.pmaddw.d.512",
        "dot byte pairs": "llvm.x86.avx512.pmaddubs.w.512",
        "to words": "llvm.x86.avx512.packssdw.512",
        "to bytes": "llvm.x86.avx512.packuswb.512",
        "times power of two": "llvm.x86.avx512.mask.scalef.ps.512",
    },
)
AVX512_VNNI = AVX512.extended(
    "avx512-vnni",
    "avx512vnni",
    dot_input=np.uint8,
    instructions={"dot fours": "llvm.x86.avx512.vpdpbusd.512"},
)
AVX512_VBMI = AVX512_VNNI.extended(
    "avx512-vbmi", "avx512vbmi", instructions={"pick of 128": "llvm.x86.avx512.vpermi2var.qi.512"}
)

# The fastest first.
TARGETS = AVX512_VBMI, AVX512_VNNI, AVX512, AVX2_VNNI, AVX2, FMA, F16C, ARM64_DOT, ARM64, GENERIC


def choose(triple: str, features: Collection[str]) -> Target:
    return next(
        target
        for target in TARGETS
        if triple.startswith(target.architectures) and set(target.features) <= set(features)
    )


def _compiled_for() -> Target:
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return choose(triple, [flag[1:] for flag in features.split(",") if flag.startswith("+")])


TARGET = _compiled_for()
LANES = TARGET.lanes
