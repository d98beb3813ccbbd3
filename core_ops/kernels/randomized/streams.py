"""Counter-based random numbers: Philox 4x32-10, and Threefry 2x32-20."""

import math

import numpy as np

from core_ops.kernels.jit import In1, Out1, inline, kernel
from core_ops.kernels.math.elementary import log, sin
from core_ops.kernels.vector import lane, splat

_LOW = 2**32 - 1
_ROTATIONS = 13, 15, 26, 6, 17, 29, 16, 24


@inline
def _product(a: int, b: int) -> int:
    """All 64 bits, which a signed product would overflow."""
    return int(np.int64(np.uint64(a) * np.uint64(b)))


@inline
def philox(block: int, key: int, stream: int) -> tuple[int, int, int, int]:
    """Four 32-bit words. The counter is `block`, then `stream`; each is 64 bits, as `key` is."""
    a, b, c, d = block & _LOW, (block >> 32) & _LOW, stream & _LOW, (stream >> 32) & _LOW
    key_low, key_high = key & _LOW, (key >> 32) & _LOW
    for _ in range(10):
        first, second = _product(0xD2511F53, a), _product(0xCD9E8D57, c)
        a, c = ((second >> 32) ^ b ^ key_low) & _LOW, ((first >> 32) ^ d ^ key_high) & _LOW
        b, d = second & _LOW, first & _LOW
        key_low += 0x9E3779B9
        key_high += 0xBB67AE85
    return a, b, c, d


@inline
def _threefry(block: int, key: int) -> tuple[int, int, int, int]:
    """Two words, and two zeros."""
    low, high = key & _LOW, (key >> 32) & _LOW
    keys = low, high, low ^ high ^ 0x1BD11BDA
    a, b = (block + low) & _LOW, ((block >> 32) + high) & _LOW
    for group in range(1, 6):
        for i in range(4):
            turn, a = _ROTATIONS[(4 * group - 4 + i) % 8], (a + b) & _LOW
            b = (((b << turn) & _LOW) | (b >> 32 - turn)) ^ a
        a, b = (a + keys[group % 3]) & _LOW, (b + keys[(group + 1) % 3] + group) & _LOW
    return a, b, 0, 0


@kernel
def words(
    state: In1[np.int64], is_threefry: bool, after: Out1[np.int64], out: Out1[np.uint32]
) -> None:
    """`state` is a key, a block's number, and perhaps Philox's stream, which else is the key."""
    key, block, stream, width = state[0], state[1], state[2 % state.size], 2 if is_threefry else 4
    for start in range(0, out.size, width):
        drawn = _threefry(block, key) if is_threefry else philox(block, key, stream)
        for i in range(min(width, out.size - start)):
            out[start + i] = drawn[i]
        block += 1
    for i in range(state.size):
        after[i] = block if i == 1 else state[i]


@inline
def _fraction(word: int) -> np.float32:
    return np.float32((word & 0x7FFFFF) * 2.0**-23)


@kernel
def floats(
    seeds: In1[np.int64], start: In1[np.int64], is_normal: bool, out: Out1[np.float32]
) -> None:
    """A word of Philox for each element, from block `start` on. Box-Muller makes pairs normal."""
    for first in range(0, out.size, 4):
        drawn = philox(start[0] + first // 4, seeds[0], seeds[1])
        for i in range(min(4, out.size - first)):
            out[first + i] = _fraction(drawn[i])
            if is_normal:
                depth = lane(log(splat(max(_fraction(drawn[i & 2]), np.float32(1e-7)), 1)), 0)
                angle = np.float64(np.float32(math.tau * _fraction(drawn[i | 1])))
                phase = np.float32(abs(angle - math.pi) - math.pi / 2 if i & 1 else angle)
                out[first + i] = np.sqrt(np.float32(-2) * depth) * lane(sin(splat(phase, 1)), 0)


@kernel
def advance(start: In1[np.int64], blocks: int, out: Out1[np.int64]) -> None:
    out[0] = start[0] + blocks
