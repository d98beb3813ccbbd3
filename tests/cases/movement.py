"""Each case stays within NNAPI, or else uses what only LiteRT takes and says so."""

import math

import numpy as np

from tests.cases import Case, case
from tests.oracle import movement as oracle
from tests.oracle.tensors import BOOL8, DTYPES, F32, I32, I64, QU8, Tensor


def ints(values, type=I32):
    return Tensor(type, np.array(values, DTYPES[type]))


def moved(inputs, like, *results, beyond=False):
    expected = [like.holding(np.atleast_1d(result)) for result in results]
    return Case(inputs, expected, arithmetic="litert-reference" if beyond else "nnapi")


def some_tensor(draw, types, *, empty=False):
    """A tensor, and whether the case may go beyond NNAPI."""
    beyond = draw.chance(0.3)
    shape = draw.shape(draw.int(1, 6 if beyond else 4), empty=empty)
    return draw.tensor(types["T"], shape), beyond


def alike(draw, x, shape):
    return x.holding(draw.tensor(x.type, shape).data)


def some_axis(draw, rank, negative):
    return draw.int(-rank if negative else 0, rank - 1)


def some_scalar(draw, types):
    """A scalar of the row's type, and the element that it makes."""
    value = draw.tensor(types["S"], (1,)).data.reshape(())
    return value.item(), value.astype(DTYPES[types["T"]])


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


def from_end(draw, indices, limits):
    """The same places, about half of them by a negative index."""
    return indices - np.multiply(limits, draw.rng.integers(0, 2, indices.shape))


@case("GATHER")
def gather(draw, types, op):
    x, beyond = some_tensor(draw, types)
    axis = draw.int(0, x.data.ndim - 1)
    batches = draw.int(0, axis) * beyond
    own = [draw.int(1, 5) for _ in range(draw.int(1, 2))]
    indices = ints(draw.rng.integers(0, x.shape[axis], (*x.shape[:batches], *own)), types["I"])
    inputs = [x, axis - draw.choice([0, x.data.ndim]), indices]
    inputs += [draw.choice([batches, -len(own) or batches])] * beyond
    result = oracle.gather(x.data, axis, indices.data, batches)
    if beyond and draw.chance():
        inputs[2:] = indices.holding(from_end(draw, indices.data, x.shape[axis])), inputs[3], True
    return moved(inputs, draw.output(x.type), result, beyond=beyond)


@case("GATHER_ND")
def gather_nd(draw, types, op):
    x, _ = some_tensor(draw, types)
    count = draw.int(0, max(x.data.ndim - 1, 0)) * draw.chance()
    batches, limits = x.shape[:count], x.shape[count:][: draw.int(1, x.data.ndim)]
    indices = draw.rng.integers(0, limits, (*batches, *[3] * draw.int(0, 2), len(limits)))
    result = np.empty(indices.shape[:-1] + x.shape[count + len(limits) :], x.data.dtype)
    for batch in np.ndindex(batches):
        result[batch] = x.data[batch][tuple(np.moveaxis(indices[batch], -1, 0))]
    if is_signed := draw.chance():
        indices = from_end(draw, indices, limits)
    return moved([x, ints(indices, types["I"]), count, is_signed], x, result)


@case("EMBEDDING_LOOKUP")
def embedding_lookup(draw, types, op):
    values = draw.tensor(types["T"], draw.shape(draw.int(2, 5)))
    lookups = ints(draw.rng.integers(0, len(values.data), draw.length()))
    return moved([lookups, values], values, values.data[lookups.data])


@case("HASHTABLE_LOOKUP")
def hashtable_lookup(draw, types, op):
    keys = np.unique(draw.tensor(I32, (draw.length(),)).data)
    values = draw.tensor(types["T"], (len(keys), *draw.shape()[:-1]))
    lookups = draw.rng.choice([*keys, *draw.tensor(I32, keys.shape).data], draw.length())
    rows, hits = oracle.hashtable_lookup(lookups, keys, values.data)
    expected = [values.holding(rows), Tensor(QU8, hits.astype(np.uint8), 1.0)]
    return Case([ints(lookups), ints(keys), values], expected)


@case("FILL")
def fill(draw, types, op):
    shape, (value, filler) = draw.shape(empty=True), some_scalar(draw, types)
    return moved([ints(shape, types["I"]), value], draw.output(types["T"]), np.full(shape, filler))


@case("RANGE")
def count(draw, types, op):
    type, sign = types["T"], draw.choice([1, -1])
    start, delta = draw.rng.uniform(-1e3, 1e3), sign * draw.rng.uniform(1, 7)
    limit = start + sign * draw.choice([0, 1, 30, 500])
    inputs = [ints([value], type) for value in (start, limit, delta)]
    return moved(inputs, inputs[0], oracle.counted(*(x.data[0] for x in inputs)))


@case("ONE_HOT")
def one_hot(draw, types, op):
    depth = draw.int(0, 9)
    indices = ints(draw.rng.integers(-1, depth + 1, draw.shape()), types["I"])
    on = draw.tensor(types["T"], (1,))
    off = on.holding(~on.data) if on.type == BOOL8 else alike(draw, on, (1,))
    axis = draw.axis(indices.data.ndim + 1)
    result = oracle.one_hot(indices.data, depth, on.data, off.data, axis)
    return moved([indices, depth, on, off, axis], on, result)


def some_box(draw, shape):
    size = [draw.int(min(length, 1), length) for length in shape]
    start = [draw.int(0, length - own) for length, own in zip(shape, size, strict=True)]
    return start, size, tuple(slice(at, at + own) for at, own in zip(start, size, strict=True))


