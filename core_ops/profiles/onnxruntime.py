"""ONNX Runtime's CPU provider, on a CPU whose 8-bit sums do not saturate."""

from core_ops.profiles import rules, xnnpack

PROFILE = xnnpack.PROFILE.but(
    name="onnxruntime",
    summary="ONNX Runtime on a CPU with VNNI, where 8-bit sums do not saturate.",
    position=50,
    default_for=("onnx",),
    delegated_by=None,
    extreme=rules.Extreme.NAN_PASSES,
    search=rules.Search.NAN_PASSES,
    add=rules.Add.FUSED,
    multiply=rules.Multiply.FLOAT32_OFFSET,
    quantize=rules.Quantize.QUOTIENT_EVEN,
    quantize_overflow=rules.QuantizeOverflow.NAN_TO_LOWEST,
    mean=rules.Mean.FLOAT32_STEPS,
    dequantize=rules.Dequantize.DIFFERENCE,
)
