"""core_ops.run and core_ops.validate, as the contract describes them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import core_ops
from core_ops import Invalid, NotFound

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
MAP = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)


def roi_pooling(box=(0, 0, 3, 3), image=0, **changes):
    inputs = {"input": MAP, "boxes": np.array([box], np.float32), "batch_index": [image]}
    inputs |= {"output_height": 2, "output_width": 2, "height_stride": 1, "width_stride": 1.0}
    return core_ops.run("ROI_POOLING", inputs | {"nchw": False} | changes)


def test_the_library_imports_no_web_stack():
    code = (
        "import sys, numpy, core_ops; assert 'numba' not in sys.modules;"
        "core_ops.run('ABS', [numpy.ones(1, 'f4')]);"
        "assert not {'fastapi', 'starlette', 'httpx', 'uvicorn', 'service'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["ABS", "abs", "ANEURALNETWORKS_ABS"])
@pytest.mark.parametrize(
    "form", [X, np.asfortranarray(X), X.astype(">f4"), np.repeat(X, 2, 1)[:, ::2]]
)
def test_any_spelling_and_any_memory_order(name, form):
    for _ in range(2):  # the second call may take the shortcut
        np.testing.assert_array_equal(core_ops.run(name, [form])[0], [[3, 2, 1], [0, 1, 2]])


def test_a_repeated_call_follows_its_new_arguments():
    x, narrow = np.array([300, -1], np.int32), [{"type": "TENSOR_UINT8"}]
    for _ in range(2):
        assert core_ops.run("CAST", [x, 0], narrow)[0].data.tolist() == [255, 0]
        assert core_ops.run("CAST", [x, 1], narrow)[0].data.tolist() == [44, 255]
        assert core_ops.run("CAST", [x + 1, 1], narrow)[0].data.tolist() == [45, 0]
        assert core_ops.run("CAST", [x, 0], [{"type": "TENSOR_INT8"}])[0].data.tolist() == [127, -1]
        with pytest.raises(Invalid, match="policy"):
            core_ops.run("CAST", [x, True], narrow)


def test_a_repeated_call_tells_inputs_apart_that_were_once_the_same():
    x, y = np.float32([1, 2, 3, 4, 5]), np.float32([5, 5, 5, 5, 5])
    for _ in range(5):
        assert not core_ops.run("SUB", [x, x, 0])[0].data.any()
    for _ in range(5):
        assert core_ops.run("SUB", [x, y, 0])[0].data.tolist() == [-4, -3, -2, -1, 0]


def test_a_repeated_call_follows_values_that_change_in_place():
    axes = np.int32([0])
    for axis in [0, 0, 0, 1, 1, 1, 0]:
        axes[0] = axis
        np.testing.assert_array_equal(core_ops.run("REDUCE_SUM", [X, axes, False])[0], X.sum(axis))


def test_threads_share_prepared_calls():
    def work(seed):
        x = np.random.default_rng(seed).random(50_000, np.float32)
        return all((core_ops.run("SQRT", [x])[0].data == np.sqrt(x)).all() for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_validate_needs_no_data():
    result = core_ops.validate("FLOOR", [{"type": "TENSOR_FLOAT16", "shape": [None, 4]}])
    assert (str(result.outputs[0]), result.feature_level) == ("TENSOR_FLOAT16 [?, 4]", 3)
    narrow = [{"type": "TENSOR_INT32"}]
    levels = [core_ops.validate("CAST", [X, p], narrow).feature_level for p in (0, 1, None)]
    assert levels == [3, None, 3]
    assert core_ops.validate("CAST", [X, {"type": "INT32"}], narrow).feature_level is None


def test_only_the_nnapi_arithmetic_keeps_nnapis_limits():
    x = np.zeros((1,) * 5, np.float32)
    with pytest.raises(Invalid, match="rank 4 at most") as refusal:
        core_ops.run("FLOOR", [x])
    assert refusal.value.rule == "F1"
    assert core_ops.validate("FLOOR", [x], arithmetic="litert-reference").feature_level is None


@pytest.mark.parametrize(
    ("call", "rule", "words"),
    [
        (lambda: core_ops.run("ABS", [X, X]), "G1", r"got 2 inputs; it takes 1: \(input\)"),
        (lambda: core_ops.run("ABS", {"inptu": X}), "G1", "did you mean 'input'"),
        (lambda: core_ops.run("ABS", [X], [None, None]), "G1", "got 2 outputs"),
        (lambda: core_ops.run("ABS", [None]), "G2", "omitted"),
        (lambda: core_ops.run("EXP", [X.astype("i4")]), "G3", "FLOAT32 or TENSOR_FLOAT16"),
        (lambda: core_ops.run("EXP", [1.0]), "G3", "is the number 1.0"),
        (lambda: core_ops.run("EXP", [X.astype("f8")]), "O1", "astype"),
        (lambda: core_ops.run("CAST", [X]), "G3", "declare it in `outputs`"),
        (lambda: core_ops.run("ABS", [X[:0]]), "G4", "no dimension may be 0"),
        (lambda: core_ops.run("ABS", [X], [{"type": "TENSOR_FLOAT32", "shape": [6]}]), "G5", "6"),
        (lambda: core_ops.run("ABS", [{"type": "TENSOR_FLOAT32"}]), "O6", "only metadata"),
        (lambda: core_ops.run("ABS", X), None, r"write \[x\]"),
        (lambda: core_ops.run("ABS", [X], arithmetic="xnpack"), None, "did you mean 'xnnpack'"),
        (lambda: core_ops.run("CAST", [X, 2], [{"type": "TENSOR_INT8"}]), "C1", r"1 \(WRAP\)"),
        (lambda: roi_pooling(input=MAP[0]), "R1", "rank 4"),
        (lambda: roi_pooling(batch_index=[0, 0]), "R2", "length 2"),
        (lambda: roi_pooling(output_width=0), "R3", "1 or more"),
        (lambda: roi_pooling(width_stride=np.nan), "R4", "above 0"),
        (lambda: roi_pooling(image=1), "R6", "from 0 to 0"),
        (lambda: roi_pooling(box=(0, np.nan, 1, 1)), "R7", "box 0"),
        (lambda: roi_pooling(box=(0, 0, 4.1, 1)), "R8", "width, 4"),
        (lambda: roi_pooling(box=(0, 2, 1, 1)), "R9", "y1 beyond y2"),
    ],
)
def test_a_refusal_says_what_would_be_accepted(call, rule, words):
    with pytest.raises(Invalid, match=words) as refusal:
        call()
    assert refusal.value.rule == rule


def test_a_misspelt_operation_gets_the_nearest():
    with pytest.raises(NotFound, match="did you mean 'RSQRT'"):
        core_ops.run("RSQTR", [X])


def test_many_nchw_boxes_equal_the_same_in_nhwc():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1, 9, 9, 200)).astype(np.float32)
    boxes = np.sort(rng.uniform(0, 8, (23, 2, 2)).astype(np.float32), axis=1).reshape(-1, 4)
    rest = [boxes, np.zeros(23, np.int32), 7, 7, 1.0, 1.0]
    (nhwc,) = core_ops.run("ROI_POOLING", [x, *rest, False])
    (nchw,) = core_ops.run("ROI_POOLING", [x.transpose(0, 3, 1, 2), *rest, True])
    np.testing.assert_array_equal(nchw, nhwc.data.transpose(0, 3, 1, 2))
