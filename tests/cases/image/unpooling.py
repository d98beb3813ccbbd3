from tests.cases import Case, case
from tests.oracle.image import unpooling as oracle
from tests.oracle.tensors import F32


@case("MAX_POOL_WITH_ARGMAX_2D", "MAX_UNPOOL_2D")
def tiles(draw, types, op):
    x = draw.tensor(F32, (draw.int(1, 2), draw.int(1, 7), draw.int(1, 7), draw.length()))
    height, width, padding = draw.choice([1, 2]), draw.choice([2, 3]), draw.choice([1, 2])
    if op == "MAX_UNPOOL_2D":
        places = x.holding(draw.rng.integers(0, height * width, x.shape) + 0.1)
        return Case(
            [x, places, width, height],
            [x.holding(oracle.unpool(x.data, places.data, height, width))],
        )
    expected = [*map(x.holding, oracle.pool(x.data, height, width, padding == 1))]
    return Case([x, width, height, padding], expected, absolute=1e-60)  # +0 may stand for -0
