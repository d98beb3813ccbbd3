"""The ways in which back ends compute one thing. A member's value says what it does."""

from enum import Enum


class ScalePrecision(Enum):
    """Of the products and quotients of scales."""

    FLOAT32 = "Scales are multiplied in float32."
    FLOAT64 = "Scales are multiplied and divided in float64."


class MultiplyAdd(Enum):
    """Of x × scale + offset in float32, on the way to a quantized result."""

    APART = "The product is rounded, and then the sum."
    FUSED = "Only the sum is rounded."


class Rounding(Enum):
    """From a sum of 8-bit products to a result, by input scale × filter scale ÷ output scale."""

    TWICE_AWAY = "A Q0.31 product with ties upward, then a shift with ties away from zero."
    TWICE_AWAY_FLOAT32_SCALES = "As `TWICE_AWAY`, with the two scales multiplied in float32."
    TWICE_UPWARD = "A Q0.31 product and then a shift, both with ties upward."
    TWICE_BY_CHANNEL = "`TWICE_UPWARD` in whole eights of channels, and `TWICE_AWAY` in the rest."
    TWICE_BY_POSITION = "`TWICE_UPWARD` in whole sixteens of results, and then `TWICE_AWAY`."
    FLOAT32 = "One product in float32, with ties to even."
    FLOAT64 = "One product in float64, with ties away from zero."
    ONCE = "A Q0.31 product and a shift, rounded once, with ties upward."
    ONCE_FLOAT32 = "As `ONCE`, with the factor worked out in float32."
    ONCE_UNLESS_ONE_ROW = (
        "`ONCE`, but `TWICE_UPWARD` for a single row or pixel with at least 8 terms in a sum and"
        " 4 output channels."
    )
    LATE = "As `TWICE_UPWARD`, but a factor of 1 or more shifts left only after the rounding."
    UPWARD_IF_3X3 = "`TWICE_UPWARD` where Arm's 3×3 kernel runs, and otherwise `TWICE_AWAY`."
    LATE_IF_3X3 = "`LATE` where Arm's 3×3 kernel runs, and otherwise `TWICE_BY_CHANNEL`."
    SHORT = "A shift, and then a Q0.15 product from the float32 factor, both with ties upward."
    SHORT_UNLESS_DEPTHWISE = (
        "`SHORT`, but `ONCE_FLOAT32` for up to 25 taps with one channel in and out of each group."
    )


class DynamicRange(Enum):
    """How a float input is quantized to 8 bits, beside quantized weights. Its range includes 0."""

    AS_ASKED = "To ±127, or with a zero point where the layer asks for one; ties away from zero."
    SYMMETRIC_FOR_4_BITS = "`AS_ASKED`, but without a zero point for a large 4-bit matrix."
    ASYMMETRIC = (
        "Always with a zero point, in float32, with ties to even. Each pixel of a 1×1 convolution"
        " has its own range, and the scales of blocks are rounded to bfloat16."
    )


class DynamicScaling(Enum):
    """From such a layer's sum to a float32."""

    FILTER_FIRST = "By the scales' product, but a dense convolution by the filter's scale first."
    JOINT = "By the scales' product, but a depthwise convolution by the filter's scale first."
    INPUT_FIRST = "By the input's scale, and then by the filter's, fused with adding the bias."


class Clamp(Enum):
    """Of float results, by an activation."""

    FINITE = "Even without an activation, an infinity becomes the nearest finite float32."
    INFINITE = "Infinities stay."


class Relu(Enum):
    NAN_TO_BOUND = "NaN gives the lower bound, and +∞ at most the largest finite float32."
    NAN_PASSES = "NaN passes."


class Relu6(Enum):
    """Of a quantized tensor, for an output with another quantization."""

    RESCALED = "Elements are rescaled to it."
    STORED = "Elements are clamped by the input's quantization, and copied as they are stored."


class Add(Enum):
    """Of quantized tensors, and their difference."""

    FIXED_POINT = "Each input is rescaled to a common scale, and the sum to the output's."
    VECTORIZED = "As `FIXED_POINT`, but whole blocks of elements shift their inputs otherwise."
    WEIGHTED = "Each input is weighted to 21 bits, and the sum is rounded once, with ties upward."
    FUSED = "Two fused multiply-adds in float32, with all zero points in one offset; ties to even."


class Multiply(Enum):
    """Of quantized tensors."""

    FIXED_POINT = "The product is rescaled in fixed point, with two roundings."
    VECTORIZED = "As `FIXED_POINT`, but a factor of 2³¹ or more gives the zero point."
    FLOAT32 = "One float32 product, with ties to even."
    ONCE = "The product times a float32 factor is exact, and is rounded once, with ties upward."
    FLOAT32_OFFSET = "As `FLOAT32`, but the zero point is added before the rounding."


