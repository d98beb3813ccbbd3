"""Dividing elements by a norm of their neighbours. Loads and stores may run on, as in `folds`."""

import numpy as np

from core_ops.kernels.elementwise.power import raised
from core_ops.kernels.jit import In1, In2, In3, Out1, Out2, Out3, Own1, Share, inline, kernel
from core_ops.kernels.math.fixed_point import inverse_sqrt
from core_ops.kernels.math.rounding import clamp, rescale
from core_ops.kernels.vector import (
    Vector,
    iota,
    load,
    load_upto,
    reduce_sum,
    select,
    splat,
    sqrt,
    store,
    store_upto,
)

WIDTH = 16  # working arrays have this many elements to spare


@kernel
def l2_floats(share: Share, x: In2[np.float32], out: Out2[np.float32]) -> None:
    x, out = x[share.first : share.end], out[share.first : share.end]
    rows, count = x.shape
    for row in range(rows):
        at, end = row * count, (row + 1) * count
        squares = splat(np.float32(0), WIDTH)
        for i in range(at, end, WIDTH):
            part = select(iota(WIDTH) < end - i, load_upto(x, i, x.size - i, WIDTH), 0)
            squares += part * part
        norm = np.maximum(np.sqrt(reduce_sum(squares)), np.float32(1e-6))
        for i in range(at, end, WIDTH):
            store_upto(out, i, x.size - i, load_upto(x, i, x.size - i, WIDTH) / norm)


@kernel
def l2_bytes(
    share: Share, x: In2[np.uint8], flip: int, zero_point: int, early: int, out: Out2[np.uint8]
) -> None:
    """XOR with `flip` makes int8 unsigned, and `zero_point` is that of the unsigned elements.

    Of the output's 7 fraction bits, `early` are added to the elements and the rest to the shift.
    """
    x, out = x[share.first : share.end], out[share.first : share.end]
    for row in range(x.shape[0]):
        line, results, total = x[row], out[row], np.int64(0)
        for i in range(line.size):
            steps = (np.int64(line[i]) ^ flip) - zero_point
            total += steps * steps
        multiplier, shift = inverse_sqrt(total)
        for i in range(line.size):
            steps = (np.int64(line[i]) ^ flip) - zero_point
            level = rescale(steps << early, multiplier, shift + 7 - early) + 128
            results[i] = clamp(level, 0, 255) ^ flip


@inline
def _inverse_power(base: Vector, beta: np.float32) -> Vector:
    """base ** -beta. The exponents of real networks need only square roots."""
    if beta == 0.5:
        return 1 / sqrt(base)
    if beta == 0.75:
        root = sqrt(base)
        return 1 / (root * sqrt(root))
    return raised(base, splat(-beta, WIDTH))


@kernel
def local_response(
    share: Share,
    x: In2[np.float32],
    before: int,
    after: int,
    bias: np.float32,
    alpha: np.float32,
    beta: np.float32,
    squares: Own1[np.float32],
    out: Out2[np.float32],
) -> None:
    """`squares` holds a row, with WIDTH zeros on each side."""
    x, out = x[share.first : share.end], out[share.first : share.end]
    rows, count = x.shape
    for i in range(squares.size):
        squares[i] = 0
    for row in range(rows):
        at = row * count
        for i in range(0, count, WIDTH):
            part = load_upto(x, at + i, x.size - at - i, WIDTH)
            store(squares, WIDTH + i, select(iota(WIDTH) < count - i, part * part, 0))
        for i in range(0, count, WIDTH):
            total = splat(np.float32(0), WIDTH)
            for j in range(max(i - before, -WIDTH), min(i + after + 1, count)):
                total += load(squares, WIDTH + j, WIDTH)
            factor = _inverse_power(bias + alpha * total, beta)
            room = x.size - at - i
            store_upto(out, at + i, room, load_upto(x, at + i, room, WIDTH) * factor)


@kernel
def instances(
    x: In3[np.float32],
    gamma: np.float32,
    beta: np.float32,
    epsilon: np.float32,
    means: Out1[np.float32],
    deviations: Out1[np.float32],
    out: Out3[np.float32],
) -> None:
    """Over the middle axis of [batches, pixels, depth], adding the pixels in order."""
    batches, pixels, depth = x.shape
    count = np.float32(pixels)
    for batch in range(batches):
        first, end = batch * pixels * depth, (batch + 1) * pixels * depth
        for c in range(means.size):
            means[c] = deviations[c] = 0
        for at in range(first, end, depth):
            for c in range(0, depth, 8):
                store(means, c, load(means, c, 8) + load_upto(x, at + c, x.size - at - c, 8))
        for c in range(depth):
            means[c] /= count
        for at in range(first, end, depth):
            for c in range(0, depth, 8):
                centred = load_upto(x, at + c, x.size - at - c, 8) - load(means, c, 8)
                store(deviations, c, load(deviations, c, 8) + centred * centred)
        for c in range(depth):
            deviations[c] = np.sqrt(deviations[c] / count + epsilon)
        for at in range(first, end, depth):
            for c in range(0, depth, 8):
                room = x.size - at - c
                centred = load_upto(x, at + c, room, 8) - load(means, c, 8)
                store_upto(out, at + c, room, centred * gamma / load(deviations, c, 8) + beta)


@kernel
def layers(
    share: Share,
    x: In2[np.float32],
    scale: In1[np.float32],
    bias: In1[np.float32],
    epsilon: np.float32,
    out: Out2[np.float32],
) -> None:
    x, out = x[share.first : share.end], out[share.first : share.end]
    rows, count = x.shape
    whole, zeros = count - count % WIDTH, splat(np.float32(0), WIDTH)
    rest = count - whole
    for row in range(rows):
        at = row * count
        last = load_upto(x, at + whole, rest, WIDTH) if rest else zeros
        sums = select(iota(WIDTH) < rest, last, zeros)
        for i in range(at, at + whole, WIDTH):
            sums += load(x, i, WIDTH)
        mean = reduce_sum(sums) / np.float32(count)
        last = select(iota(WIDTH) < rest, last - mean, zeros)
        sums = last * last
        for i in range(at, at + whole, WIDTH):
            centred = load(x, i, WIDTH) - mean
            sums += centred * centred
        factor = np.float32(1) / np.sqrt(reduce_sum(sums) / np.float32(count) + epsilon)
        for i in range(0, whole, WIDTH):
            standard = (load(x, at + i, WIDTH) - mean) * factor
            store(out, at + i, standard * load(scale, i, WIDTH) + load(bias, i, WIDTH))
        if rest:
            last = last * factor * load_upto(scale, whole, rest, WIDTH)
            store_upto(out, at + whole, rest, last + load_upto(bias, whole, rest, WIDTH))
