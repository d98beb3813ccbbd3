"""The operand rules, and input as people send it."""

import base64
import dataclasses
import json
import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import core_ops
from core_ops import Invalid, Malformed, TooLarge, wire
from core_ops.model.limits import Limits, limited
from tests.oracle.elementwise.cast import nearest
from tests.oracle.tensors import DTYPES

F32 = {"type": "TENSOR_FLOAT32", "shape": [2]}
QU8 = {"type": "TENSOR_QUANT8_ASYMM", "shape": [2], "scale": 0.5}
CHANNELS = {"type": "TENSOR_QUANT8_SYMM_PER_CHANNEL", "shape": [2, 3], "channel_dim": 0}
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def parse(raw):
    return wire.parse_operand(raw, "x")


@pytest.mark.parametrize(
    ("raw", "rule", "words"),
    [
        ({"type": "TENSOR_FLAOT32"}, "O1", "did you mean 'TENSOR_FLOAT32'"),
        ({"type": "TENSOR_OEM_BYTE"}, "O1", "no operand type"),
        ({"type": 3}, "O1", "not a string"),
        ({"shape": [1]}, "O1", "'type' is missing"),
        ({"typ": "INT32"}, None, "did you mean 'type'"),
        (QU8 | {"zeropoint": 1}, None, "did you mean 'zero_point'"),
        (QU8 | {"scale": 1e-50}, "O2", "above 0"),
        (QU8 | {"scale": "NaN"}, "O2", "above 0"),
        (QU8 | {"scale": 1e39}, "O2", "finite"),
        (QU8 | {"scale": True}, None, "'scale'"),
        (F32 | {"scale": 1}, "O2", "no scale"),
        ({"type": "TENSOR_INT32", "scale": -1}, "O2", "0 or more"),
        (QU8 | {"zero_point": 256}, "O3", "0 to 255"),
        (QU8 | {"zero_point": 1.5}, None, "'zero_point'"),
        (QU8 | {"type": "TENSOR_QUANT8_SYMM", "zero_point": 1}, "O3", "no zero_point"),
        (QU8 | {"channel_dim": 0}, "O4", "only for"),
        (CHANNELS, "O4", "needs both"),
        (CHANNELS | {"channel_scales": [1]}, "O4", "dimension 0 has 2"),
        (CHANNELS | {"channel_scales": [1, 0]}, "O4", "above 0"),
        (CHANNELS | {"channel_scales": [1, 1], "channel_dim": 2}, "O4", "below the rank 2"),
        (CHANNELS | {"channel_scales": [1, 1], "shape": [None, 3]}, "O4", "known"),
        ({"type": "INT32", "shape": [1], "value": 1}, "O5", "scalar"),
        (F32 | {"shape": [-1]}, "O5", "negative"),
        (F32 | {"shape": [None], "values": [1]}, "O5", "no unknown dimension"),
        ({"type": "TENSOR_FLOAT32", "values": [1]}, "O5", "needs a `shape`"),
        (F32 | {"rank": 0}, "O5", "`rank` is 0"),
        (F32 | {"values": [1]}, "O6", "needs 2"),
        (F32 | {"values": [1, "2"]}, "O6", "element 1 is a string"),
        (F32 | {"values": [1, None]}, "O6", "element 1 is null"),
        (F32 | {"values": [[1], 2]}, "O6", "ragged"),
        (F32 | {"shape": [1, 2], "values": [[1], [2]]}, "O6", r"nested as \[2, 1\]"),
        (F32 | {"values": [1, 2], "data": ""}, "O6", "both"),
        (F32 | {"data": [1, 2]}, "O6", "`values` a list"),
        (F32 | {"data": "A" * 22}, "O6", "has 16 bytes.*needs 8.*float64"),
        (F32 | {"data": "AAAAAA=="}, "O6", "has 4 bytes.*needs 8.*TENSOR_FLOAT16"),
        (F32 | {"data": "AAAA*AAAAAA="}, "O6", "character 4"),
        (F32 | {"data": "AAAAéAAAAAA="}, "O6", "character 4"),
        (F32 | {"data": "AA==AAAAAAAA"}, "O6", "'=' before its end"),
        (QU8 | {"values": [0, 256]}, "O6", "element 1 .* 0 to 255"),
        (QU8 | {"values": [0.5, 1]}, "O6", "element 0"),
        (QU8 | {"values": [1, math.nan]}, "O6", "element 1"),
        ({"type": "TENSOR_INT64", "shape": [1], "values": [2.0**63]}, "O6", "does not fit"),
        ({"type": "INT32", "value": 2**31}, "O6", "does not fit"),
        ({"type": "INT32", "value": True}, "O6", "boolean"),
        (F32 | {"shape": [2**30]}, "O7", "4,294,967,296 bytes"),
        (F32 | {"shape": [2**31] * 3}, "O7", "overflows"),
        (F32 | {"shape": [0, 2**31, 2**31]}, "O7", "bytes"),
    ],
)
def test_a_refusal_names_the_operand_the_rule_and_the_cause(raw, rule, words):
    for _ in range(2):  # the second time, the metadata may be remembered
        with pytest.raises(Invalid, match=words) as refusal:
            parse(raw)
        assert (refusal.value.operand, refusal.value.rule) == ("x", rule)


