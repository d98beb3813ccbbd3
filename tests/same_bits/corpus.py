"""The jobs that the promise is tested on: every operation and operator, and whole models."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from core_ops import formats, profiles
from tests.onnx.published import FOLDER, random_inputs
from tests.operations import test_every_row as every
from tests.same_bits.jobs import Job
from tests.same_bits.networks import NETWORKS
from tests.same_bits.onnx_calls import UNSEEDED, other_calls
from tests.support.shared import MODELS
from tests.tflite import test_models, test_movement, test_operators, test_recurrent
from tests.tflite.samples import more_samples


def distinct_profiles(op):
    """One of each set of profiles that have the same rules for the operation."""
    fields = every.OPERATIONS[op].profile_fields
    found = {tuple(getattr(x, f) for f in fields): x.name for x in profiles.catalogue().values()}
    return list(found.values()) if fields else []


def operations():
    """Every row of types. The first draws also run under the other profiles."""
    for row in every.rows():
        op, count = row.values[0], 2 if len(row.values[1].types.get("T", ())) > 6 else every.DRAWS
        for index, (case, inputs, outputs) in enumerate(every.drawn(*row.values, count)):
            graph, late = every.as_graph(op, inputs, outputs, lambda i: i > 0)
            others = distinct_profiles(op) if index < count // 4 else []
            for name in dict.fromkeys([case.arithmetic, *others]):
                yield Job(f"{row.id} {index} {name}", graph, late, name)


def tflite_nets():
    yield from (*test_operators.NETS, *test_movement.samples(), *test_recurrent.samples())
    yield from (*test_models.recurrent_nets(), *more_samples(), test_models.looping(3))
    yield from (test_models.detector(is_regular, 4) for is_regular in (False, True))


def tflite_operators():
    for index, net in enumerate(tflite_nets()):
        feed = list(map(np.atleast_1d, net.feed))
        yield Job(f"{test_operators.name_of(net)}.tflite {index}", net.build(), feed)


def _node_tests():
    with warnings.catch_warnings(action="ignore"):
        cases = [x for x in load_model_tests(kind="node") if "expanded" not in x.name]
    for case in cases:
        values, graph = case.data_sets[0][0], case.model.graph
        if all(isinstance(x, np.ndarray | np.generic | onnx.TensorProto) for x in values):
            arrays = (
                onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
                for x in values
            )
            names = (x.name for x in graph.input)
            yield case.model.SerializeToString(), dict(zip(names, arrays, strict=False))


def onnx_operators():
    for index, (file, inputs) in enumerate([*_node_tests(), *other_calls()]):
        op = onnx.load_from_string(file).graph.node[-1].op_type
        if op not in UNSEEDED:
            yield Job(f"{op}.onnx {index}", file, inputs)


def networks():
    for make in NETWORKS:
        net = make()
        yield Job(make.__name__, net.file(), net.inputs)


def _noise(x, rng):
    shape, dtype = [size if isinstance(size, int) else 1 for size in x.shape], x.type.dtype
    if x.type.is_quantized:
        return rng.integers(*x.type.range, shape, dtype, endpoint=True)
    return np.asarray(rng.random(shape) * (1 if x.type.is_float else 2), dtype)


def shared_models():
    for path in sorted(MODELS.rglob("*.tflite")):
        rng = np.random.default_rng(0)
        inputs = formats.read(path.read_bytes()).declared_inputs.values()
        yield Job(path.name, path, [_noise(x, rng) for x in inputs])
    for path in sorted(FOLDER.glob("*.onnx")):
        yield Job(path.name, path, random_inputs(path, np.random.default_rng(0)))


GROUPS = networks, shared_models, operations, tflite_operators, onnx_operators


@cache
def jobs(*groups):
    return [job for group in groups or GROUPS for job in group()]
