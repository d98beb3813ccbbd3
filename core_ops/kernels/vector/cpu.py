"""The CPU that Numba compiles for, which follows NUMBA_CPU_NAME and NUMBA_CPU_FEATURES."""

from numba.core.registry import cpu_target

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_IS_ARM = _TRIPLE.startswith(("aarch64", "arm64"))


def has(feature: str) -> bool:
    """Whether the target has an LLVM feature, such as "avx2"."""
    return f"+{feature}" in _FEATURES.split(",")


HAS_FMA = _IS_ARM or has("fma")
HAS_HALF = _IS_ARM or has("f16c")
LANES = 16 if has("avx512f") else 8 if has("avx2") else 4  # of 32 bits, in one register
