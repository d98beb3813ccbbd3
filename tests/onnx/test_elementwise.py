import numpy as np
import pytest

import core_ops
from tests.onnx.building import check, check_model, floats, model, node, run
from tests.support.drawing import rng

X, Y = floats(2, 3, 5), floats(3, 1)
ODD = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 1e-20, 30, -100, 1e30, np.inf, -np.inf, np.nan])


def integers(dtype, *shape):
    """Of every magnitude."""
    info = np.iinfo(dtype)
    drawn = rng().integers(info.min, info.max, shape, dtype, endpoint=True)
    return drawn >> rng().integers(0, 2, shape, dtype) * rng().integers(0, info.bits, shape, dtype)


@pytest.mark.parametrize(
    "name", ["Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean", "Less", "Greater", "PRelu"]
)
@pytest.mark.parametrize("opset", [9, 21])
def test_pairs_broadcast(name, opset):
    check(name, X, Y, opset=opset)
    check(name, floats(), floats(seed=1), opset=opset)
    check(name, floats(0, 3), floats(3), opset=opset)


@pytest.mark.parametrize("name", ["Max", "Min", "Equal", "LessOrEqual", "GreaterOrEqual"])
def test_pairs_of_odd_values(name):
    check(name, ODD[:, None], ODD, tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
@pytest.mark.parametrize(
    "name", ["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Less", "Equal", "BitwiseOr"]
)
def test_integers_are_exact(name, dtype):
    divisors = integers(dtype, 40)
    divisors[(divisors == 0) | (divisors + 1 == 0)] = 3
    check(name, integers(dtype, 9, 1), divisors)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts(dtype, direction):
    counts = np.arange(np.iinfo(dtype).bits, dtype=dtype)
    check("BitShift", integers(dtype, 5, 1), counts, direction=direction)


def test_remainders_and_powers():
    check("Mod", X * 9, Y, fmod=1)
    check("Mod", np.int64([[7], [-7]]), np.int64([2, -3]), fmod=1)
    check("Pow", np.abs(X), Y, opset=9)
    check("Pow", X, np.int64(3))
    check("Pow", np.int64([3, -2, 7]), np.int64([20, 41, 0]))
    check("Pow", np.int32([4, 9]), np.float32(0.5))


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Sinh": np.sinh,
    "Tan": np.tan,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Reciprocal": np.reciprocal,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_formulas_are_accurate_over_the_whole_range(name):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 300), 1 + np.geomspace(1e-7, 1, 20), [89.3]])
    x = np.concatenate([ODD, sizes, -sizes, 1 / sizes]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run(name, x), expected, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize(
    "name",
    [
        "Abs",
        "Ceil",
        "Cos",
        "Elu",
        "Erf",
        "Exp",
        "Floor",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "Log",
        "Mish",
        "Neg",
        "Relu",
        "Round",
        "Selu",
        "Sigmoid",
        "Sign",
        "Sin",
        "Softsign",
        "Sqrt",
        "Tanh",
        "ThresholdedRelu",
    ],
)
def test_functions(name):
    check(name, X * 3)


def test_functions_with_attributes_and_of_integers():
    check("Elu", X, alpha=-0.5, opset=9)
    check("LeakyRelu", X, alpha=2.0, opset=9)
    check("HardSigmoid", X * 4, alpha=1 / 6, beta=0.4, opset=11)
    for name in "Abs", "Sign", "Neg":
        check(name, integers(np.int64, 20))
    check("Relu", integers(np.int32, 20))


def test_clip():
    zero, six, half = np.float32([0, 6, 0.5])
    for bounds in (zero, six), (zero,), (None, half), (-half, half), (six, half), ():
        check("Clip", X * 9, *bounds)
    check("Clip", X * 9, min=0.0, max=6.0, opset=9)
    check("Clip", X, max=0.25, opset=10)
    check("Clip", integers(np.int64, 20), np.int64(-9), np.int64(2**40))


def test_tests_and_choices():
    check("IsNaN", ODD)
    for up, down in np.ndindex(2, 2):
        check("IsInf", ODD, detect_positive=up, detect_negative=down)
    for name in "And", "Or", "Xor":
        check(name, X > 0, Y > 0)
    check("Not", X > 0)
    check("Where", Y > 0, X, np.float32(-np.inf), opset=9)
    check("Where", np.True_, np.int64([2**60]), np.int64(1))


@pytest.mark.parametrize("source", [X * 100, X > 0, np.int64([2**40 + 7, -1, 300])])
@pytest.mark.parametrize("to", [1, 6, 7, 9, 10])
def test_cast(source, to):
    check("Cast", source, to=to, opset=9, tolerance=0)


def test_float16_is_rounded_after_a_chain_of_arithmetic_and_by_a_cast():
    inputs, constants = {"x": np.float16([1e-4, 3e-4])}, {"one": np.float16(1)}
    nodes = [node("Add", ["x", "one"], ["sum"]), node("Log", ["sum"], ["y"])]
    chained = check_model(model(nodes, inputs, ["y"], constants), inputs, tolerance=2e-3)
    assert np.all(chained.run(inputs)["y"])
    inputs = {"x": np.float32([1.0001])}
    nodes = [node("Cast", ["x"], ["half"], to=10), node("Cast", ["half"], ["y"], to=1)]
    assert core_ops.load(model(nodes, inputs, ["y"])).run(inputs)["y"].data == 1


def test_dropout_keeps_everything_unless_it_trains():
    check("Dropout", X, ratio=0.3, opset=10)
    check("Dropout", X, np.float32(0.3), np.False_, outputs=2)
    with pytest.raises(core_ops.Invalid, match="training_mode"):
        run("Dropout", X, np.array(0.3, np.float32), np.array(True))


def test_random_numbers_have_their_moments_and_differ_between_runs():
    like = np.zeros((100, 100), np.float32)
    normal = run("RandomNormalLike", like, mean=3.0, scale=2.0)
    uniform = run("RandomUniform", shape=like.shape, low=-1.0, high=5.0)
    moments = normal.mean(), normal.std(), uniform.mean(), uniform.std()
    np.testing.assert_allclose(moments, [3, 2, 2, 3**0.5], atol=0.2)
    loaded = core_ops.load(model([node("RandomNormal", [], ["y"], shape=[8])], {}, ["y"]))
    assert not np.array_equal(loaded.run({})["y"], loaded.run({})["y"])
    assert (run("Multinomial", np.float32([[-99, 99, -99]]), sample_size=4) == [[1] * 4]).all()
    with pytest.raises(core_ops.Invalid, match="seed"):
        run("RandomNormalLike", like, seed=1.0)
