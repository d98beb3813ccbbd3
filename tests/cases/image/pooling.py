from tests.cases import Case, case
from tests.oracle.image.pooling import pool


def sweep(draw, size, scheme):
    """(taps, stride, before, after), for explicit padding (0), SAME (1) or VALID (2)."""
    taps, stride = draw.int(1, size if scheme == 2 else size + 2), draw.choice([1, 1, 2, 3])
    if scheme == 0:
        before = draw.int(0, taps - 1)
        return taps, stride, before, draw.int(max(taps - size - before, 0), taps - 1)
    total = max((-(-size // stride) - 1) * stride + taps - size, 0) if scheme == 1 else 0
    return taps, stride, total // 2, total - total // 2


@case("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pooling(draw, types, op):
    batches = 0 if draw.chance(0.05) else draw.int(1, 2)
    x = draw.tensor(types["T"], (batches, draw.int(1, 5), draw.int(1, 8), draw.length()))
    scheme, activation = draw.int(0, 2), draw.choice([0, 0, 0, 1, 2, 3])
    rows, columns = sweep(draw, x.shape[1], scheme), sweep(draw, x.shape[2], scheme)
    y = pool(op, x, rows, columns, activation)
    padding = [scheme] if scheme else [*columns[2:], *rows[2:]]
    options = [*padding, columns[1], rows[1], columns[0], rows[0], activation]
    if draw.chance(0.3):
        x, y = (image.holding(image.data.transpose(0, 3, 1, 2)) for image in (x, y))
        options.append(True)
    return Case([x, *options], [y])
