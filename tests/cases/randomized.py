from tests.cases import Case, case
from tests.oracle import randomized as oracle
from tests.oracle.tensors import I32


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
