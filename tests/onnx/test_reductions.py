import numpy as np
import pytest

from tests.onnx.building import assert_same, check, floats, run

X = floats(2, 3, 4, 5)
TIES = np.int64(X * 2)
FOLDS = ["Sum", "Prod", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


@pytest.mark.parametrize("name", [f"Reduce{fold}" for fold in FOLDS])
def test_folds(name):
    x = np.abs(X) if name == "ReduceLogSum" else X
    check(name, x, opset=9)
    check(name, x, axes=[-1, 1], keepdims=0, opset=11)
    check(name, x, np.int64([0, -2]), opset=18)
    check(name, x, np.int64([]), keepdims=0, opset=18)
    check(name, x[0, 0, 0, 0], opset=18)


@pytest.mark.parametrize("name", ["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceL1"])
def test_folds_of_integers_and_of_nothing(name):
    check(name, TIES, np.int64([1]))
    check(name, floats(2, 0), np.int64([1]))
    check(name, X, np.int64([]), noop_with_empty_axes=1)


def test_nan_passes_through_a_search():
    x = np.float32([[1, np.nan, 2], [3, 4, 5], [np.nan, 0, 1]])
    for name, fold in ("ReduceMax", np.max), ("ReduceMin", np.min):
        assert_same(run(name, x, np.int64([1]), keepdims=0), fold(x, 1))


def test_infinities_stay():
    x = np.float32([[-np.inf, -np.inf], [np.inf, np.inf], [1000, 1001]])
    for name in "ReduceMax", "ReduceMin":
        check(name, x, np.int64([1]))
    check("ReduceLogSumExp", x[::2], np.int64([1]))


@pytest.mark.parametrize("name", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("x", [X, np.int32(TIES)])
def test_searches(name, x):
    check(name, x, opset=9)
    check(name, x, axis=-2, keepdims=0, select_last_index=1)


@pytest.mark.parametrize("x", [X, TIES, np.float32(TIES)])
def test_top_k(x):
    check("TopK", x, np.int64([2]), outputs=2, axis=1, largest=0, tolerance=0)
    check("TopK", x, np.int64([5]), outputs=2, opset=11, tolerance=0)


def test_top_k_in_opset_9():
    check("TopK", X, k=3, outputs=2, opset=9)


@pytest.mark.parametrize("name", ["CumSum", "CumProd"])
@pytest.mark.parametrize(("exclusive", "reverse"), list(np.ndindex(2, 2)))
def test_running(name, exclusive, reverse):
    for x in X, TIES:
        check(name, x, np.int32(-1), exclusive=exclusive, reverse=reverse, opset=26)


@pytest.mark.parametrize("name", ["LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_rows(name, opset):
    check(name, X, opset=opset)
    check(name, X, axis=-2, opset=opset)


def test_norms():
    for p in 1, 2:
        check("LpNormalization", np.float32(TIES), p=p, axis=0)
        check("GlobalLpPool", X, p=p + 1, opset=9)
        check(
            "LpPool", X, p=p + 1, kernel_shape=[2, 3], strides=[2, 1], pads=[1, 0, 0, 2], opset=18
        )
    for x in X, X[0]:
        check("InstanceNormalization", x, *floats(2, x.shape[1]), epsilon=0.1, opset=9)
    check("GroupNormalization", floats(2, 6, 3, 3), *floats(2, 6), num_groups=2)
    check("LRN", floats(2, 7, 3, 3), size=5, alpha=0.5, bias=2.0, opset=9)


def test_an_even_window_of_channels():
    """ONNX Runtime refuses it."""
    x = floats(2, 7, 3)
    sums = np.stack([(x[:, max(c - 1, 0) : c + 3] ** 2).sum(1) for c in range(7)], 1)
    assert_same(run("LRN", x, size=4, alpha=2.0), x / (1 + sums / 2) ** 0.75)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk->...ki", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("i,j->ji", [(2,), (3,)]),
        ("i,i", [(4,), (4,)]),
        ("ab,bc,cd->da", [(2, 3), (3, 4), (4, 5)]),
        ("ab,ab,ab->b", [(2, 3), (2, 3), (2, 3)]),
        ("abc,bd->d", [(2, 3, 4), (3, 5)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("iji", [(3, 2, 3)]),
        ("ba", [(2, 3)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    arrays = [floats(*shape, seed=i) for i, shape in enumerate(shapes)]
    check("Einsum", *arrays, equation=equation)
