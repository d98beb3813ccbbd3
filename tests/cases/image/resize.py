from tests.cases import Case, case
from tests.oracle.image import resize as oracle


@case("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(draw, types, op):
    batches = 0 if draw.chance(0.05) else draw.int(1, 2)
    x = draw.tensor(types["T"], (batches, draw.int(2, 6), draw.int(1, 9), draw.length()))
    height, width = draw.int(1, 9), draw.int(1, 20)
    size = [width, height]
    if draw.chance(0.3):
        size = [draw.choice([1.0, 1.75, 3.0]), draw.choice([0.5, 1.25, 2.0])]
        width, height = int(x.shape[2] * size[0]), int(x.shape[1] * size[1])
    flags = draw.choice([(False, False), (True, False), (False, True)])
    y = (oracle.bilinear if op == "RESIZE_BILINEAR" else oracle.nearest)(x, height, width, *flags)
    nchw = draw.chance(0.3)
    if nchw:
        x, y = (image.holding(image.data.transpose(0, 3, 1, 2)) for image in (x, y))
    return Case([x, *size, nchw, *(flags if any(flags) else ())], [y])
