"""A row gives the same bytes alone and in a batch."""

from contextlib import suppress

import numpy as np
import onnx
import pytest

import core_ops
from core_ops import formats, ops, profiles
from core_ops.runtime.program import Program
from core_ops.schema.binding import as_operands
from core_ops.schema.forms import match
from service.engine.open_inference.rows import CHECKS, mixes_because
from tests.operations import test_every_row as every
from tests.same_bits import corpus
from tests.same_bits.jobs import digest
from tests.same_bits.networks import LARGE
from tests.service.test_rows import SELDOM_PROVED, batched

ROWS = 11  # a whole tile, and the smaller ones that finish it

# The operations that a server does not batch, by the ends of the names of the inputs with rows.
_BY_INPUTS = {
    "input": """BUCKETIZE CLAMP COMPLEX_ABS IMAG MAX_POOL_WITH_ARGMAX_2D REAL SWISH
        TRANSPOSE_CONV_3D DFT RFFT2D QUANTIZED_SOFTMAX""",
    "input _in lengths": """BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN LSTM RNN SVDF
        QUANTIZED_16BIT_LSTM QUANTIZED_16X8_LSTM QUANTIZED_LSTM STACKED_GRU STACKED_LSTM STACKED_RNN
        UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN""",
    "input grid places": "GRID_SAMPLE MAX_UNPOOL_2D",
    "input input_zero_point input_scale": "INTEGER_CONV_2D INTEGER_MATMUL",
    "boxes deltas batch_index heatmaps": """AXIS_ALIGNED_BBOX_TRANSFORM CROP_BOXES
        HEATMAP_MAX_KEYPOINT ROI_ALIGN ROI_POOLING""",
    "scores deltas image_sizes": "DETECTION_POSTPROCESSING GENERATE_PROPOSALS",
}
WITH_ROWS = {op: tuple(ends.split()) for ends, names in _BY_INPUTS.items() for op in names.split()}
# Their rows compete, or share a range, a sum or a stream of random numbers.
MIXING = """BOX_WITH_NMS_LIMIT DYNAMIC_QUANTIZE LSH_PROJECTION NON_MAX_SUPPRESSION_V5 RANDOM_BITS
    RANDOM_CLASSES RANDOM_FLOATS RANDOM_MULTINOMIAL REDUCE_WINDOW SEGMENT_REDUCE
    SUPPRESS_BY_CLASS"""


def keeps_rows_apart(plan, inputs):
    """Whether that is proved. If so, it is checked."""
    if mixes_because(plan, inputs):
        return False
    together, _ = plan.run(inputs)
    rows = range(inputs[0].shape[0])
    apart = [plan.run([x.holding(x.data[i : i + 1].copy()) for x in inputs])[0] for i in rows]
    assert digest(together) == digest(map(np.concatenate, zip(*apart, strict=True)))
    return True


def test_every_operation_that_computes_is_listed():
    """Movement and control flow round nothing, so their oracles fix their bytes."""
    exact = "core_ops.ops.movement", "core_ops.ops.control"
    computing = {
        name for name, op in ops.catalogue().items() if not op.__module__.startswith(exact)
    }
    assert not computing - {*CHECKS, *WITH_ROWS, *MIXING.split()}


def calls(op):
    """With each profile that has its own rules for the operation."""
    for row in every.rows():
        if row.values[0] == op:
            for index, (case, *call) in enumerate(every.drawn(*row.values, every.DRAWS)):
                others = corpus.distinct_profiles(op) if index < every.DRAWS // 4 else []
                yield from ((index, *call, name) for name in {case.arithmetic, *others})


@pytest.mark.same_bits
@pytest.mark.parametrize("op", CHECKS)
def test_operations_that_a_server_batches(op):
    checked = 0
    for index, inputs, outputs, arithmetic in calls(op):
        graph, late = batched(op, inputs, outputs, index, ROWS)
        with suppress(core_ops.OpserveError):
            plan = Program(graph).plan(profiles.named(arithmetic))
            checked += bool(late) and keeps_rows_apart(plan, late)
    assert checked or op in SELDOM_PROVED


