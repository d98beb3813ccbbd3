"""Android's NNAPI CPU reference."""

from core_ops.profiles import litert_reference, rules
from core_ops.profiles.dialect import Dialect
from core_ops.profiles.profile import BySign

_WEIGHTED = rules.Rounding.TWICE_AWAY_FLOAT32_SCALES

PROFILE = litert_reference.PROFILE.but(
    name="nnapi",
    summary="Android's NNAPI CPU reference.",
    position=10,
    default_for=("json",),
    dialect=Dialect(within_nnapi=True),
    beyond_nnapi=litert_reference.PROFILE,
    scales=rules.ScalePrecision.FLOAT32,
    convolution=BySign.both(_WEIGHTED),
    grouped_convolution=BySign.both(_WEIGHTED),
    depthwise_convolution=BySign.both(_WEIGHTED),
    transposed_convolution=BySign.both(_WEIGHTED),
    fully_connected=BySign.both(_WEIGHTED),
    extreme=rules.Extreme.FIRST,
    cast=rules.Cast.NAN_TO_ZERO,
    quotient=rules.Quotient.FLOORED,
    compare=rules.Compare.FLOAT32,
    copy=rules.Copy.REQUANTIZED,
    overflow=rules.Overflow.SATURATE,
    relu=rules.Relu.NAN_TO_BOUND,
    sigmoid=rules.Sigmoid.FIXED_POINT,
    reciprocal_root=rules.ReciprocalRoot.FLOAT32,
    quantize_overflow=rules.QuantizeOverflow.SATURATE,
    product=rules.Product.ZERO_WINS,
    search=rules.Search.FINITE,
    nan_rank=rules.NanRank.UNORDERED,
    mean=rules.Mean.TRUNCATED,
    top_k=rules.Ties.LAST,
    local_response=rules.Window.WHOLE,
    bilinear=BySign.both(rules.Bilinear.FLOAT32),
    detection=rules.Detection.FLOAT32_BOXES,
    quantized_lstm=rules.QuantizedLstm.BIAS_WITH_NORM,
    basic_lstm=rules.BasicLstm.TWICE_AWAY,
)
