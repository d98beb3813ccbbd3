import numpy as np
import pytest
from onnx import numpy_helper

import core_ops
from tests.onnx.building import check, floats, run
from tests.support.drawing import Draw

X = floats(2, 3, 4, 5)
FAR = 2**63 - 1
seeded = pytest.mark.parametrize("seed", range(5))


def some_axes(draw, rank):
    axes = draw.rng.permutation(rank)[: draw.int(1, rank)]
    return axes - rank * draw.rng.integers(0, 2, axes.size)


@seeded
def test_slice(seed):
    draw = Draw(seed)
    axes = some_axes(draw, 4)
    starts, ends = ([draw.choice([*range(-7, 7), -FAR]) for _ in axes] for _ in range(2))
    steps = [draw.choice([1, 1, 2, -1, -3]) for _ in axes]
    check("Slice", X, *np.int64([starts, ends, axes, steps]), opset=11)
    check("Slice", X, *np.int32([[1, 0], [9, -1]]), opset=10)
    check("Slice", X, starts=starts, ends=[FAR] * len(axes), axes=list(axes % 4), opset=9)


@seeded
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(seed, mode):
    draw = Draw(seed)
    x, axes = floats(4, 5, 6), some_axes(draw, 3)
    pads = draw.rng.integers(-1 if mode == "constant" else 0, 3, 2 * axes.size)
    check("Pad", x, pads, draw.choice([None, np.float32(-2)]), axes, mode=mode, tolerance=0)


def test_an_edge_is_repeated_further_than_its_axis_is_long():
    check("Pad", floats(1, 2, 3), np.int64([9, 0, 4, 2, 7, -2]), mode="edge", tolerance=0)


def test_pad_in_old_opsets_and_of_other_types():
    check("Pad", X, pads=[0, 0, 1, 2, 0, 0, 3, 0], value=1.5, opset=9)
    check("Pad", X, pads=[0, 0, 1, 2, 0, 0, 3, 0], mode="reflect", opset=10)
    check("Pad", np.int64([[1, 2]]), np.int64([1, 0, 0, 2]), np.int64(2**50), opset=11)
    check("Pad", floats(0, 2), np.int64([1, 0, 1, 1]), opset=11)


def test_concat_and_split():
    check("Concat", X, floats(2, 0, 4, 5), floats(2, 1, 4, 5), axis=-3, variables=2)
    check("Concat", np.int64([1]), np.int64([]), np.int64([-1]), axis=0, opset=9)
    check("Split", X, axis=2, outputs=2, opset=9)
    check("Split", X, axis=-1, split=[1, 0, 4], outputs=3, opset=11)
    check("Split", X, np.int64([2, 1]), axis=1, outputs=2, opset=13)
    check("Split", X, axis=3, num_outputs=3, outputs=3, opset=18)


def test_repeating():
    check("Tile", X, np.int64([1, 2, 0, 3]))
    for shape in [2, 1, 4], [1], [], [0]:
        check("Expand", floats(3, 1), np.int64(shape), opset=9)
    check("Expand", np.True_, np.int64([2]))


def test_blocks_and_sequences():
    check("DepthToSpace", floats(2, 12, 2, 3), blocksize=2, opset=9)
    check("DepthToSpace", floats(1, 18, 2, 3), blocksize=3, mode="CRD")
    check("SpaceToDepth", floats(2, 3, 4, 6), blocksize=2)
    check("ReverseSequence", X, np.int64([1, 2, 2]))
    check("ReverseSequence", X, np.int64([3, 1]), batch_axis=0, time_axis=1)


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("k", [None, np.int64(-1), np.int64(FAR)])
def test_triangles(upper, k):
    check("Trilu", X, k, upper=upper)


def test_generating():
    check("Size", X)
    check("EyeLike", X[0, 0], k=1, dtype=7)
    for shape in [2, 3], [], [0, 2]:
        check("ConstantOfShape", np.int64(shape), variables=0, opset=9)
    check("ConstantOfShape", np.int64([2]), value=numpy_helper.from_array(np.int64([2**50])))
    for ends in np.int64([[2**40, 2**40 + 7, 3], [5, 0, -2], [5, 0, 1]]):
        check("Range", *ends)
    check("Range", *np.float32([0.5, 3, 0.1]))
    check("OneHot", np.int64([[0, -1], [7, 2]]), np.int64(4), np.float32([-1, 2]), axis=1)


@pytest.mark.parametrize("axis", [0, -1, 2])
def test_gather(axis):
    for indices in np.int64(-1), np.int32([[0, -2], [1, 1]]), np.int64([]):
        check("Gather", X, indices, axis=axis, opset=11)
    indices = np.random.default_rng(0).integers(-2, 2, (2, 2, 3, 5))
    check("GatherElements", X, indices, axis=axis)


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 2, 5), (2, 4, 5), (3, 4, 1), (3, 4, 0)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_elements_by_indices_of_any_size(shape, axis):
    x, shape = floats(3, 4, 5), np.where(np.arange(3) == axis % 3, 37, shape)
    indices = np.random.default_rng(0).integers(-3, 3, shape, np.int32)
    check("GatherElements", x, indices, axis=axis, variables=2, tolerance=0)
    if indices.size:
        indices.flat[-1] = x.shape[axis]
        with pytest.raises(core_ops.Invalid, match=f"holds {x.shape[axis]} at"):
            run("GatherElements", x, indices, axis=axis)


def test_an_index_outside_is_refused_with_its_range():
    with pytest.raises(core_ops.Invalid, match=r"holds -3 at .* from -2 to 1"):
        core_ops.run("GATHER", [X, 0, np.int64([1, -3]), 0, True], arithmetic="onnxruntime")


def test_gather_by_coordinates():
    check("GatherND", X, np.int64([[[1, -1]], [[0, 2]]]), opset=11)
    check("GatherND", X, np.int64([[[1, -1]], [[0, 2]]]), batch_dims=1)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max"])
def test_scatter(reduction, dtype):
    x, repeated = (X[0] * 9).astype(dtype), -1 if reduction == "none" else 1
    check("ScatterND", x, np.int64([[1, -1], [repeated, 3]]), x[0, :2], reduction=reduction)
    indices = np.int64([[[1, 0], [repeated, 2]]])
    check("ScatterElements", x, indices, x[:1, :2, 2:4], axis=1, reduction=reduction)


def test_scatter_in_old_opsets_and_into_images():
    check("Scatter", X[0, 0], np.int64([[3, 1]]), floats(1, 2), opset=9)
    places = np.int64([[[[5, 7], [13, 15]]]])
    check("MaxUnpool", floats(1, 1, 2, 2), places, kernel_shape=[2, 2], strides=[2, 2], opset=11)
    window = {"strides": [2, 1], "pads": [1, 0, 0, 1], "dilations": [1, 2]}
    check("Col2Im", floats(2, 12, 9), np.int64([5, 6]), np.int64([2, 3]), **window)


def test_searching():
    labels = np.int64(X[0] * 1.5)
    check("NonZero", labels, opset=9)
    check("NonZero", np.zeros(3, bool))
    check("Compress", X, np.array([True, False, True]), axis=-2, variables=2)
    check("Compress", X, X.ravel()[:50] > 0, opset=9)
    check("Unique", labels, outputs=4)
    check("Unique", labels[:1, :2], outputs=4, axis=-1, sorted=0)
