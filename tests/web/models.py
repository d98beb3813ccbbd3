"""Small models whose results a test can work out, and photos for them."""

import io

import numpy as np
from flatbuffers import flexbuffers
from PIL import Image

from examples.tflite_writer import Writer
from tests.tflite import streaming
from tests.tflite.models import Fed, Net, f32, real

# Centre y, centre x, height and width. With no deltas, these are the detector's boxes.
ANCHORS = [[0.25, 0.5, 0.5, 0.25], [0.75, 0.75, 0.25, 0.5]]
CORNERS = [[0.375, 0, 0.625, 0.5], [0.5, 0.625, 1, 0.875]]  # left, top, right, bottom


def negation(shape, name="y"):
    """On a photo it is a segmenter: the channel that is darkest scores highest."""
    writer = Writer()
    x, y = (writer.tensor(each, shape, np.float32) for each in ("x", name))
    writer.operator("NEG", [x], y, "NegOptions", {})
    return writer.finish([x], [y])


def colours():
    """It scores red, green and blue, and has those labels and a normalization packed in it."""
    return streaming.packed(streaming.classifier().build())


def detector():
    """Its inputs are a photo, which it ignores, and each anchor's scores for three classes."""
    options = dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 1.0) | {
        "num_classes": 3,
        "max_detections": 4,
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.5,
    }
    net = Net()
    net.place(Fed(f32(1, 8, 8, 3)))
    inputs = [real(np.zeros((1, 2, 4))), Fed(f32(1, 2, 3)), real(ANCHORS)]
    code, outputs = "TFLite_Detection_PostProcess", [real(0)] * 4
    return net.giving(net.custom(code, inputs, outputs, flexbuffers.Dumps(options))).build()


def photo(pixels, format="PNG", **options):
    Image.fromarray(np.uint8(pixels)).save(stream := io.BytesIO(), format, **options)
    return stream.getvalue()


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()
