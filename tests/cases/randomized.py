import math

from tests.cases import Case, case
from tests.oracle import randomized as oracle
from tests.oracle.tensors import F32, I32, I64


@case("LSH_PROJECTION")
def lsh_projection(draw, types, op):
    seeds = draw.tensor(types["T"], (draw.int(1, 3), draw.choice([1, 2, 5, 31, 32])), special=False)
    x = draw.tensor(types["X"], draw.choice([(draw.int(1, 4),), (draw.int(1, 2), draw.length())]))
    projection = draw.int(1, 3)
    weights = draw.tensor(types["T"], x.shape[:1]) if projection == 2 else None
    result = oracle.lsh_projection(seeds.data, x.data, weights and weights.data, projection)
    return Case([seeds, x, weights, projection], [draw.output(I32).holding(result)])


@case("RANDOM_MULTINOMIAL")
def random_multinomial(draw, types, op):
    x, count = draw.tensor(types["T"], draw.shape(2)), draw.int(0, 9)
    seeds = draw.tensor(I32, (2,))
    seeds.data[draw.int(0, 1)] |= 1
    result = oracle.random_multinomial(x.data, count, seeds.data)
    return Case([x, count, seeds], [seeds.holding(result)])


@case("RANDOM_FLOATS", "RANDOM_CLASSES")
def from_a_position(draw, types, op):
    seeds, position = draw.tensor(I64, (2,)), draw.output(I64).holding([draw.int(0, 2**40)])
    seeds.data[0] |= 1
    (start,), like = position.data, draw.output(types["T"])
    if op == "RANDOM_CLASSES":
        x, count = draw.tensor(F32, draw.shape(2)), draw.int(0, 9)
        inputs, result = [x, count], oracle.random_multinomial(x.data, count, seeds.data, start)
        blocks = len(x.data) * math.ceil(count / 4) * 4 * 512
    else:
        shape, is_normal = draw.shape(), draw.chance()
        inputs, size = [draw.output(I32).holding(shape), is_normal], math.prod(shape)
        result = oracle.random_floats(seeds.data, start, size, is_normal).reshape(shape)
        blocks = math.ceil(size / 4)
    expected = [like.holding(result), position.holding([start + blocks])]
    return Case([seeds, position, *inputs], expected, absolute=2e-6)


@case("RANDOM_BITS")
def philox_bits(draw, types, op):
    """Threefry is compared with LiteRT itself."""
    state, like, shape = (
        draw.tensor("TENSOR_UINT64", (draw.int(2, 3),)),
        draw.output(types["T"]),
        draw.shape(),
    )
    key, block, *stream = state.data.tolist()
    count = math.prod(shape) * like.data.itemsize // 4
    bits = oracle.random_words([key, *stream, key], block, count).view(like.data.dtype)
    after = state.data.copy()
    after[1] = (block + math.ceil(count / 4)) % 2**64
    inputs = [state, draw.output(I32).holding(shape), False]
    return Case(inputs, [state.holding(after), like.holding(bits.reshape(shape))])
