"""Mapping bytes through a table of 256 entries, a register at a time where the CPU can."""

from typing import Any

import numpy as np

from core_ops.kernels.jit import In1, Out1, inline
from core_ops.kernels.vector.arithmetic import select
from core_ops.kernels.vector.lanes import concatenate
from core_ops.kernels.vector.memory import load, store
from core_ops.kernels.vector.targets import TARGET
from core_ops.kernels.vector.type import Typing, Vector, call_llvm, intrinsic


@intrinsic
def _shuffle_bytes(typing: Any, table: Any, indices: Any) -> Typing:
    """In each half of 32 bytes: table[index % 16], or 0 where the index's top bit is set."""
    name = TARGET.instructions["pick of 16"]
    return table(table, indices), lambda c, builder, s, a: call_llvm(builder, name, a[0].type, *a)


@intrinsic
def _pick_bytes(typing: Any, low: Any, high: Any, indices: Any) -> Typing:
    """Of two registers of 64 bytes side by side, those at `indices` modulo 128."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = TARGET.instructions["pick of 128"]
        return call_llvm(builder, name, args[0].type, args[0], args[2], args[1])

    return low(low, high, indices), generate


@inline
def _row(table: In1[np.uint8], row: int) -> Vector:
    entries = load(table, 16 * row, 16)
    if row % 8:
        entries ^= load(table, 16 * row - 16, 16)
    return concatenate(entries, entries)


@inline
def _by_shuffles(x: In1[np.uint8], table: In1[np.uint8], out: Out1[np.uint8]) -> int:
    """Each row of 16 entries is XORed with the one before. An index that steps down by 16 picks
    from every row up to its own and then turns negative, so the picks telescope to its entry."""
    lower = (
        _row(table, 0), _row(table, 1), _row(table, 2), _row(table, 3),
        _row(table, 4), _row(table, 5), _row(table, 6), _row(table, 7),
    )  # fmt: skip
    upper = (
        _row(table, 8), _row(table, 9), _row(table, 10), _row(table, 11),
        _row(table, 12), _row(table, 13), _row(table, 14), _row(table, 15),
    )  # fmt: skip
    done = out.size // 32 * 32
    for i in range(0, done, 32):
        elements = load(x, i, 32)
        index = elements & 0x7F
        low, high = _shuffle_bytes(lower[0], index), _shuffle_bytes(upper[0], index)
        for row in range(1, 8):
            index -= 16
            low ^= _shuffle_bytes(lower[row], index)
            high ^= _shuffle_bytes(upper[row], index)
        store(out, i, select(elements >= 0x80, high, low))
    return done


@inline
def _by_permutes(x: In1[np.uint8], table: In1[np.uint8], out: Out1[np.uint8]) -> int:
    first, second = load(table, 0, 64), load(table, 64, 64)
    third, fourth = load(table, 128, 64), load(table, 192, 64)
    done = out.size // 64 * 64
    for i in range(0, done, 64):
        index = load(x, i, 64)
        low, high = _pick_bytes(first, second, index), _pick_bytes(third, fourth, index)
        store(out, i, select(index >= 0x80, high, low))
    return done


@inline
def _none(x: In1[np.uint8], table: In1[np.uint8], out: Out1[np.uint8]) -> int:
    return 0


# (x, table, out) maps as many bytes as fill whole registers, and says how many that was.
map_in_vectors = _none
if "pick of 128" in TARGET.instructions:
    map_in_vectors = _by_permutes
elif "pick of 16" in TARGET.instructions:
    map_in_vectors = _by_shuffles
