"""FarmHash's Fingerprint64 and Philox in Python integers, and the operations built on them."""

import itertools

import numpy as np

M32, M64 = 2**32 - 1, 2**64 - 1
K0, K1, K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _rotate(x, bits):
    x &= M64
    return x >> bits | x << (64 - bits)


def _shift_mix(x):
    x &= M64
    return x ^ x >> 47


def _hash_pair(u, v, mul):
    return _shift_mix((v ^ _shift_mix((u ^ v) * mul)) * mul) * mul & M64


def _words(data):
    return np.frombuffer(data, "<u8").tolist()


def _weak_hash(words, a, b):
    a += words[0]
    total = a + words[1] + words[2]
    return total + words[3], _rotate(b + a + words[3], 21) + _rotate(total, 44) + a


def _round(state, block, mul, times):
    (x, y, z, v, w), s = state, _words(block)
    x = _rotate(x + y + v[0] + s[1], 37) * mul ^ w[1] * times
    y = _rotate(y + v[1] + s[6], 42) * mul + v[0] * times + s[5]
    z = _rotate(z + w[0], 33) * mul
    return z, y, x, _weak_hash(s[:4], v[1] * mul, x + w[0]), _weak_hash(s[4:], z + w[1], y + s[2])


def fingerprint64(key):
    """Of four bytes or more."""
    n, mul = len(key), K2 + 2 * len(key)
    if n < 8:
        head, tail = (int.from_bytes(part, "little") for part in (key[:4], key[-4:]))
        return _hash_pair(n + (head << 3), tail, mul)
    if n <= 16:
        a, b = _words(key[:8])[0] + K2, _words(key[-8:])[0]
        return _hash_pair(_rotate(b, 37) * mul + a, (_rotate(a, 25) + b) * mul, mul)
    if n <= 64:
        (a, b), (d, c) = _words(key[:16]), _words(key[-16:])
        a, c, d = a * (K1 if n <= 32 else K2), c * mul, d * K2
        y = _rotate(a + b, 43) + _rotate(c, 30) + d
        z = _hash_pair(y, a + _rotate(b + K2, 18) + c, mul)
        if n <= 32:
            return z
        (e, f), (g, h) = _words(key[16:32]), _words(key[-32:-16])
        e, g, h = e * mul, (y + g) * mul, (z + h) * mul
        return _hash_pair(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, mul)
    y = 81 * K1 + 113
    state = 81 * K2 + _words(key[:8])[0], y, _shift_mix(y * K2 + 113) * K2, (0, 0), (0, 0)
    for start in range(0, (n - 1) // 64 * 64, 64):
        state = _round(state, key[start : start + 64], K1, 1)
    x, y, z, v, w = state
    mul, w0 = K1 + ((z & 0xFF) << 1), w[0] + (n - 1) % 64
    x, y, z, v, w = _round((x, y, z, (v[0] + w0, v[1]), (2 * w0 + v[0], w[1])), key[-64:], mul, 9)
    first = _hash_pair(v[0], w[0], mul) + _shift_mix(y) * K0 + z
    return _hash_pair(first, _hash_pair(v[1], w[1], mul) + x, mul)


def lsh_projection(seeds, x, weights, projection):
    def bit(seed):
        total = 0.0
        for row, weight in zip(x, [1] * len(x) if weights is None else weights, strict=True):
            hashed = fingerprint64(np.float32(seed).tobytes() + row.tobytes())
            total += float(weight) * float(hashed - (hashed >> 63 << 64))
        return int(total > 0)

    bits = [[bit(seed) for seed in function] for function in seeds]
    if projection == 2:
        return np.ravel(bits)
    numbers = np.array([int("".join(map(str, function)), 2) for function in bits])
    return numbers + (projection == 3) * (np.arange(len(bits)) << seeds.shape[1] % 32)


def philox(counter, key):
    """Philox 4x32-10 on lists of four and of two words."""
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        high_first, high_second = first >> 32 ^ counter[3], second >> 32 ^ counter[1]
        counter = [high_second ^ key[0], second & M32, high_first ^ key[1], first & M32]
        key = [(key[0] + 0x9E3779B9) & M32, (key[1] + 0xBB67AE85) & M32]
    return counter


def _halves(number):
    return [int(number) & M32, int(number) >> 32 & M32]


def _blocks(seeds, start):
    for block in itertools.count(int(start)):
        yield philox([*_halves(block), *_halves(seeds[1])], _halves(seeds[0]))


def random_words(seeds, start, count):
    words = itertools.chain.from_iterable(_blocks(seeds, start))
    return np.array([*itertools.islice(words, count)], np.uint32)


def random_floats(seeds, start, count, is_normal):
    uniform = (random_words(seeds, start, count + count % 2) % 2**23 / 2**23).reshape(-1, 2)
    radii, angles = np.sqrt(-2 * np.log(uniform[:, 0].clip(1e-7))), 2 * np.pi * uniform[:, 1]
    normal = np.stack([radii * np.sin(angles), radii * np.cos(angles)], 1)
    return (normal if is_normal else uniform).ravel()[:count]


def _uniform(seeds, start):
    for words in _blocks(seeds, start):
        for high, low in (words[:2], words[2:]):
            yield np.uint64(1023 << 52 | (high & 0xFFFFF) << 32 | low).view(np.float64) - 1


def random_multinomial(logits, count, seeds, start=0):
    uniform, rows = _uniform(seeds, start), []
    for row in logits.astype(np.float64):
        finite = np.where(np.isfinite(row), row, -np.inf)
        sums = np.cumsum(np.exp(finite - finite.max(initial=-1e39)))
        rows.append(
            [np.searchsorted(sums, next(uniform) * sums[-1], "right") for _ in range(count)]
        )
    return np.reshape(rows, (len(logits), count))