def test_an_error_never_echoes_data():
    secret = base64.b64encode(b"secret!!" * 9).decode()
    for raw in F32 | {"data": secret}, F32 | {"data": secret + "*"}, F32 | {"values": [1, secret]}:
        with pytest.raises(Invalid) as refusal:
            parse(raw)
        assert secret[:8] not in str(refusal.value)


def test_limits_come_before_the_rules():
    with limited(Limits(max_bytes=2**20, max_values=3)):
        for raw in {"shape": [2**30]}, {"shape": [1] * 33}, {"shape": [4], "values": [[1, 2]] * 2}:
            with pytest.raises(TooLarge):
                parse(F32 | raw)


@quick
@given(st.binary(min_size=1, max_size=200), st.booleans(), st.booleans(), st.booleans())
def test_base64_in_every_dress(raw, url_safe, unpadded, wrapped):
    text = (base64.urlsafe_b64encode if url_safe else base64.b64encode)(raw).decode()
    text = text.rstrip("=") if unpadded else text
    text = "".join(text[i : i + 19] + "\r\n" for i in range(0, len(text), 19)) if wrapped else text
    assert parse({"type": "tensor_uint8", "shape": [len(raw)], "data": text}).data.tobytes() == raw


@quick
@given(st.floats(allow_nan=False), st.sampled_from(["FLOAT32", "FLOAT16", "BFLOAT16"]))
def test_a_float_is_rounded_once_to_its_type(value, name):
    for number in value, 1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-11 + 2.0**-40:
        got = parse({"type": f"TENSOR_{name}", "shape": [1], "values": [number]}).data
        assert float(got[0]) == nearest(number, DTYPES[f"TENSOR_{name}"])


def test_values_as_tolist_writes_them():
    floats = parse(F32 | {"shape": [2, 2], "values": [["NaN", "-Infinity"], [math.inf, 10**400]]})
    np.testing.assert_array_equal(floats, [[np.nan, -np.inf], [np.inf, np.inf]])
    longs = {"type": "ANEURALNETWORKS_TENSOR_UINT64", "shape": [2], "values": [1.0, 2**64 - 1]}
    assert parse(longs).data.tolist() == [1, 2**64 - 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_body_in_any_unicode_encoding(encoding):
    assert wire.parse_json('{"é": [Infinity]}'.encode(encoding)) == {"é": [math.inf]}


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe{", b'"\xff"', b"[" * 100_000])
def test_a_body_that_is_not_json(body):
    with pytest.raises(Malformed):
        wire.parse_json(body)


@pytest.mark.parametrize("type", [name for name in DTYPES if "TENSOR" in name and "CH" not in name])
def test_an_operand_survives_the_wire(type):
    data = np.arange(6).reshape(2, 3).astype(DTYPES[type])
    operand = core_ops.tensor(data, type, scale=0.1 * ("QUANT" in type))
    text = b"".join(wire.encode_chunks(operand))
    for raw in json.loads(text), wire.operand_to_json(operand, as_values=True):
        again = parse(raw)
        assert (again.signature, again.data.tobytes()) == (operand.signature, data.tobytes())


def test_tensor_converts_only_what_fits():
    assert core_ops.tensor(np.ones(2, ml_dtypes.bfloat16)).type.name == "TENSOR_BFLOAT16"
    assert core_ops.tensor([1.0, 255], "TENSOR_UINT8").data.tolist() == [1, 255]
    for values in [256], [-1], [0.5], [np.nan], ["1"]:
        with pytest.raises(Invalid):
            core_ops.tensor(values, "TENSOR_UINT8")


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"shape": (4096, 1), "data": np.ones((4096, 1), np.int8)}, "O4"),
        ({"channel_dim": 2}, "O4"),
        ({"shape": (2, 4096)}, "O6"),
    ],
)
def test_an_operand_changed_by_hand_reaches_no_kernel(changes, rule):
    type, scales = "TENSOR_QUANT8_SYMM_PER_CHANNEL", [0.5, 2.0]
    x = core_ops.tensor([[1], [2]], type, channel_scales=scales, channel_dim=0)
    with pytest.raises(core_ops.Invalid) as raised:
        core_ops.run("DEQUANTIZE", [dataclasses.replace(x, **changes)])
    assert raised.value.rule == rule
