"""Data movement, on bare arrays. What NumPy has a function for needs nothing here."""

import numpy as np

from tests.oracle.tensors import QS8, QU8, half_away


def requantize_for_concatenation(x, output):
    if x.type not in (QU8, QS8) or (x.scale, x.zero_point) == (output.scale, output.zero_point):
        return x.data
    low, high = x.range
    scale = np.float32(x.scale) * (np.float32(1) / np.float32(output.scale))
    bias = np.float32(-(x.zero_point - low)) * scale
    scaled = (x.data.astype(np.float32) - low) * scale + bias
    return np.clip(half_away(scaled) + output.zero_point, low, high).astype(x.data.dtype)


def depth_to_space(x, side):
    batches, height, width, depth = x.shape
    out = np.empty((batches, height * side, width * side, depth // side**2), x.dtype)
    for index, part in enumerate(np.split(x, side**2, axis=3)):
        out[:, index // side :: side, index % side :: side] = part
    return out


def space_to_depth(x, side):
    return np.concatenate([x[:, i::side, j::side] for i, j in np.ndindex(side, side)], axis=3)


def _phases(block):
    for start in np.ndindex(*block):
        yield slice(None), *(slice(i, None, step) for i, step in zip(start, block, strict=True))


def space_to_batch(x, block, paddings, zero):
    padded = np.pad(x, [(0, 0), *paddings, (0, 0)], constant_values=zero)
    return np.concatenate([padded[phase] for phase in _phases(block)])


def batch_to_space(x, block, crops):
    parts = np.split(x, np.prod(block))
    out = np.empty((len(parts[0]), *np.multiply(x.shape[1:-1], block), x.shape[-1]), x.dtype)
    for phase, part in zip(_phases(block), parts, strict=True):
        out[phase] = part
    kept = [slice(a, size - b) for (a, b), size in zip(crops, out.shape[1:-1], strict=True)]
    return out[(slice(None), *kept)]


def channel_shuffle(x, groups, axis):
    size = x.shape[axis] // groups
    return np.take(x, [g * size + k for k in range(size) for g in range(groups)], axis)


def gather(x, axis, indices, batch_dims):
    if batch_dims == 0:
        return np.take(x, indices, axis)
    pairs = zip(x, indices, strict=True)
    return np.stack([gather(part, axis - 1, own, batch_dims - 1) for part, own in pairs])


def hashtable_lookup(lookups, keys, values):
    rows = dict(zip(keys.tolist(), values, strict=True))
    found = [rows.get(key, np.zeros_like(values[0])) for key in lookups.tolist()]
    return np.stack(found), np.isin(lookups, keys)


def one_hot(indices, depth, on, off, axis):
    return np.moveaxis(np.where(indices[..., None] == np.arange(depth), on, off), -1, axis)


def counted(start, limit, delta):
    """Each argument is a NumPy scalar of the result's type."""
    if start.dtype.kind == "i":
        return list(range(start, limit, delta))
    values = [start]
    for _ in range(int(np.ceil(abs((limit - start) / delta)))):
        values.append(values[-1] + delta)
    return values[:-1]


def scatter(x, indices, updates, combine):
    """What lies outside is left out."""
    smaller, larger = (lambda a, b: np.where(b < a, b, a)), (lambda a, b: np.where(b > a, b, a))
    function, out = [lambda a, b: b, np.add, np.multiply, smaller, larger][combine], x.copy()
    for row in np.ndindex(indices.shape[:-1]):
        place = tuple(indices[row])
        if all(0 <= i < size for i, size in zip(place, x.shape, strict=False)):
            with np.errstate(all="ignore"):
                out[place] = function(out[place], updates[row])
    return out


def reverse_sequence(x, lengths, axis, batch_axis):
    out = x.copy()
    for sequence, length in zip(np.moveaxis(out, (batch_axis, axis), (0, 1)), lengths, strict=True):
        sequence[:length] = sequence[:length][::-1].copy()
    return out


def dilate(x, dilations, value, paddings):
    for axis, (factor, (before, after)) in enumerate(zip(dilations, paddings, strict=True)):
        slices = list(np.moveaxis(x, axis, 0))
        gap = np.full(x.shape[:axis] + x.shape[axis + 1 :], value, x.dtype)
        spread = [part for own in slices for part in [*[gap] * (factor - 1), own]][factor - 1 :]
        padded = [gap] * before + spread + [gap] * after
        kept = padded[max(-before, 0) : len(padded) + min(after, 0)]
        x = np.moveaxis(np.array(kept, x.dtype).reshape(len(kept), *gap.shape), 0, axis)
    return x


def with_diagonals(matrices, diagonals):
    out = matrices.copy()
    for i in range(diagonals.shape[-1]):
        out[..., i, i] = diagonals[..., i]
    return out


def unique_slices(x, axis, sorts):
    """The distinct slices, their first places, each slice's place among them, and their counts."""
    keys = [tuple(part.ravel().tolist()) for part in np.moveaxis(x, axis, 0)]
    distinct = sorted(set(keys)) if sorts else list(dict.fromkeys(keys))
    lists = map(keys.index, distinct), map(distinct.index, keys), map(keys.count, distinct)
    firsts, *others = (np.fromiter(each, np.int64) for each in lists)
    return np.take(x, firsts, axis), firsts, *others
