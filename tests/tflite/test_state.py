"""Variables over a sequence of calls, against one LiteRT interpreter."""

from dataclasses import replace

import numpy as np
import pytest

import core_ops
from core_ops import Invalid, formats
from tests.oracle.tensors import SYMM16, Tensor
from tests.support.litert import interpreter, invoke
from tests.tflite import streaming, test_models
from tests.tflite.models import Fed, Net, assert_same, bias_for, f32, i32, real, s8, truths, u8
from tests.tflite.streaming import accumulate, assign, handle, initialize, read, resource
from tests.tflite.test_models import small, subgraph


def scalar_total():
    net = Net()
    initialize(net, total=real(1))
    return net.giving(accumulate(net, handle(net, "total"), Fed(real(2)), real(0)))


def growing():
    net, x = Net(), f32(1, 2)
    initialize(net, rows=f32(1, 2))
    before = read(net, handle(net, "rows"), real(0))  # of unknown rank, so that LiteRT resizes it
    both = net.add("CONCATENATION", [before, Fed(x)], f32(2, 2), "Concatenation")
    assign(net, handle(net, "rows"), both)
    return net.giving(both)


def cell_in_a_loop():
    """A subgraph's variable tensor lasts from round to round, and not from call to call."""
    net, x, count = Net(), f32(2, 4), i32([0])
    more = subgraph(net, lambda n, y: net.add("LESS", [n, i32([3])], truths(1)), count, x)

    def body(n, y):
        inputs = [y, small(4, 4), small(4, 4), small(4), net.state(x)]
        cell = net.add("RNN", inputs, x, "RNN", fusedActivationFunction=test_models.TANH)
        return [net.add("ADD", [n, i32([1])], count, "Add"), cell]

    indices = {"condSubgraphIndex": more, "bodySubgraphIndex": subgraph(net, body, count, x)}
    return net.giving(net.add("WHILE", [Fed(count), Fed(x)], [count, x], "While", **indices))


def basic_lstm():
    """Its kernel copies two outputs back into the variable tensors among its inputs."""
    net, x, h = Net(), u8(2, 5, scale=2**-7, zero_point=128), u8(2, 3, scale=2**-7, zero_point=128)
    cell, weights = Tensor(SYMM16, np.zeros((2, 3), np.int16), 2.0**-11), u8(12, 8, scale=2**-6)
    inputs = [Fed(x), net.state(h), weights, bias_for(x, weights, 12), net.state(cell)]
    outputs = [h, cell, x, replace(cell, scale=2.0**-12)]
    options = {"kernelType": 1, "fusedActivationFunction": test_models.TANH}
    return net.giving(net.add("LSTM", inputs, outputs, "LSTM", **options)[:2])


NETS = {
    "basic lstm": basic_lstm(),
    "total": streaming.running_total(),
    "window": streaming.window(f32(1, 3), f32(4, 3)),
    "int8 window": streaming.window(s8(1, 3), s8(4, 3)),
    "if": streaming.branching(),
    "while": streaming.looping(),
    "scalar": scalar_total(),
    "growing": growing(),
    "cell in a loop": cell_in_a_loop(),
    "int8 lstm": test_models.int8_lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", False, False),
    **{f"recurrent {i}": net for i, net in enumerate(test_models.recurrent_nets())},
}


def feeds(net, count=5):
    rng = np.random.default_rng(1)
    for step in range(count):
        yield [
            np.array([step % 3 != 1])
            if x.dtype == bool
            else rng.permuted(x.ravel()).reshape(x.shape)
            for x in net.feed
        ]


def arrays(outputs):
    return [np.asarray(y) for y in outputs.values()]


@pytest.mark.parametrize("name", NETS)
def test_a_session_follows_litert(name):
    net = NETS[name]
    model, litert = core_ops.load(net.build()), interpreter(net.build())
    calls = [(feed, invoke(litert, feed)) for feed in feeds(net)]
    session = model.session()
    for _ in range(2):
        for feed, want in calls:
            assert_same(arrays(session.run(feed)), want)
            assert_same(arrays(model.run(calls[0][0])), calls[0][1])
        session.reset()


def test_sessions_are_apart_and_a_refusal_changes_none():
    model, x = core_ops.load(streaming.running_total().build()), np.float32([1, 1])
    first, second = model.session(), model.session()
    np.asarray(arrays(first.run([x]))[0])[...] = 0
    with pytest.raises(Invalid, match="shape"):
        first.run([np.float32([1, 1, 1])])
    assert arrays(second.run([x]))[0].tolist() == [11, 42]
    assert arrays(first.run([x]))[0].tolist() == [12, 44]


