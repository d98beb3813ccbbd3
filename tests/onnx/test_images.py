import numpy as np
import pytest

from tests.onnx.building import assert_same, check, check_model, floats, model, node, run
from tests.support.drawing import Draw

X, NONE = floats(2, 3, 6, 7), np.float32([])
COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(
    ("seed", "mode"), [*enumerate(["nearest"] * 4), (0, "linear"), (1, "cubic")]
)
def test_resize(mode, coordinates, seed):
    draw = Draw([seed, len(mode), len(coordinates)])
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": ROUNDINGS[seed]}
    if mode == "cubic":
        options |= {"cubic_coeff_a": draw.choice([-0.5, -0.75]), "exclude_outside": draw.int(0, 1)}
    scales = np.float32([1, 1, *(draw.choice([0.5, 0.7, 1.5, 2, 3]) for _ in range(2))])
    check("Resize", X, None, scales, mode=mode, **options)
    sizes = np.int64([draw.int(1, 15), draw.int(1, 15)])
    check("Resize", X, None, None, sizes, mode=mode, axes=[3, 2], **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_old_opsets_and_at_other_ranks(mode):
    check("Upsample", X, np.float32([1, 1, 2, 1.5]), mode=mode, opset=9)
    check("Upsample", X, scales=[1.0, 1.0, 2.0, 3.0], mode=mode, opset=7)
    check("Resize", X, np.float32([1, 1, 0.6, 2]), mode=mode, opset=10)
    check("Resize", X, NONE, np.float32([1, 1, 2, 2]), mode=mode, opset=11)
    check("Resize", X, NONE, NONE, np.int64([2, 3, 4, 9]), mode=mode, opset=11)
    check("Resize", X[0], None, np.float32([1, 1, 2.5]), mode=mode)
    check("Resize", X[None], None, np.float32([1, 1, 2, 0.5, 2]), mode=mode)


def test_resize_with_its_rarer_attributes():
    for policy in "not_larger", "not_smaller":
        check(
            "Resize", X, None, None, np.int64([4, 9]), axes=[2, 3], keep_aspect_ratio_policy=policy
        )
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 5.0}
    roi = np.float32([0, 0, 0.2, -0.1, 1, 1, 1.2, 0.7])
    check("Resize", X, roi, None, np.int64([2, 3, 5, 4]), mode="linear", **crop)
    for mode in "linear", "cubic":
        check("Resize", X, None, np.float32([1, 1, 0.5, 0.4]), mode=mode, antialias=1)
    check("Resize", np.uint8(X * 20 + 99), None, np.float32([1, 1, 2, 2]))
    check("Resize", np.int8(X * 20), None, np.float32([1, 1, 2, 2]), mode="linear")
    shifted = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    check("Resize", X, NONE, np.float32([1, 1, 1.5, 2]), opset=11, **shifted)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(mode, padding, aligned):
    options = {"padding_mode": padding, "align_corners": aligned, "variables": 2}
    check("GridSample", X, floats(2, 4, 5, 2), mode=mode, **options)
    if mode == "linear":
        check("GridSample", X, floats(2, 4, 5, 2), mode="bilinear", opset=16, **options)
        check("GridSample", X[None], floats(1, 2, 3, 4, 3), **options)


@pytest.mark.parametrize("ratio", [0, 2])
def test_boxes(ratio):
    boxes, images = (
        np.float32([[0, 0, 9, 7], [-4, 3.3, 20, 5], [2, 2, 2.5, 2.25]]),
        np.int64([1, 0, 1]),
    )
    options = {"output_height": 2, "output_width": 3, "sampling_ratio": ratio, "spatial_scale": 0.5}
    check("RoiAlign", X, boxes, images, opset=10, **options)
    check("RoiAlign", X, boxes, images, opset=16, **options)
    check("RoiAlign", X, boxes[:0], images[:0], opset=16, **options)


def test_max_roi_pool():
    rows = np.float32([[1, 0, 0, 9, 7], [0, 2.2, 3, 12, 9]])
    check("MaxRoiPool", X, rows, pooled_shape=[2, 2], spatial_scale=0.5, opset=9)


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression(centred):
    inputs = np.abs(floats(2, 40, 4)), floats(2, 3, 40)
    limits = np.int64([2**63 - 1]), np.float32([0.3]), np.float32([-0.5])
    for count in range(4):
        options = {"center_point_box": centred, "variables": 2, "opset": 11}
        check("NonMaxSuppression", *inputs, *limits[:count], **options)


@pytest.mark.parametrize("length", [None, np.int64(6), np.int64(13)])
@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 1, 0)]
)
def test_dft(length, parts, inverse, onesided):
    x = floats(2, 9, 8, parts)
    check("DFT", x, length, inverse=inverse, onesided=onesided, opset=17)
    check("DFT", x, length, np.int64(-2), inverse=inverse, onesided=onesided)


@pytest.mark.parametrize("length", [16, 6, 13, 21])
def test_a_real_signal_from_half_a_spectrum(length):
    """ONNX Runtime departs from the standard when it has to crop the spectrum."""
    x = floats(2, 9, 2)
    found = run("DFT", x, np.array(length), inverse=1, onesided=1)
    assert_same(found[..., 0], np.float32(np.fft.irfft(x @ [1, 1j], length)))


def test_stft():
    check("STFT", floats(2, 100, 1), np.int64(7), floats(20))
    check("STFT", floats(1, 64, 1), np.int64(8), None, np.int64(16), onesided=0)


def test_what_follows_suppression_has_sizes_that_depend_on_data():
    constants = {"most": np.int64([5]), "overlap": np.float32([0.4]), "least": np.float32([0.5])}
    constants |= {"box": np.int64(2), "zero": np.int64([0]), "one": np.int64([1])}
    nodes = [
        node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "least"], ["chosen"]),
        node("GatherND", ["scores", "chosen"], ["kept"]),
        node("Shape", ["kept"], ["count"]),
        node("Min", ["count", "most"], ["k"]),
        node("TopK", ["kept", "k"], ["best", "order"]),
        node("Gather", ["chosen", "box"], ["indices"], axis=1),
        node("GatherElements", ["indices", "order"], ["ranked"]),
        node("Gather", ["boxes", "ranked"], ["corners"], axis=1),
        node("Slice", ["corners", "one", "k", "one"], ["rest"]),
        node("Squeeze", ["rest", "zero"], ["rows"]),
        node("ReduceSum", ["rows", "zero"], ["total"]),
    ]
    boxes = np.abs(floats(1, 30, 4))
    feeds = [{"boxes": boxes, "scores": floats(1, 2, 30) - np.float32(by)} for by in (0, 1, 9, 0)]
    check_model(model(nodes, feeds[0], ["best", "corners", "total"], constants), *feeds)
