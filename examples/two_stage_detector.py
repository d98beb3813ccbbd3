"""A two-stage detector's head in one request: proposals, ROI align, heads, box transform, NMS.

A 64 × 64 image has an 8 × 8 feature map with one channel for cats and one for dogs. The weights
are set by hand. How many boxes pass each stage depends on the data, and may be none.
"""

import numpy as np

from examples.common import constant, execute, metadata, operation, scalar, url_argument

F32, I32 = "TENSOR_FLOAT32", "TENSOR_INT32"
LABELS = ["background", "cat", "dog"]

# Each head reads a proposal's 2 × 2 × 2 crop. A class scores by how much of its channel is there.
CLASS_WEIGHTS = np.tile([[0, 0], [2, 0], [0, 2]], 4)
CLASS_BIAS = [3, 0, 0]
# A box moves towards the half of its crop that holds more; each class has dx, dy, dw, dh.
_PULL = np.array([[-1, 1, -1, 1], [-1, -1, 1, 1], [0] * 4, [0] * 4]) / 8
BOX_WEIGHTS = np.vstack([np.kron(_PULL, channel) for channel in ([0, 0], [1, 0], [0, 1])])

GRAPH = {
    "version": 1,
    "operands": {
        # Inputs: any number of images, and a threshold that comes with each request.
        "features": metadata(F32, [None, 8, 8, 2]),
        "objectness": metadata(F32, [None, 8, 8, 1]),
        "anchor_deltas": metadata(F32, [None, 8, 8, 4]),
        "image_sizes": metadata(F32, [None, 2]),
        "min_score": metadata("FLOAT32"),
        # Constants.
        "anchors": constant(F32, [[-8, -8, 16, 16]]),
        "class_weights": constant(F32, CLASS_WEIGHTS),
        "class_bias": constant(F32, CLASS_BIAS),
        "box_weights": constant(F32, BOX_WEIGHTS),
        "box_bias": constant(F32, np.zeros(12)),
        "stride": scalar("FLOAT32", 8),
        "before_nms": scalar("INT32", 32),
        "after_nms": scalar("INT32", 8),
        "proposal_iou": scalar("FLOAT32", 0.7),
        "min_size": scalar("FLOAT32", 4),
        "nchw": scalar("BOOL", False),
        "bins": scalar("INT32", 2),
        "samples": scalar("INT32", 2),
        "no_activation": scalar("INT32", 0),
        "one": scalar("FLOAT32", 1),
        "max_detections": scalar("INT32", 5),
        "hard": scalar("INT32", 0),
        "detection_iou": scalar("FLOAT32", 0.3),
        # Intermediates, whose shapes are inferred.
        "proposal_scores": metadata(F32),
        "proposal_images": metadata(I32),
        "crops": metadata(F32),
        "logits": metadata(F32),
        "probabilities": metadata(F32),
        "box_deltas": metadata(F32),
        "class_boxes": metadata(F32),
        # Outputs.
        "proposals": metadata(F32, [None, 4]),
        "scores": metadata(F32, [None]),
        "boxes": metadata(F32, [None, 4]),
        "classes": metadata(I32, [None]),
        "images": metadata(I32, [None]),
    },
    "operations": [
        operation(
            "GENERATE_PROPOSALS",
            "objectness anchor_deltas anchors image_sizes stride stride before_nms after_nms"
            " proposal_iou min_size nchw",
            "proposal_scores proposals proposal_images",
        ),
        operation(
            "ROI_ALIGN",
            "features proposals proposal_images bins bins stride stride samples samples nchw",
            "crops",
        ),
        operation("FULLY_CONNECTED", "crops class_weights class_bias no_activation", "logits"),
        operation("SOFTMAX", "logits one", "probabilities"),
        operation("FULLY_CONNECTED", "crops box_weights box_bias no_activation", "box_deltas"),
        operation(
            "AXIS_ALIGNED_BBOX_TRANSFORM",
            "proposals box_deltas proposal_images image_sizes",
            "class_boxes",
        ),
        operation(
            "BOX_WITH_NMS_LIMIT",
            "probabilities class_boxes proposal_images min_score max_detections hard"
            " detection_iou one min_score",
            "scores boxes classes images",
        ),
    ],
    "inputs": ["features", "objectness", "anchor_deltas", "image_sizes", "min_score"],
    "outputs": ["proposals", "scores", "boxes", "classes", "images"],
}


def backbone(animals):
    """Stands in for the network before the head. An animal is (label, row, column) of its cell."""
    rows, columns = np.indices((8, 8))
    features = np.zeros((1, 8, 8, 2), np.float32)
    for label, row, column in animals:
        distance = np.hypot(rows - row, columns - column)
        features[0, :, :, LABELS.index(label) - 1] += np.exp(-((distance / 2) ** 2))
    objectness = features.max(axis=3, keepdims=True)
    # Where there is nothing, the anchor shrinks below `min_size` and is not proposed.
    deltas = np.where(objectness > 0.1, 0, [0, 0, -4, -4]).astype(np.float32)
    sizes = np.array([[64, 64]], np.float32)
    return {
        "features": features,
        "objectness": objectness,
        "anchor_deltas": deltas,
        "image_sizes": sizes,
    }


def main(url=None):
    for title, animals in {"pets": [("cat", 2, 1.8), ("dog", 5.3, 5.2)], "empty room": []}.items():
        found = execute(GRAPH, backbone(animals) | {"min_score": 0.5}, url)
        print(f"{title}: {len(found['proposals'])} proposals, {len(found['boxes'])} detections")
        for label, score, box in zip(
            found["classes"], found["scores"], found["boxes"], strict=True
        ):
            print(f"  {LABELS[label]} {score:.2f} at {box.round().astype(int).tolist()}")


if __name__ == "__main__":
    main(url_argument(__doc__))