def test_the_state_is_listed_without_what_never_changes():
    data = streaming.running_total().build()
    assert {k: str(x) for k, x in core_ops.load(data).state.items()} == {
        "total": "TENSOR_FLOAT32 [2]"
    }
    report = formats.inspect(data)
    assert report["state"] == [{"name": "total", "type": "TENSOR_FLOAT32", "shape": [2]}]
    assert len(report["tensors"]) == len(streaming.running_total().graph.tensors)


def test_a_model_without_state_has_sessions_too():
    model = core_ops.load(streaming.classifier().build())
    x = f32(1, 1, 1, 3).data
    assert model.state == {}
    np.testing.assert_array_equal(arrays(model.session().run([x]))[0], x[0, 0])


def test_keeping_a_sequences_last_state_does_not_raise_the_feature_level():
    assert core_ops.load(NETS["recurrent 0"].build()).feature_level == 3


def test_a_variable_with_no_initial_value_starts_from_zero_and_says_so():
    net, x = Net(), real([1, 2])
    model = core_ops.load(net.giving(accumulate(net, handle(net, "v"), Fed(x), x)).build())
    assert arrays(model.run([x.data]))[0].tolist() == [1, 2]
    assert "'v' has no initial value" in model.warnings[0]


def late_initialization(net, x):
    y = accumulate(net, handle(net, "v"), Fed(x), x)
    initialize(net, v=x)
    return y


def two_types(net, x):
    initialize(net, v=i32([1, 2]))
    return accumulate(net, handle(net, "v"), Fed(x), x)


def given_handle(net, x):
    net.graph.inputs.append(resource(net))
    return read(net, net.graph.inputs[0], x)


def chosen_handle(net, x):
    a, b = (subgraph(net, lambda name=name: handle(net, name)) for name in "ab")
    condition, chosen = net.place(Fed(truths(1))), resource(net)
    net.operator("IF", [condition], [chosen], "IfOptions", thenSubgraphIndex=a, elseSubgraphIndex=b)
    return read(net, chosen, x)


def misstated_shape(net, x):
    initialize(net, v=x)
    before = read(net, handle(net, "v"), x)
    assign(net, handle(net, "v"), net.add("CONCATENATION", [before, Fed(x)], x, "Concatenation"))
    return before


def unsupported_initialization(net, x):
    initialize(net, v=lambda: net.custom("FlexRestore", [], x, b""))
    return accumulate(net, handle(net, "v"), Fed(x), x)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (late_initialization, "CALL_ONCE .* must come before any use"),
        (two_types, "FLOAT32 elsewhere, and INT32 here"),
        (given_handle, "does not come from a VAR_HANDLE"),
        (chosen_handle, "not known until the model runs"),
        (misstated_shape, r"'v': its shape would change from \[2\] to \[4\]"),
        (unsupported_initialization, "CALL_ONCE's subgraph 1: .*FlexRestore"),
    ],
)
def test_what_cannot_be_followed_is_refused(write, cause):
    net = Net()
    with pytest.raises(Invalid, match=cause):
        core_ops.load(net.giving(write(net, f32(2))).build())


@pytest.mark.parametrize("name", ["window", "int8 window", "while", "recurrent 0", "int8 lstm"])
def test_a_later_call_is_traced_and_compared_from_its_own_state(name, tmp_path):
    model = core_ops.load(NETS[name].build())
    tracing, running = model.session(), model.session()
    for feed in feeds(NETS[name], 3):
        traced, outputs = tracing.trace(feed), running.run(feed)
        assert_same([np.asarray(traced[key]) for key in outputs], arrays(outputs))
    for target in tmp_path / "trace", tmp_path / "trace.npz":
        traced.save(target)
        report = core_ops.compare(model, target)
        assert {layer["verdict"] for layer in report["layers"]} <= {"exact", "unchecked"}
        assert report["faults"] == []


def test_a_devices_read_of_a_variable_stands_for_its_state():
    net = NETS["int8 window"]
    litert = interpreter(net.build(), keep_tensors=True)
    for feed in feeds(net, 3):
        invoke(litert, feed)
    written = [operator.outputs[0] for operator in net.graph.operators[2:5]]
    dump = {index: litert.get_tensor(index) for index in (*net.graph.inputs, *written)}
    assert core_ops.compare(net.build(), dump)["faults"] == []
    dump[written[2]] = dump[written[2]] // 2
    assert [x["op"] for x in core_ops.compare(net.build(), dump)["faults"]] == ["SLICE"]


def test_a_dump_without_state_says_what_was_assumed():
    model, (feed,) = core_ops.load(NETS["recurrent 0"].build()), feeds(NETS["recurrent 0"], 1)
    scratch = {len(NETS["recurrent 0"].graph.tensors): np.ones(7)}  # as LiteRT numbers it
    report = core_ops.compare(model, {**model.trace(feed), **scratch})
    assert report["faults"] == []
    assert "started from the initial state" in report["assumptions"][0]
