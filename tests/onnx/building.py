"""Small ONNX models, and their comparison with ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import core_ops

node = helper.make_node


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def described(name, array, varying=False):
    """With `varying`, every size is symbolic."""
    shape = [f"{name}_{axis}" for axis in range(array.ndim)] if varying else array.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def graph(nodes, inputs, outputs, constants=None, varying=False):
    """`inputs` and `constants` are arrays by name, and `outputs` are names."""
    return helper.make_graph(
        nodes,
        "graph",
        [described(name, x, varying) for name, x in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )


def model(nodes, inputs, outputs, constants=None, *, opset=21, varying=False, functions=()):
    """The bytes of a file."""
    domains = {x.domain: 1 for x in (*nodes, *functions)} | {"": opset}
    return helper.make_model(
        graph(nodes, inputs, outputs, constants, varying),
        opset_imports=[helper.make_opsetid(*entry) for entry in domains.items()],
        functions=functions,
        ir_version=10,
    ).SerializeToString()


def session(content, optimized=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(content, options)


def assert_same(ours, theirs, tolerance=1e-5):
    """Floats may differ by a share of the largest; everything else is exact."""
    ours = np.asarray(ours)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if theirs.dtype.kind != "f" or not tolerance:
        np.testing.assert_array_equal(ours, theirs)
    else:
        top = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-30))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * top)


def check_model(content, *feeds, tolerance=1e-5, optimized=False):
    """Runs a file on each dict of inputs, as ONNX Runtime does. Returns the loaded model."""
    ours, theirs = core_ops.load(content), session(content, optimized)
    for inputs in feeds:
        found = ours.run(inputs)
        for output, expected in zip(theirs.get_outputs(), theirs.run(None, inputs), strict=True):
            assert_same(found[output.name], expected, tolerance)
    return ours


def check(name, *arrays, outputs=1, opset=21, tolerance=1e-5, variables=1, **attributes):
    """One operator, three times: with constants after the first `variables` inputs, with those
    and symbolic sizes, and with every input given at run time. None omits an input."""
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(arrays) if x is not None}
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(arrays)]
    results = [f"y{i}" for i in range(outputs)]
    nodes = [node(name, names, results, **attributes)]
    for count, varying in (variables, False), (variables, True), (len(given), False):
        inputs = dict(list(given.items())[:count])
        constants = {key: x for key, x in given.items() if key not in inputs}
        content = model(nodes, inputs, results, constants, opset=opset, varying=varying)
        check_model(content, inputs, tolerance=tolerance)


def run(name, *arrays, opset=21, **attributes):
    """The result of one operator, where ONNX Runtime is no guide."""
    inputs = {f"x{i}": x for i, x in enumerate(arrays)}
    content = model([node(name, list(inputs), ["y"], **attributes)], inputs, ["y"], opset=opset)
    return np.asarray(core_ops.load(content).run(inputs)["y"])