class Extreme(Enum):
    """Of two floats that tie, or of which one is NaN."""

    FIRST = "The element of `a`."
    SECOND = "The element of `b`."
    STRETCHED = "That of `b`, or of an input stretched innermost; never a lone constant's."
    NAN_PASSES = "A NaN on either side; or else the element of `a`."


class Cast(Enum):
    """From floats to integers."""

    NAN_TO_ZERO = "NaN gives 0."
    NAN_TO_HIGHEST = "NaN gives the type's highest value."


class Quotient(Enum):
    """Of integers."""

    FLOORED = "Rounded down."
    TRUNCATED = "Rounded toward zero."


class Compare(Enum):
    """Of quantized tensors."""

    FLOAT32 = "They are dequantized in float32."
    FIXED_POINT = "(q − zero point) × 256 × scale is rounded to an integer in fixed point."


class Copy(Enum):
    """Of an element that is chosen for an output with another quantization."""

    REQUANTIZED = "Dequantized, divided by the output's scale, offset, and rounded half away."
    STORED = "Copied as it is stored, whatever the scales."


class Overflow(Enum):
    """Of a requantized element that int32 cannot hold."""

    SATURATE = "It is clamped, and NaN gives the zero point."
    LOWEST = "It gives the type's lowest value, as on x86-64."


class Table(Enum):
    """Of a quantized function that is computed in float32."""

    HALF_AWAY = "Rounded half away from zero, and then offset by the zero point."
    HALF_EVEN = "Offset by the zero point, and then rounded with ties to even."


class Sigmoid(Enum):
    """Of quantized tensors: the logistic function and tanh."""

    FIXED_POINT = "In 32-bit fixed point, from an input with 4 integer bits."
    FLOAT32 = "In float32, rounded half away from zero."
    ROUNDED_ONCE = "Rounded once to float32, offset by the zero point, and rounded to even."


class WordSigmoid(Enum):
    """Of 16-bit tensors: the logistic function and tanh."""

    INTERPOLATED = "Interpolated between 256 breakpoints."
    FIXED_POINT = "In 16-bit fixed point at a scale of 2⁻¹² (or 2⁻¹¹ for tanh); else interpolated."


class HardSwish(Enum):
    """Of the product of a quantized element and its gate."""

    TRUNCATED = "It is rounded toward zero, and shifts have ties away from zero."
    FLOORED_IN_BLOCKS = "In whole eights it is rounded down, and shifts have ties upward."


class ReciprocalRoot(Enum):
    """Of quantized tensors."""

    FLOAT32 = "In float32, rounded half away from zero."
    FIXED_POINT = "In fixed point."
    ALWAYS_FIXED_POINT = "In fixed point, even for 16 bits, with a factor from float64."


class Slopes(Enum):
    """Of a quantized leaky ReLU."""

    FIXED_POINT = "A fixed-point factor for each side of zero, with two roundings."
    SIGNED_FACTOR = "As `FIXED_POINT`, but for 16 bits a negative slope's sign is in its factor."
    IN_256THS = "Both factors are rounded to multiples of 1/256, and ties go upward."


class Quantize(Enum):
    """From floats."""

    QUOTIENT = "Divided by the scale in float32, and rounded half away from zero."
    QUOTIENT_EVEN = "Divided by the scale in float32, with ties to even."
    RECIPROCAL = "Multiplied by the scale's float32 reciprocal, with ties to even."
    RECIPROCAL_IN_BLOCKS = "`RECIPROCAL` in whole eights; the rest are divided in float64."


class QuantizeOverflow(Enum):
    """Of NaN, and of a float that is 2³¹ steps or more from 0."""

    SATURATE = "It is clamped, and NaN gives the highest value."
    NAN_TO_LOWEST = "It is clamped, and NaN gives the lowest value."
    WRAPS = "As on x86-64: the lowest value, or the highest if the zero point is negative."


class Requantize(Enum):
    """From one quantization to another."""

    TWICE_AWAY = "In fixed point with two roundings, the last away from zero."
    UPWARD_IN_BLOCKS = "As `TWICE_AWAY`, but the last rounding is upward in whole sixteens."
    IN_256THS = "The ratio of the scales is rounded to a multiple of 1/256, and ties go upward."


class Dequantize(Enum):
    DIFFERENCE = "(q − zero point) × scale."
    PRODUCTS_IN_BLOCKS = "In whole eights, q × scale − zero point × scale, each product rounded."
    FUSED_IN_BLOCKS = "As `PRODUCTS_IN_BLOCKS`, but q × scale is not rounded."


