import pytest

from core_ops import ops
from core_ops.model.types import F16, I32, PER_CHANNEL, QS8, QU8
from service.loadtest import examples


@pytest.mark.parametrize(
    ("op", "type"),
    [
        ("RSQRT", QS8),
        ("CAST", F16),
        ("ROI_POOLING", QU8),
        ("ADD", F16),
        ("CONV_2D", QU8),
        ("RESHAPE", QS8),
        ("SOFTMAX", QU8),
        ("DEQUANTIZE", PER_CHANNEL),
        ("CONCATENATION", I32),  # which NNAPI lacks
    ],
)
def test_an_example_takes_another_type_and_size(op, type):
    call = examples.example(ops.find(op), type, None)
    grown = examples.resized(call, 5000)
    assert grown.arguments[0].type is type
    assert 5000 <= grown.size < 5000 + call.size
    assert grown.works()
