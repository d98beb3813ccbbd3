"""Data movement, at the sizes of image networks and a small transformer."""

from functools import partial

import numpy as np

import core_ops
from benchmarks.onnx_peer import node, onnx_call


def ints(values):
    return np.array(values, np.int32)


def job(op, inputs, numpy, onnx_op=None, tensors=(), *constants, outputs=1, **attributes):
    """The ONNX operator takes `tensors`, then `constants` as int64."""
    contestants = {"opserve": partial(core_ops.run, op, inputs), "NumPy": numpy}
    if onnx_op:
        feed = {f"x{i}": x for i, x in enumerate(tensors)}
        fixed = {f"c{i}": np.array(values, np.int64) for i, values in enumerate(constants)}
        names = [f"y{i}" for i in range(outputs)]
        nodes = [node(onnx_op, [*feed, *fixed], names, **attributes)]
        contestants["ORT"] = onnx_call(nodes, feed, fixed, names)
    return contestants


def quantized(x):
    if x.dtype != np.uint8:
        return x
    return core_ops.tensor(x, "TENSOR_QUANT8_ASYMM", scale=0.5, zero_point=0)


def transposing(x, order):
    inputs = [quantized(x), ints(order)]
    return job("TRANSPOSE", inputs, x.transpose(order).copy, "Transpose", [x], perm=order)


def padding(x, paddings, mode="constant"):
    op, extra = ("PAD", []) if mode == "constant" else ("MIRROR_PAD", [0])
    inputs, numpy = [quantized(x), ints(paddings), *extra], partial(np.pad, x, paddings, mode)
    return job(op, inputs, numpy, "Pad", [x], np.transpose(paddings).ravel(), mode=mode)


def joining(parts):
    inputs, numpy = [*map(quantized, parts), 3], partial(np.concatenate, parts, 3)
    return job("CONCATENATION", inputs, numpy, "Concat", parts, axis=3)


def gathering(x, axis, indices):
    numpy = partial(np.take, x, indices, axis)
    return job("GATHER", [x, axis, indices], numpy, "Gather", [x, indices], axis=axis)


def tiling(x, multiples):
    return job("TILE", [x, ints(multiples)], partial(np.tile, x, multiples), "Tile", [x], multiples)


def regrouped(x, shape, order):
    return x.reshape(shape).transpose(order).copy


def layout_jobs(floats, octets):
    yield "TRANSPOSE f32 56x56x128 to NCHW", transposing(floats(1, 56, 56, 128), (0, 3, 1, 2))
    yield "TRANSPOSE u8 512x512x3 to NCHW", transposing(octets(1, 512, 512, 3), (0, 3, 1, 2))
    yield "TRANSPOSE f32 3x224x224 to NHWC", transposing(floats(1, 3, 224, 224), (0, 2, 3, 1))
    yield "TRANSPOSE f32 384x12x64 heads", transposing(floats(1, 384, 12, 64), (0, 2, 1, 3))
    yield "TRANSPOSE f32 60x70x80 reversed", transposing(floats(60, 70, 80), (2, 1, 0))
    x = floats(1, 56, 56, 116)
    peer = regrouped(x, (-1, 2, 58), (0, 2, 1)), "Transpose", [x.reshape(-1, 2, 58)]
    yield "CHANNEL_SHUFFLE f32 56x56x116", job("CHANNEL_SHUFFLE", [x, 2, 3], *peer, perm=(0, 2, 1))
    x = floats(1, 180, 180, 12)
    numpy = regrouped(x, (180, 180, 2, 6), (0, 2, 1, 3))
    yield "DEPTH_TO_SPACE f32 180x180x12", job("DEPTH_TO_SPACE", [x, 2], numpy)
    x = floats(1, 12, 180, 180)
    peer = regrouped(x, (2, 2, 3, 180, 180), (2, 3, 0, 4, 1)), "DepthToSpace", [x]
    yield "DEPTH_TO_SPACE f32 NCHW", job("DEPTH_TO_SPACE", [x, 2, True], *peer, blocksize=2)
    x = floats(1, 62, 62, 96)
    numpy = regrouped(x, (31, 2, 31, 2, 96), (1, 3, 0, 2, 4))
    inputs = [x, ints([2, 2]), ints([[0, 0], [0, 0]])]
    yield "SPACE_TO_BATCH_ND f32 62x62x96", job("SPACE_TO_BATCH_ND", inputs, numpy)
    yield "REVERSE f32 62x62x96, last axis", job("REVERSE", [x, ints([3])], x[..., ::-1].copy)
    yield "RESHAPE f32 62x62x96", job("RESHAPE", [x, ints([-1])], x.copy, "Reshape", [x], [-1])