class Mean(Enum):
    """Of n quantized elements whose sum is S."""

    TRUNCATED = "S ÷ n, rounded toward zero."
    FIXED_POINT = "S − n × zero point, times a fixed-point factor that was divided by n."
    SPATIAL = "As `FIXED_POINT`, but over an image S and the zero point are rescaled apart."
    FLOAT32 = "S × factor + offset in float32, with both zero points in the offset; ties to even."
    FLOAT32_STEPS = "S − n × zero point, times a float32 factor, with ties to even."


class Sum(Enum):
    """Of quantized elements along axes."""

    FIXED_POINT = "Rescaled in fixed point, with two roundings."
    FLOAT32_AWAY = "Rescaled in float32, with ties away from zero."
    FLOAT32_EVEN = "Rescaled in float32, with ties to even."


class Product(Enum):
    """Of floats along axes."""

    ZERO_WINS = "A zero among the factors gives +0, even beside an infinity or NaN."
    IEEE = "Zero times an infinity or NaN is NaN."


class Search(Enum):
    """For the greatest or the least float along axes."""

    FINITE = "It starts from the last finite value on the other side, and skips NaN."
    WHOLE_FROM_FIRST = "As `FINITE`; but over all axes it starts from the first element, NaN too."
    RESTARTING = "It starts from the first element, and anew after each NaN. A last NaN stays."
    NAN_PASSES = "It starts from the infinity on the other side. Any NaN gives NaN."


class NanRank(Enum):
    """In a search for indices."""

    UNORDERED = "An index search skips NaN unless it comes first; among the top k it is greatest."
    LAST = "Every number is preferred to NaN."


class Softmax(Enum):
    """Of quantized tensors, and its logarithm."""

    FIXED_POINT = "In gemmlowp's fixed point."
    FLOAT32 = "The exponentials are float32, and are added in order."
    IN_16_BITS = (
        "The exponentials are whole 65535ths, rescaled in fixed point. `FLOAT32` for a 16-bit"
        " output, and for the logarithm."
    )


class Ties(Enum):
    """Among the greatest elements."""

    FIRST = "Of equal elements, the first comes first."
    LAST = "Of equal elements, the last comes first."


class Window(Enum):
    """Of local response normalization."""

    WHOLE = "It reaches as far on each side."
    SHORT = "It lacks its last element."


class PoolBounds(Enum):
    """Of a quantized maximum's activation."""

    HALF_AWAY = "Rounded with ties away from zero."
    HALF_EVEN = "Rounded with ties to even."


class Places(Enum):
    """Of the maxima that pooling hands to unpooling, within their tiles."""

    NUMBERS_BY_ROW = "As in MediaPipe's kernel: counted row by row, plus 0.1."
    BITS_BY_COLUMN = "Counted column by column. The float32 has the bits of that integer."


class Nearest(Enum):
    """The step between the pixels that a quantized image is resized from."""

    FLOAT32 = "A float32."
    IN_16_BITS = "With neither flag, it has 16 fraction bits, truncated and then raised by one."


class Bilinear(Enum):
    """Of quantized images."""

    FLOAT32 = "In float32; 0.5 is added and the fraction dropped."
    FLOAT32_AREAS = "As `FLOAT32`, but the two weights are multiplied first."
    FUSED_AREAS = "As `FLOAT32_AREAS`, with fused multiply-adds for the positions and the sum."
    IN_10_BITS = "The step has 10 fraction bits; ties go away from a stored 0."
    IN_11_BITS = "Weights have 11 fraction bits; ties go upward."


class Detection(Enum):
    """Of a single-shot detector's last stage."""

    FLOAT32_BOXES = "As NNAPI's DETECTION_POSTPROCESSING."
    FLOAT64_BOXES = "As LiteRT's TFLite_Detection_PostProcess on one thread."


class QuantizedLstm(Enum):
    BIAS_WITH_NORM = "As NNAPI's code: gate biases count only with layer normalization."
    BIAS_ALWAYS = "As LiteRT's kernel: gate biases always count."


class BasicLstm(Enum):
    """Of a gate's sum."""

    TWICE_AWAY = "Two roundings; the second has ties away from zero."
    TWICE_UPWARD = "Two roundings, both with ties upward."


# The rules under which a result depends on where its element lies in the tensor, or on the tensor's
# shape. A server never batches requests that meet one: for quantized tensors, and for floats.
BY_POSITION: set[Enum] = {
    Add.VECTORIZED,
    Dequantize.FUSED_IN_BLOCKS,
    Dequantize.PRODUCTS_IN_BLOCKS,
    HardSwish.FLOORED_IN_BLOCKS,
    Quantize.RECIPROCAL_IN_BLOCKS,
    Requantize.UPWARD_IN_BLOCKS,
    Rounding.ONCE_UNLESS_ONE_ROW,
    Rounding.TWICE_BY_POSITION,
}
FLOATS_BY_POSITION: set[Enum] = {Extreme.STRETCHED}
