"""FarmHash's Fingerprint64, and the signs of LSH_PROJECTION's sums of it.

Numba turns uint64 beside a signed integer into a float, so every constant here is unsigned.
"""

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, inline, kernel
from core_ops.kernels.movement.runs import copy_run
from core_ops.kernels.vector import Vector, bitcast, lane, load, splat, store

Word = Vector  # a uint64 scalar

SEED_BYTES = 4

_K0 = np.uint64(0xC3A5C85C97CB3127)
_K1 = np.uint64(0xB492B66FBE98F273)
_K2 = np.uint64(0x9AE16A3B2F90404F)


@inline
def _word(key: Vector, at: int) -> Word:
    return lane(bitcast(load(key, at, 8), np.uint64), 0)


@inline
def _half_word(key: Vector, at: int) -> Word:
    return np.uint64(lane(bitcast(load(key, at, 4), np.uint32), 0))


@inline
def _rotate(x: Word, bits: int) -> Word:
    return (x >> np.uint64(bits)) | (x << np.uint64(64 - bits))


@inline
def _fold(x: Word) -> Word:
    return x ^ (x >> np.uint64(47))


@inline
def _mix(u: Word, v: Word, factor: Word) -> Word:
    return _fold((v ^ _fold((u ^ v) * factor)) * factor) * factor


@inline
def _up_to_16(key: Vector, length: int, factor: Word) -> Word:
    if length < 8:
        head = np.uint64(length) + (_half_word(key, 0) << np.uint64(3))
        return _mix(head, _half_word(key, length - 4), factor)
    head, tail = _word(key, 0) + _K2, _word(key, length - 8)
    return _mix(_rotate(tail, 37) * factor + head, (_rotate(head, 25) + tail) * factor, factor)


@inline
def _up_to_64(key: Vector, length: int, factor: Word) -> Word:
    first, second = _word(key, 0) * (_K1 if length <= 32 else _K2), _word(key, 8)
    last, before_last = _word(key, length - 8) * factor, _word(key, length - 16) * _K2
    y = _rotate(first + second, 43) + _rotate(last, 30) + before_last
    z = _mix(y, first + _rotate(second + _K2, 18) + last, factor)
    if length <= 32:
        return z
    third, fourth = _word(key, 16) * factor, _word(key, 24)
    y, z = (y + _word(key, length - 32)) * factor, (z + _word(key, length - 24)) * factor
    u = _rotate(third + fourth, 43) + _rotate(y, 30) + z
    return _mix(u, third + _rotate(fourth + first, 18) + y, factor)


@inline
def _absorb_32(key: Vector, at: int, a: Word, b: Word) -> tuple[Word, Word]:
    start, last = a + _word(key, at), _word(key, at + 24)
    total = start + _word(key, at + 8) + _word(key, at + 16)
    return total + last, _rotate(b + start + last, 21) + _rotate(total, 44) + start


@inline
def _longer(key: Vector, length: int) -> Word:
    """Blocks of 64 bytes. The last one ends with the key, and is mixed with other constants."""
    seed, zero = np.uint64(81), np.uint64(0)
    x, y = seed * _K2 + _word(key, 0), seed * _K1 + np.uint64(113)
    z = _fold(y * _K2 + np.uint64(113)) * _K2
    v0 = v1 = w0 = w1 = zero
    factor, weight = _K1, np.uint64(1)
    for start in range(0, length, 64):
        at = min(start, length - 64)
        if start + 64 >= length:
            factor, weight = _K1 + ((z & np.uint64(0xFF)) << np.uint64(1)), np.uint64(9)
            w0 += np.uint64((length - 1) & 63)
            v0 += w0
            w0 += v0
        x = (_rotate(x + y + v0 + _word(key, at + 8), 37) * factor) ^ (w1 * weight)
        y = _rotate(y + v1 + _word(key, at + 48), 42) * factor + v0 * weight + _word(key, at + 40)
        z = _rotate(z + w0, 33) * factor
        v0, v1 = _absorb_32(key, at, v1 * factor, x + w0)
        w0, w1 = _absorb_32(key, at + 32, z + w1, y + _word(key, at + 16))
        x, z = z, x
    return _mix(_mix(v0, w0, factor) + _fold(y) * _K0 + z, _mix(v1, w1, factor) + x, factor)


@inline
def _fingerprint(key: Vector) -> Word:
    """Of four bytes or more."""
    if key.size > 64:
        return _longer(key, key.size)
    factor = _K2 + np.uint64(2 * key.size)
    return _up_to_16(key, key.size, factor) if key.size <= 16 else _up_to_64(key, key.size, factor)


@kernel
def signs(
    seeds: In1[np.float32],
    rows: In2[np.uint8],
    weights: In1[np.float32],
    key: Out1[np.uint8],
    out: Out1[np.int32],
) -> None:
    """For each seed, whether the rows' fingerprints sum to more than 0. `weights` may be empty.

    `key` has room for a seed and a row.
    """
    count, length = rows.shape
    for s in range(seeds.size):
        store(key, 0, bitcast(splat(seeds[s], 1), np.uint8))
        total = 0.0
        for i in range(count):
            if length:
                copy_run(rows, i * length, key, SEED_BYTES, length)
            fingerprint = np.float64(np.int64(_fingerprint(key)))
            total += np.float64(weights[i]) * fingerprint if weights.size else fingerprint
        out[s] = total > 0


@kernel
def pack_signs(signs: In2[np.int32], offset: int, out: Out1[np.int32]) -> None:
    """Each row as a binary number, highest bit first, plus `offset` for each row before it."""
    for i in range(out.size):
        number = 0
        for sign in signs[i]:
            number = 2 * number + sign
        out[i] = number + i * offset
