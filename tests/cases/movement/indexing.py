"""Gathering, scattering and generating."""

import numpy as np

from tests.cases import Case, case
from tests.cases.movement import alike, ints, moved, some_scalar, some_tensor
from tests.oracle import movement as oracle
from tests.oracle.tensors import BOOL8, DTYPES, F32, I32, I64, QU8, Tensor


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