def part_jobs(floats, octets):
    channels, border = [[0, 0]] * 3 + [[0, 4]], [[0, 0], [1, 1], [1, 1], [0, 0]]
    yield "PAD f32 64x64x24, channels", padding(floats(1, 64, 64, 24), channels)
    yield "PAD u8 112x112x96, border", padding(octets(1, 112, 112, 96), border)
    yield "MIRROR_PAD f32 128x128x32", padding(floats(1, 128, 128, 32), border, "reflect")
    yield "CONCATENATION f32 56x56x(32+64)", joining([floats(1, 56, 56, n) for n in (32, 64)])
    yield "CONCATENATION u8 128x128x(16+24)", joining([octets(1, 128, 128, n) for n in (16, 24)])
    x = floats(1, 56, 56, 96)
    peer = (lambda: [part.copy() for part in np.split(x, 2, 3)]), "Split", [x], [48, 48]
    yield "SPLIT f32 56x56x96", job("SPLIT", [x, 3, 2], *peer, outputs=2, axis=3)
    image = floats(1, 416, 416, 3)
    bounds = [0] * 4, image.shape, [1, 2, 2, 1]
    peer = image[:, ::2, ::2].copy, "Slice", [image], *bounds[:2], range(4), bounds[2]
    inputs = [image, *map(ints, bounds), 0, 0, 0]
    yield "STRIDED_SLICE f32 416x416x3", job("STRIDED_SLICE", inputs, *peer)
    yield "TILE f32 1x1x96 to 56x56x96", tiling(floats(1, 1, 1, 96), [1, 56, 56, 1])
    yield "TILE f32 56x56x1 to 56x56x96", tiling(floats(1, 56, 56, 1), [1, 1, 1, 96])
    inputs = [ints(x.shape), 1.5]
    yield "FILL f32 56x56x96", job("FILL", inputs, partial(np.full, x.shape, 1.5, np.float32))


def indexed_jobs(floats, rng):
    table, rows = floats(30000, 256), ints(rng.integers(0, 30000, 1024))
    yield "GATHER f32 1024 rows of 256", gathering(table, 0, rows)
    yield "GATHER f32 3136x96, last axis", gathering(floats(3136, 96), 1, ints(rng.permutation(96)))
    keys, values = ints(np.arange(30000) * 2), floats(30000, 32)
    lookups = ints(rng.integers(0, 59999, 4096))

    def look_up():
        places = np.searchsorted(keys, lookups)
        hits = keys[places] == lookups
        return values[places] * hits[:, None], hits

    yield (
        "HASHTABLE_LOOKUP 4096 of 30000",
        job("HASHTABLE_LOOKUP", [lookups, keys, values], look_up),
    )
    logits = floats(8, 1000)

    def draw():
        sums = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64).cumsum(1)
        return [np.searchsorted(row, rng.random(1024) * row[-1]) for row in sums]

    inputs, peer = [logits, 1024, ints([1, 2])], (draw, "Multinomial", [logits])
    yield "RANDOM_MULTINOMIAL 8x1000", job("RANDOM_MULTINOMIAL", inputs, *peer, sample_size=1024)


def jobs():
    rng = np.random.default_rng(0)

    def floats(*shape):
        return rng.random(shape, np.float32)

    def octets(*shape):
        return rng.integers(0, 256, shape, np.uint8)

    yield from layout_jobs(floats, octets)
    yield from part_jobs(floats, octets)
    yield from indexed_jobs(floats, rng)