def _with_rows(op, inputs, rows):
    """The inputs by name, with these of their rows, counted round and round."""
    parameters = match(ops.find(op).parsed_forms, inputs)
    named = {p.name: x for p, x in zip(parameters, as_operands(ops.find(op), inputs), strict=True)}
    flags = {key: np.asarray(x).any() for key, x in named.items() if key.endswith("_major") and x}
    is_stacked = op.startswith("STACKED")
    is_time_major = flags.get("time_major") or (is_stacked and not flags.get("batch_major"))
    for p in parameters:
        x = named[p.name]
        if x and x.size and x.rank and not p.is_value and p.name.endswith(WITH_ROWS[op]):
            axis = int(bool(is_time_major) and x.rank == 3)
            named[p.name] = x.holding(x.data.take(rows, axis, mode="wrap"))
    if op == "TRANSPOSE_CONV_3D":
        named["shape"] = [len(rows), *named["shape"].data[1:].tolist()]
    return named


def _works_along_rows(op, inputs):
    rank = np.ndim(inputs[0])
    return (op == "DFT" and rank == 2) or (op == "QUANTIZED_SOFTMAX" and inputs[2] % rank == 0)


@pytest.mark.same_bits
@pytest.mark.parametrize("op", WITH_ROWS)
def test_other_operations(op):
    checked = 0
    for _, inputs, outputs, arithmetic in calls(op):
        if _works_along_rows(op, inputs):
            continue
        with suppress(core_ops.OpserveError):
            together, *apart = (
                core_ops.run(op, _with_rows(op, inputs, rows), outputs, arithmetic=arithmetic)
                for rows in (range(ROWS), *([i] for i in range(ROWS)))
            )
            if op == "GENERATE_PROPOSALS":
                del together[2]  # the images' numbers
            for y, *rows in zip(together, *apart, strict=False):
                for axis in np.flatnonzero(np.not_equal(y.shape, rows[0].shape)):
                    assert digest([y]) == digest([np.concatenate(rows, axis)]), arithmetic
                    checked += 1
    assert checked


def _varied(x, rng):
    """Rows of the first one's elements."""
    return core_ops.tensor(rng.choice(x.ravel(), (ROWS, *x.shape[1:])))


def _for_any_batch(file, names):
    model = onnx.load_from_string(file)
    for x in model.graph.input:
        if x.name in names and x.type.tensor_type.shape.dim:
            x.type.tensor_type.shape.dim[0].dim_param = "rows"
    for y in *model.graph.output, *model.graph.value_info:
        if y.type.HasField("tensor_type"):
            y.type.tensor_type.ClearField("shape")
    return model


@pytest.mark.same_bits
@pytest.mark.parametrize("make", LARGE)
def test_networks(make):
    net, rng = make(), np.random.default_rng(0)
    file = _for_any_batch(net.file(), net.inputs).SerializeToString()
    plan, inputs = Program(formats.read(file)).plan(), net.inputs.values()
    inputs = [_varied(x, rng) for x in inputs]
    assert keeps_rows_apart(plan, inputs), mixes_because(plan, inputs)


@pytest.mark.same_bits
def test_onnx_operators():
    """The first input has the rows, and the others become constants."""
    checked, rng = set(), np.random.default_rng(0)
    for job in corpus.jobs(corpus.onnx_operators):
        (name, x), *others = job.inputs.items() or [(None, np.array([]))]
        if x.size and x.ndim:
            model = _for_any_batch(job.source, [name])
            model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in others)
            del model.graph.input[1:]
            with suppress(core_ops.OpserveError):
                plan = Program(formats.read(model.SerializeToString())).plan()
                if keeps_rows_apart(plan, [_varied(x, rng)]):
                    checked.add(job.name.split()[0])
    assert len(checked) >= 100


@pytest.mark.same_bits
def test_shared_models():
    """Those that take a batch and keep its rows apart."""
    checked, rng = [], np.random.default_rng(0)
    for job in corpus.jobs(corpus.shared_models):
        plan = Program(formats.read(job.source.read_bytes())).plan()
        arrays = job.inputs.values() if isinstance(job.inputs, dict) else job.inputs
        inputs = [
            x.holding(rng.choice(array.ravel(), (3, *array.shape[1:])))
            for x, array in zip(plan.inputs, arrays, strict=False)
        ]
        with suppress(core_ops.OpserveError):
            checked += [job.name] * keeps_rows_apart(plan, inputs)
    assert len(checked) >= 20
