from tests.cases import Case, case
from tests.oracle.reduction import groups as oracle
from tests.oracle.tensors import I32


@case("SEGMENT_REDUCE")
def segments(draw, types, op):
    x, count, reducer = draw.tensor(types["T"]), draw.int(1, 5), draw.int(0, 3)
    ids = draw.output(I32).holding(draw.rng.integers(-1, count, x.shape[: draw.int(1, 2)]))
    expected = x.holding(oracle.segments(x.data, ids.data, count, reducer))
    return Case([x, ids, count, reducer], [expected], absolute=1e-60)  # +0 may stand for -0


@case("REDUCE_WINDOW")
def windows(draw, types, op):
    x = draw.tensor(types["T"], tuple(draw.int(1, 7) for _ in range(draw.int(1, 3))))
    initial, reducer = draw.tensor(x.type, (1,)), draw.int(0, 3)
    settings = [
        draw.output(I32).holding(draw.rng.integers(1, top, x.data.ndim)) for top in (4, 3, 3)
    ]
    expected = oracle.windows(x.data, initial.data, *(y.data for y in settings), reducer)
    return Case([x, initial, *settings, reducer], [x.holding(expected)])
