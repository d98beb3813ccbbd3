"""Reshaping, joining, slicing and rearranging."""

import math

import numpy as np

from tests.cases import Case, case
from tests.cases.movement import alike, ints, moved, some_axis, some_scalar, some_tensor
from tests.oracle import movement as oracle
from tests.oracle.tensors import I32, I64, Tensor


@case("RESHAPE")
def reshape(draw, types, op):
    x, beyond = some_tensor(draw, types)
    shape = draw.choice(
        [[x.data.size], [1, *x.shape[::-1]], [x.data.size // len(x.data), len(x.data)]]
    )
    if draw.chance():
        shape[draw.axis(len(shape))] = -1
    return moved([x, ints(shape, types["I"])], x, x.data.reshape(shape), beyond=beyond)


@case("SQUEEZE")
def squeeze(draw, types, op):
    x = draw.tensor(types["T"], tuple(draw.choice([1, 1, 3]) for _ in range(draw.int(1, 4))))
    axes = [axis for axis, size in enumerate(x.shape) if size == 1 and draw.chance(0.7)]
    given = ints([*axes, axes[0] - x.data.ndim]) if axes else None
    return moved([x, given], x, np.squeeze(x.data, tuple(axes) or None))


@case("EXPAND_DIMS")
def expand_dims(draw, types, op):
    x, _ = some_tensor(draw, types)
    axis = draw.axis(x.data.ndim + 1)
    return moved([x, axis], x, np.expand_dims(x.data, axis))


@case("RANK")
def rank(draw, types, op):
    x, _ = some_tensor(draw, types)
    return Case([x], [Tensor("INT32", np.array(x.data.ndim, np.int32))])


@case("SHAPE")
def shape_of(draw, types, op):
    x, _ = some_tensor(draw, types, empty=True)
    return Case([x], [ints(x.shape, draw.choice([I32, I64]))])


@case("CONCATENATION")
def concatenation(draw, types, op):
    first, beyond = some_tensor(draw, types, empty=True)
    axis, inputs = some_axis(draw, first.data.ndim, beyond), [first]
    for _ in range(draw.int(0, 3)):
        shape = list(first.shape)
        shape[axis] = draw.choice([0, 1, 2, 5, 16])
        inputs.append(draw.tensor(first.type, tuple(shape)))
    output = first if draw.chance() else draw.output(first.type)
    parts = [oracle.requantize_for_concatenation(x, output) for x in inputs]
    return moved([*inputs, axis], output, np.concatenate(parts, axis), beyond=beyond)


@case("PACK")
def pack(draw, types, op):
    first, beyond = some_tensor(draw, types)
    axis = some_axis(draw, first.data.ndim + 1, beyond)
    inputs = [first, *(alike(draw, first, first.shape) for _ in range(draw.int(0, 3)))]
    return moved([axis, *inputs], first, np.stack([x.data for x in inputs], axis), beyond=beyond)


@case("SPLIT", "SPLIT_V", "UNPACK")
def split(draw, types, op):
    shape = list(draw.shape())
    axis, count = draw.axis(len(shape)), draw.int(1, 4)
    shape[axis] = count if op == "UNPACK" else shape[axis] * count
    x = draw.tensor(types["T"], tuple(shape))
    if op == "UNPACK":
        return moved([x, axis], x, *np.moveaxis(x.data, axis, 0))
    if op == "SPLIT":
        return moved([x, axis, count], x, *np.split(x.data, count, axis))
    parts = np.split(x.data, sorted(draw.int(0, shape[axis]) for _ in range(count - 1)), axis)
    sizes = [part.shape[axis] for part in parts]
    if draw.chance():
        sizes[draw.axis(count)] = -1
    return moved([x, ints(sizes, types["I"]), axis], x, *parts)


@case("PAD", "PAD_V2")
def pad(draw, types, op):
    x, beyond = some_tensor(draw, types)
    choices = [0, 0, 0, 1, 2] + [9, 40] * (x.data.ndim < 3)
    paddings = [[draw.choice(choices), draw.choice(choices)] for _ in x.shape]
    inputs, filler = [x, ints(paddings, types["I"])], x.zero_point
    if op == "PAD_V2":
        value, filler = some_scalar(draw, types)
        inputs.append(value)
    padded = np.pad(x.data, paddings, constant_values=filler or 0)
    return moved(inputs, x, padded, beyond=beyond)


@case("MIRROR_PAD")
def mirror_pad(draw, types, op):
    x, mode = draw.tensor(types["T"], draw.shape(draw.int(1, 5))), draw.int(0, 1)
    paddings = [[draw.int(0, size - 1 + mode) for _ in range(2)] for size in x.shape]
    padded = np.pad(x.data, paddings, ["reflect", "symmetric"][mode])
    return moved([x, ints(paddings, types["I"]), mode], x, padded)


@case("SLICE")
def slice_box(draw, types, op):
    x, _ = some_tensor(draw, types, empty=True)
    begin = [draw.int(0, size // 2) for size in x.shape]
    end = [draw.int(size - size // 3, size) for size in x.shape]
    size = [
        -1 if stop == length and draw.chance() else stop - start
        for start, stop, length in zip(begin, end, x.shape, strict=True)
    ]
    box = x.data[tuple(map(slice, begin, end))]
    return moved([x, ints(begin, types["I"]), ints(size, types["I"])], draw.output(x.type), box)


def some_slice(draw, size):
    step = draw.choice([1, 1, 2, 3, -1, -1, -2, 2**31 - 1, -(2**31)])
    ends = sorted(draw.int(-1, size + 1) for _ in range(2))[:: 1 if step > 0 else -1]
    return slice(*(draw.choice([None, None, end, end - size]) for end in ends), step)


def encoded(index, type):
    """STRIDED_SLICE's inputs after the first, for a NumPy index."""
    slices = [
        slice(i, i + 1 or None, 1) if isinstance(i, int) else i if isinstance(i, slice) else None
        for i in index
    ]
    triples = [(s.start or 0, s.stop or 0, s.step) if s else (0, 0, 1) for s in slices]
    masks = [
        [s and s.start is None for s in slices],
        [s and s.stop is None for s in slices],
        [isinstance(i, int) for i in index],
        [i is ... for i in index],
        [i is None for i in index],
    ]
    numbers = [sum(bool(bit) << i for i, bit in enumerate(mask)) for mask in masks]
    return [*(ints(column, type) for column in zip(*triples, strict=True)), *numbers]


@case("STRIDED_SLICE")
def strided_slice(draw, types, op):
    x, beyond = some_tensor(draw, types)
    index = [draw.axis(size) if draw.chance(0.2) else some_slice(draw, size) for size in x.shape]
    if beyond:
        start = draw.int(0, len(index))
        index[start : draw.int(start, len(index))] = [...]
        index.insert(draw.int(0, len(index)), None)
        index = index[:-1] if index[-1] is ... else index
    inputs = encoded(index, types["I"])[: 8 if beyond else 6]
    return moved([x, *inputs], x, x.data[tuple(index)], beyond=beyond)


@case("TRANSPOSE")
def transpose(draw, types, op):
    x, beyond = some_tensor(draw, types, empty=True)
    if draw.chance(0.3):
        x = alike(draw, x, (draw.length(), draw.length()))
        return moved([x, None], x, x.data.T)
    order = draw.rng.permutation(x.data.ndim) - beyond * x.data.ndim
    return moved([x, ints(order)], x, x.data.transpose(order), beyond=beyond)


@case("REVERSE")
def reverse(draw, types, op):
    x, beyond = some_tensor(draw, types)
    axes = draw.rng.permutation(x.data.ndim)[: 1 + beyond] - beyond * x.data.ndim
    return moved([x, ints(axes)], x, np.flip(x.data, tuple(axes)), beyond=beyond)


@case("CHANNEL_SHUFFLE")
def channel_shuffle(draw, types, op):
    shape = list(draw.shape())
    axis, groups = draw.axis(len(shape)), draw.choice([1, 2, 3, 4, 5, 8])
    shape[axis] *= groups
    x = draw.tensor(types["T"], tuple(shape))
    return moved([x, groups, axis], x, oracle.channel_shuffle(x.data, groups, axis))


@case("TILE")
def tile(draw, types, op):
    x = draw.tensor(types["T"])
    if draw.chance():
        multiples = [draw.int(1, 3) for _ in x.shape]
    else:
        multiples = draw.shape(x.data.ndim, empty=True)
        x = alike(draw, x, tuple(draw.int(1, 2) for _ in x.shape))
    return moved([x, ints(multiples, types["I"])], x, np.tile(x.data, multiples))


@case("BROADCAST_TO")
def broadcast_to(draw, types, op):
    shape = draw.shape(draw.int(1, 5))
    own = tuple(draw.choice([1, size]) for size in shape[draw.axis(len(shape)) :])
    x = draw.tensor(types["T"], own)
    return moved([x, ints(shape, types["I"])], x, np.broadcast_to(x.data, shape))


def in_some_layout(draw, x, parameters, result, *trailing, beyond=False):
    if draw.chance():
        layout = [False] if trailing or draw.chance() else []
        return moved([x, *parameters, *layout, *trailing], x, result, beyond=beyond)
    x = x.holding(np.moveaxis(x.data, -1, 1).copy())
    return moved([x, *parameters, True, *trailing], x, np.moveaxis(result, -1, 1), beyond=beyond)


@case("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(draw, types, op):
    side = draw.int(1, 3)
    factors = (1, 1, 1, side**2) if op == "DEPTH_TO_SPACE" else (1, side, side, 1)
    x = draw.tensor(types["T"], tuple(np.multiply(draw.shape(4), factors)))
    return in_some_layout(draw, x, [side], getattr(oracle, op.lower())(x.data, side))


@case("BATCH_TO_SPACE_ND")
def batch_to_space(draw, types, op):
    beyond = draw.chance(0.3)
    batches, *rest = draw.shape(draw.int(4 - beyond, 4))
    block = [draw.int(1, 3) for _ in rest[1:]]
    x = draw.tensor(types["T"], (batches * math.prod(block), *rest))
    crops = [[beyond * draw.int(0, size - 1), beyond * draw.int(0, 1)] for size in block]
    result = oracle.batch_to_space(x.data, block, crops)
    return in_some_layout(draw, x, [ints(block)], result, *[ints(crops)] * beyond, beyond=beyond)


@case("SPACE_TO_BATCH_ND")
def space_to_batch(draw, types, op):
    beyond = draw.chance(0.3)
    x = draw.tensor(types["T"], draw.shape(draw.int(4 - beyond, 4)))
    block, paddings = [draw.int(1, 3) for _ in x.shape[2:]], []
    for size, step in zip(x.shape[1:-1], block, strict=True):
        before = draw.choice([0, 0, 1, 2])
        paddings.append([before, -(before + size) % step])
    result = oracle.space_to_batch(x.data, block, paddings, x.zero_point)
    return in_some_layout(draw, x, [ints(block), ints(paddings)], result, beyond=beyond)
