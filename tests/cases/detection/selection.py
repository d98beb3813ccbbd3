from tests.cases import Case, case
from tests.oracle.detection.selection import non_max_suppression
from tests.oracle.tensors import F32, I32


@case("NON_MAX_SUPPRESSION_V5")
def suppression(draw, types, op):
    count, floats, integers = draw.length(), draw.output(F32), draw.output(I32)
    boxes, scores = (
        floats.holding(draw.rng.random((count, 4))),
        floats.holding(draw.rng.random(count)),
    )
    settings = (
        draw.int(0, 12),
        draw.choice([0.125, 0.5]),
        draw.choice([0.0, 0.5]),
        draw.choice([0.0, 0.5]),
    )
    results = non_max_suppression(boxes.data, scores.data, *settings)
    expected = [
        like.holding(y) for like, y in zip((integers, floats, integers), results, strict=True)
    ]
    return Case([boxes, scores, *settings], expected, absolute=1e-6)
