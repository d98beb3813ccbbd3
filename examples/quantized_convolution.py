"""An int8 convolution with a scale for each filter, under two runtimes' rounding."""

import numpy as np

from examples.common import constant, execute, metadata, operation, scalar, url_argument

INT8 = "TENSOR_QUANT8_ASYMM_SIGNED"

# A blur and a vertical edge detector: [filters, height, width, channels].
FILTERS = np.array([[[1, 2, 1], [2, 4, 2], [1, 2, 1]], [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]])
IMAGE = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 1), np.int8)

GRAPH = {
    "version": 1,
    "operands": {
        "image": metadata(INT8, [1, None, None, 1], scale=1 / 255, zero_point=-128),
        "filters": constant(
            "TENSOR_QUANT8_SYMM_PER_CHANNEL",
            FILTERS[..., None],
            channel_scales=[1 / 16, 1 / 4],
            channel_dim=0,
        ),
        # Beside such filters a bias has no scale: its steps are the image's times each filter's.
        "bias": constant("TENSOR_INT32", [0, 0]),
        "valid_padding": scalar("INT32", 2),
        "stride": scalar("INT32", 1),
        "relu": scalar("INT32", 1),
        # The inputs do not determine the result's quantization, so the graph declares it.
        "result": metadata(INT8, scale=0.005, zero_point=-128),
    },
    "operations": [
        operation("CONV_2D", "image filters bias valid_padding stride stride relu", "result")
    ],
    "inputs": ["image"],
    "outputs": ["result"],
}


def main(url=None):
    # A bare int8 array takes the quantization that the graph declares for it.
    nnapi = execute(GRAPH, {"image": IMAGE}, url)["result"]
    xnnpack = execute(GRAPH, {"image": IMAGE}, url, arithmetic="xnnpack")["result"]
    print(f"edges, as NNAPI stores them:\n{nnapi[0, :, :, 1]}")
    print(f"XNNPACK rounds {np.count_nonzero(nnapi != xnnpack)} of {nnapi.size} differently")


if __name__ == "__main__":
    main(url_argument(__doc__))
