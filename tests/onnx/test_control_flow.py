"""If, Loop, Scan and functions."""

import numpy as np
import pytest
from onnx import AttributeProto, helper

import core_ops
from core_ops.model.limits import Limits, limited
from tests.onnx.building import check_model, floats, graph, model, node

X, ROUND, GO_ON = floats(2, 3), np.array(0, np.int64), np.array(True)


def branch(*nodes, **constants):
    return graph(list(nodes), {}, [nodes[-1].output[0]], constants)


@pytest.mark.parametrize("varying", [False, True])
def test_if_reads_the_outer_graph_and_its_branches_differ_in_shape(varying):
    choice = node(
        "If",
        ["pick"],
        ["y"],
        then_branch=branch(node("Add", ["x", "own"], ["a"]), own=floats(3)),
        else_branch=branch(node("MatMul", ["x", "outer"], ["b"])),
    )
    feeds = [{"pick": np.array(pick), "x": X} for pick in (True, False)]
    nodes = [choice, node("Relu", ["y"], ["z"])]
    check_model(model(nodes, feeds[0], ["z"], {"outer": floats(3)}, varying=varying), *feeds)


@pytest.mark.parametrize("varying", [False, True])
def test_if_on_a_size_needs_no_python_at_run_time(varying):
    nodes = [
        node("Shape", ["x"], ["shape"], end=1),
        node("Equal", ["shape", "one"], ["is_one"]),
        node(
            "If",
            ["is_one"],
            ["y"],
            then_branch=branch(node("Squeeze", ["x", "zero"], ["a"])),
            else_branch=branch(node("Identity", ["x"], ["b"])),
        ),
        node("Transpose", ["y"], ["z"]),
    ]
    constants = {"one": np.int64([1]), "zero": np.int64([0])}
    feeds = [{"x": floats(1, 3)}, *[{"x": X}] * varying]
    loaded = check_model(model(nodes, feeds[0], ["z"], constants, varying=varying), *feeds)
    assert not loaded._plan.schedule([core_ops.tensor(floats(1, 3))]).has_late_nodes


@pytest.mark.parametrize("rounds", [1, 3, 9])
def test_loop_ends_by_its_count_or_its_condition(rounds):
    body = graph(
        [
            node("Add", ["sum", "x"], ["more"]),
            node("Concat", ["rows", "more"], ["longer"], axis=0),
            node("Less", ["i", "five"], ["again"]),
            node("Neg", ["more"], ["stacked"]),
        ],
        {"i": ROUND, "go_on": GO_ON, "sum": X, "rows": X},
        ["again", "more", "longer", "stacked"],
        varying=True,
    )
    loop = node("Loop", ["count", "start", "x", "x"], ["a", "b", "c"], body=body)
    feeds = {"count": np.array(rounds, np.int64), "start": GO_ON, "x": X}
    check_model(model([loop], feeds, ["a", "b", "c"], {"five": np.int64(5)}), feeds)


@pytest.mark.parametrize(("rounds", "varying"), [(3000, False), (5000, True), (2**62, False)])
def test_a_loop_stacks_thousands_of_outputs_within_the_limit(rounds, varying):
    nodes = [node("Add", ["v", "x"], ["w"]), node("Less", ["i", "last"], ["again"])]
    body = graph(
        [*nodes, node("Neg", ["w"], ["y"])],
        {"i": ROUND, "go_on": GO_ON, "v": X},
        ["again", "w", "y"],
    )
    loop = node("Loop", ["count", "start", "x"], ["a", "b"], body=body)
    feeds = {"count": np.array(rounds, np.int64), "start": GO_ON, "x": X}
    last = {"last": np.int64(4000 if rounds < 2**62 else 4)}
    check_model(model([loop], feeds, ["a", "b"], last, varying=varying), feeds)


def test_a_loop_without_end_is_stopped():
    nodes = [node("Identity", ["go_on"], ["again"]), node("Neg", ["v"], ["w"])]
    body = graph(nodes, {"i": ROUND, "go_on": GO_ON, "v": X}, ["again", "w"])
    loaded = core_ops.load(model([node("Loop", ["", "", "x"], ["y"], body=body)], {"x": X}, ["y"]))
    with limited(Limits(loop_seconds=0.05)), pytest.raises(core_ops.OpserveError, match="ran past"):
        loaded.run([X])


def scan_model(x, varying=False, **ways):
    nodes = [node("Add", ["sum", "slice"], ["more"]), node("Mul", ["more", "slice"], ["out"])]
    body = graph(nodes, {"sum": X, "slice": X}, ["more", "out"])
    scan = node("Scan", ["first", "x"], ["last", "y"], body=body, num_scan_inputs=1, **ways)
    feeds = {"first": X, "x": x}
    return model([scan], feeds, ["last", "y"], varying=varying), feeds


@pytest.mark.parametrize("varying", [False, True])
def test_scan(varying):
    check_model(*scan_model(floats(4, 2, 3), varying))
    ways = {"scan_input_axes": [1], "scan_input_directions": [1]}
    ways |= {"scan_output_axes": [-1], "scan_output_directions": [1]}
    check_model(*scan_model(floats(2, 5, 3), varying, **ways))


def test_a_long_scan_stays_within_the_limit_on_loops():
    check_model(*scan_model(floats(5000, 2, 3)))


def function(name, *nodes, **options):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, ["a"], ["b"], nodes, opsets, **options)


def test_functions_pass_attributes_on_and_have_defaults():
    def referring(target, name):
        target.attribute.add(name="alpha", ref_attr_name=name, type=AttributeProto.FLOAT)
        return target

    default = [helper.make_attribute("slope", 0.25)]
    functions = [
        function(
            "Inner", referring(node("LeakyRelu", ["a"], ["b"]), "alpha"), attributes=["alpha"]
        ),
        function(
            "Outer",
            referring(node("Inner", ["a"], ["b"], domain="own"), "slope"),
            attribute_protos=default,
        ),
    ]
    nodes = [
        node("Outer", ["x"], ["y"], domain="own"),
        node("Outer", ["y"], ["z"], domain="own", slope=3.0),
    ]
    check_model(model(nodes, {"x": X}, ["y", "z"], functions=functions), {"x": X})


def test_a_function_that_calls_itself_is_refused():
    call = node("F", ["a"], ["b"], domain="own")
    with pytest.raises(core_ops.OpserveError, match="nest 32 deep"):
        core_ops.load(model([call], {"a": X}, ["b"], functions=[function("F", call)]))


def test_functions_that_double_at_each_level_are_refused():
    functions = [function("F0", node("Identity", ["a"], ["b"]))]
    for level in range(1, 30):
        calls = [node(f"F{level - 1}", [x], [y], domain="own") for x, y in ("at", "tb")]
        functions.append(function(f"F{level}", *calls))
    content = model([node("F29", ["a"], ["b"], domain="own")], {"a": X}, ["b"], functions=functions)
    with pytest.raises(core_ops.OpserveError, match="expand to far more operators"):
        core_ops.load(content)