@case("DYNAMIC_SLICE")
def dynamic_slice(draw, types, op):
    x, _ = some_tensor(draw, types, empty=True)
    start, size, box = some_box(draw, x.shape)
    return moved([x, ints(start, types["I"]), ints(size, types["I"])], x, x.data[box])


@case("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(draw, types, op):
    x, _ = some_tensor(draw, types, empty=True)
    start, size, box = some_box(draw, x.shape)
    update, result = alike(draw, x, tuple(size)), x.data.copy()
    result[box] = update.data
    for axis, part in enumerate(box):  # a start beyond either end is clamped to it
        start[axis] += 2**30 * draw.choice([-(part.start == 0), part.stop == x.shape[axis]])
    return moved([x, update, ints(start, types["I"])], x, result)


@case("SCATTER_ND")
def scatter_nd(draw, types, op):
    x, skips = some_tensor(draw, types)[0], draw.chance(0.3)
    limits = np.array(x.shape[: draw.int(0, x.data.ndim)], int)
    rows = [draw.int(1, 4) for _ in range(draw.int(0, 2))]
    indices = draw.rng.integers(-skips, limits + skips, (*rows, len(limits)))
    updates = alike(draw, x, (*rows, *x.shape[len(limits) :]))
    can_combine = x.data.dtype.name in ("float32", "bool", "int8", "uint8", "int32", "int64")
    combine = draw.int(0, 4) * can_combine
    result = oracle.scatter(x.data, indices, updates.data, combine)
    if is_signed := not skips and draw.chance():
        indices = from_end(draw, indices, limits)
    return moved([x, ints(indices, types["I"]), updates, combine, skips, is_signed], x, result)


@case("REVERSE_SEQUENCE")
def reverse_sequence(draw, types, op):
    x = draw.tensor(types["T"], draw.shape(draw.int(2, 4)))
    axis, batch_axis = draw.rng.permutation(x.data.ndim)[:2].tolist()
    lengths = ints(draw.rng.integers(0, x.shape[axis] + 1, x.shape[batch_axis]), types["I"])
    result = oracle.reverse_sequence(x.data, lengths.data, axis, batch_axis)
    return moved([x, lengths, axis, batch_axis], x, result)


@case("MATRIX_DIAG")
def matrix_diag(draw, types, op):
    x = draw.tensor(types["T"], (*draw.shape()[1:3], draw.int(1, 9)))
    zeros = np.zeros((*x.shape, x.shape[-1]), x.data.dtype)
    return moved([x], x, oracle.with_diagonals(zeros, x.data))


@case("MATRIX_SET_DIAG")
def matrix_set_diag(draw, types, op):
    x = draw.tensor(types["T"], draw.shape(draw.int(2, 4)))
    diagonals = alike(draw, x, (*x.shape[:-2], min(x.shape[-2:])))
    return moved([x, diagonals], x, oracle.with_diagonals(x.data, diagonals.data))


@case("DILATE")
def dilate(draw, types, op):
    x, pads = draw.tensor(types["T"]), draw.chance(0.7)
    value, dilations = alike(draw, x, (1,)), [draw.int(1, 3) for _ in x.shape]
    paddings = [[pads * draw.int(-(size // 2), 2) for _ in range(2)] for size in x.shape]
    result = oracle.dilate(x.data, dilations, value.data[0], paddings)
    return moved([x, ints(dilations), value, *[ints(paddings)] * pads], x, result)


@case("BITCAST")
def bitcast(draw, types, op):
    names = ["TENSOR_UINT8", "TENSOR_INT16", "TENSOR_UINT32", I32, I64]
    own, new = draw.choice([*names, F32]), draw.choice(names)
    shape, ratio = draw.shape(), DTYPES[new].itemsize / DTYPES[own].itemsize
    x = draw.tensor(own, (*shape, int(ratio)) if ratio > 1 else shape)
    result = np.frombuffer(x.data.tobytes(), DTYPES[new])
    return Case(
        [x], [Tensor(new, result.reshape((*shape, int(1 / ratio)) if ratio < 1 else shape))]
    )


@case("BROADCAST_ARGS")
def broadcast_args(draw, types, op):
    shape = draw.shape(empty=True)
    pair = [[draw.choice([1, n]) for n in shape[draw.int(0, len(shape)) :]] for _ in range(2)]
    inputs = [ints(own, types["I"]) for own in pair]
    return moved(inputs, inputs[0], np.broadcast_shapes(*pair))


@case("WHERE")
def where(draw, types, op):
    x, _ = some_tensor(draw, types, empty=True)
    x.data[draw.rng.random(x.shape) < 0.5] = 0
    found = [place for place in np.ndindex(x.shape) if x.data[place] != 0]
    return Case([x], [ints(np.reshape(found, (len(found), x.data.ndim)), I64)])


@case("UNIQUE")
def unique(draw, types, op):
    x = draw.tensor(types["T"], (draw.length(),), special=False)
    x = x.holding(draw.rng.choice(x.data, x.shape))
    distinct = list(dict.fromkeys(x.data))
    positions = ints([distinct.index(element) for element in x.data], draw.choice([I32, I64]))
    return Case([x], [x.holding(distinct), positions])


@case("UNIQUE_SLICES")
def unique_slices(draw, types, op):
    shape = [draw.int(1, 2) for _ in range(draw.int(1, 3))]
    shape[axis := draw.axis(len(shape))] = draw.length()
    x, sorts = draw.tensor(types["T"], (3,), special=False), draw.chance()
    x = x.holding(draw.rng.choice(x.data, shape))
    found, *lists = oracle.unique_slices(x.data, axis, sorts)
    return Case([x, axis, sorts], [x.holding(found), *(ints(each, I64) for each in lists)])
