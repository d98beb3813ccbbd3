"""Putting a call in other types."""

from dataclasses import replace

import numpy as np
import pytest

import core_ops
from core_ops import catalogue, ops
from core_ops.catalogue import type_choices
from core_ops.catalogue.named_call import named
from core_ops.catalogue.retyping import retyped
from core_ops.model.types import F16, F32, I32, I64, PER_CHANNEL, QS8, QU8, SYMM16, OperandType
from core_ops.wire.operands import checked

OPERATIONS = [name for name, operation in ops.catalogue().items() if not operation.example.graph]


def call_of(op, **changes):
    call = catalogue.example_call(ops.find(op))
    changes = {k: core_ops.tensor(x) if np.ndim(x) else x for k, x in changes.items()}
    return replace(call, inputs=named(call.operation, {**call.inputs, **changes}))


def real(x):
    return (np.asarray(x, float) - x.zero_point) * (x.scale or 1)


def test_every_example_binds_in_every_choice_of_types():
    count = 0
    for op in OPERATIONS:
        start = call = call_of(op)
        for types, level in type_choices.offered(ops.find(op)):
            call, _ = retyped(replace(call, profile=start.profile), types, may_run=False)
            bound = call.bound()
            for operand in filter(None, [*call.inputs.values(), *(call.outputs or ())]):
                checked(operand)
            given = [(call.parameter(name), x) for name, x in call.inputs.items()]
            given += [(call.output_parameter(i), y) for i, y in enumerate(bound.results)]
            assert all(types.get(p.type, x.type) is x.type for p, x in given), (op, types)
            assert not level or bound.level, (op, types)
            count += 1
    assert count > 600


@pytest.mark.shared
@pytest.mark.parametrize("op", OPERATIONS)
def test_every_example_runs_in_every_choice_of_types(op):
    for types, _ in type_choices.offered(ops.find(op)):
        assert retyped(call_of(op), types)[0].run()


@pytest.mark.parametrize(
    ("op", "changes", "types"),
    [
        ("ADD", {"a": np.float32([[0.1, 0.2], [0.3, 100]])}, {"T": QU8}),
        ("CONV_2D", {"bias": np.float32([10])}, {"T": QU8, "W": PER_CHANNEL}),
        ("CONV_2D", {"bias": np.float32([-3e7])}, {"T": QS8}),
        ("CONV_2D", {"bias": np.float32([10])}, {"T": SYMM16, "B": I64}),
        ("PAD_V2", {"value": -40.0}, {"T": QU8}),
        ("CONCATENATION", {}, {"T": SYMM16}),  # it copies elements, whatever their scales
        ("NEG", {}, {"T": QS8}),
        ("FILL", {"value": -0.3}, {"T": QS8}),
    ],
)
def test_the_result_stands_for_the_same_numbers(op, changes, types):
    call = call_of(op, **changes)
    (wanted,), (got,) = call.run(), retyped(call, types)[0].run()
    assert got.type is types["T"]
    assert got.scale <= np.abs(wanted).max() / 60
    np.testing.assert_allclose(real(got), wanted, atol=1.01 * got.scale, rtol=0)


@pytest.mark.parametrize("seed", range(20))
def test_a_scale_fits_its_data_and_the_elements_come_back(seed):
    rng = np.random.default_rng(seed)
    x = np.float32((rng.random(9) + rng.integers(-2, 2) / 2) * 10.0 ** rng.integers(-20, 20))
    call = call_of("TRANSPOSE", input=x.reshape(3, 3))
    for type in rng.permutation([QU8, QS8, SYMM16, F16, I32]):
        call, _ = retyped(call, {"T": type}, may_run=False)
        if type.is_quantized:
            y = call.inputs["input"]
            error = np.abs(real(y).ravel() - x).max()
            assert error <= 0.501 * y.scale <= np.abs(x).max() / type.range[1] * 1.01
            assert call.rounding()["input"] == pytest.approx(error)
    call, _ = retyped(call, {"T": F32})
    assert call.inputs["input"].data.tobytes() == x.tobytes()
    assert not call.rounding()


def test_quantized_inputs_come_back_even_if_other_scales_would_serve_better():
    x = core_ops.tensor(np.int8([-3, 100]), "TENSOR_QUANT8_ASYMM_SIGNED", scale=0.1, zero_point=40)
    there, _ = retyped(replace(call_of("NEG"), inputs={"input": x}), {"T": F32})
    back = retyped(there, {"T": QS8})[0].inputs["input"]
    assert (back.data.tolist(), back.quantization) == ([-3, 100], x.quantization)


def test_integers_keep_their_digits_or_stop_at_the_ends():
    call = call_of("CAST", input=np.int64([2**53 + 1, 2**63 - 1, -5]))
    unsigned, _ = retyped(call, {"T": OperandType.TENSOR_UINT64})
    assert unsigned.inputs["input"].data.tolist() == [2**53 + 1, 2**63 - 1, 0]
    assert unsigned.rounding() == {"input": 5}
    whole, _ = retyped(call_of("CAST", input=np.float32([2**63, -np.inf, np.nan, 2.5])), {"T": I64})
    assert whole.inputs["input"].data.tolist() == [2**63 - 1, -(2**63), 0, 2]


@pytest.mark.parametrize("op", OPERATIONS)
def test_a_layout_flag_names_the_inputs_that_it_transposes(op):
    for flag, parameter in ops.find(op).input_parameters.items():
        assert parameter.transposes or flag not in ("nchw", "time_major")
        if parameter.transposes:
            call = call_of(op)
            was_set = flag in call.inputs and bool(call.inputs[flag].data)
            changes = {flag: not was_set if parameter.type.name == "BOOL" else 1 - was_set}
            for name in parameter.transposes.keys() & call.inputs.keys():
                x, axes = call.inputs[name], np.array(parameter.transposes[name])
                axes, lead = np.argsort(axes) if was_set else axes, x.rank - len(axes)
                moved = x.data[axes] if lead < 0 else x.data.transpose(*range(lead), *axes + lead)
                changes[name] = x.holding(moved.copy())
            inputs = named(call.operation, {**call.inputs, **changes})
            after = replace(call, inputs=inputs).bound().results
            for new, old in zip(after, call.bound().results, strict=True):
                assert sorted(map(str, new.shape)) == sorted(map(str, old.shape))
