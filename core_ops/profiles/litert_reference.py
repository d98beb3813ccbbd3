"""LiteRT's reference kernels."""

from core_ops.profiles import rules
from core_ops.profiles.dialect import Dialect
from core_ops.profiles.profile import BySign, Profile
from core_ops.profiles.rules import Rounding

PROFILE = Profile(
    name="litert-reference",
    summary="LiteRT's reference kernels (`BUILTIN_REF`).",
    position=20,
    default_for=("tflite",),
    dialect=Dialect(),
    scales=rules.ScalePrecision.FLOAT64,
    clamp=rules.Clamp.FINITE,
    convolution=Rounding.TWICE_AWAY,
    grouped_convolution=Rounding.TWICE_AWAY,
    depthwise_convolution=BySign.both(Rounding.TWICE_AWAY),
    transposed_convolution=BySign.both(Rounding.TWICE_AWAY),
    fully_connected=Rounding.FLOAT64,
    batch_matmul=Rounding.TWICE_AWAY_FLOAT32_SCALES,
    add=rules.Add.FIXED_POINT,
    multiply=rules.Multiply.FIXED_POINT,
    quotient=rules.Quotient.TRUNCATED,
    compare=rules.Compare.FIXED_POINT,
    copy=rules.Copy.STORED,
    overflow=rules.Overflow.LOWEST,
    relu=rules.Relu.NAN_PASSES,
    elu=rules.Table.HALF_AWAY,
    sigmoid=rules.Sigmoid.FLOAT32,
    reciprocal_root=rules.ReciprocalRoot.FIXED_POINT,
    leaky_relu=rules.Slopes.FIXED_POINT,
    quantize=rules.Quantize.QUOTIENT,
    requantize=rules.Requantize.TWICE_AWAY,
    dequantize=rules.Dequantize.DIFFERENCE,
    mean=rules.Mean.FIXED_POINT,
    sum=rules.Sum.FIXED_POINT,
    softmax=rules.Softmax.FIXED_POINT,
    top_k=rules.Ties.FIRST,
    local_response=rules.Window.SHORT,
    max_pool=rules.PoolBounds.HALF_AWAY,
    nearest=rules.Nearest.FLOAT32,
    bilinear=BySign(rules.Bilinear.FLOAT32, rules.Bilinear.IN_10_BITS),
    detection=rules.Detection.FLOAT64_BOXES,
    quantized_lstm=rules.QuantizedLstm.BIAS_ALWAYS,
    basic_lstm=rules.BasicLstm.TWICE_UPWARD,
)
