"""What each code means that a refusal can carry as its `rule`. A code never changes its meaning."""

CODES = {
    "Any operand": {
        "O1": "`type` is given, and names an operand type.",
        "O2": "`scale` suits the type. As a float32 it is finite and above 0 for a quantized type,"
        " 0 or more for `TENSOR_INT32`, and otherwise absent or 0. A quantized output whose scale"
        " does not follow from the inputs is declared.",
        "O3": "A zero point is a whole number in the range of the type's elements. It is absent or"
        " 0 for a type that has none.",
        "O4": "A per-channel or per-block type, and no other, has its axis and one scale for each"
        " channel or block. Each is finite and above 0, and that dimension is known and above 0.",
        "O5": "A scalar has no `shape`. A tensor has no negative dimension, and no unknown one if"
        " it has elements. `rank` agrees with `shape`. In NNAPI's dialect no tensor has rank 0.",
        "O6": "A tensor that is read has `data` or `values`, and a scalar `value`, with as many"
        " elements as the shape. Each is a number, and an integer fits its type.",
        "O7": "No operand, given or computed, takes more than 2³² − 1 bytes. A lower limit of the"
        " server's comes first, with status 413.",
    },
    "Any operation": {
        "G1": "The inputs, by number or by name, are those of one of the operation's forms. Outputs"
        " that are declared are as many as it has.",
        "G2": "No required input is omitted.",
        "G3": "The operands' types are those of one row of the operation's table. Nothing is"
        " converted, and a tensor of one element is not a scalar. An output whose type does not"
        " follow from the inputs is declared.",
        "G4": "No input has a dimension of 0, unless the operation takes empty tensors.",
        "G5": "An output's declared shape agrees with the one that is computed.",
    },
    "Elementwise functions": {
        "F1": "In NNAPI's dialect the input of a function such as `ABS` has rank 4 at most.",
    },
    "`CAST`": {
        "C1": "`policy` is 0 (`SATURATE`) or 1 (`WRAP`).",
    },
    "`ROI_POOLING`, and up to R5 `ROI_ALIGN`": {
        "R1": "The feature map has rank 4.",
        "R2": "`boxes` has shape `[B, 4]`, and `batch_index` `[B]`.",
        "R3": "`output_height` and `output_width` are 1 or more.",
        "R4": "Both strides are above 0, once rounded to their type.",
        "R5": "Quantized boxes have scale 0.125 and zero point 0.",
        "R6": "Each of `batch_index` is the position of an image in the feature map.",
        "R7": "No coordinate is negative or NaN.",
        "R8": "Each box, divided by the strides, lies within the feature map.",
        "R9": "In each box, x1 ≤ x2 and y1 ≤ y2.",
        "R10": "A declared quantized output has the feature map's scale and zero point.",
    },
}
