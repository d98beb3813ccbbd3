"""Writes a small int8 .tflite model, an input, and the dump of a device that gets one layer wrong.

    python -m examples.faulty_device demo
    opserve compare demo/model.tflite demo/dump

The device is simulated: it rounds as XNNPACK does, and has one wrong bias in operation 7.
"""

import argparse
from pathlib import Path

import numpy as np

import core_ops
from examples.tflite_writer import Writer

FAULTY_OPERATION, FAULTY_CHANNEL, FAULT_STEPS = 7, 5, 6
SIZE, CLASSES = 32, 10

# Scales and zero points. RELU6's leaves room on both sides of its clamp.
PIXELS, RECTIFIED, LINEAR = (1 / 64, 0), (1 / 30, -100), (1 / 14, 3)
NONE, RELU6 = 0, 3  # of the format's ActivationFunctionType


class Classifier:
    """A MobileNet in miniature, with random weights."""

    def __init__(self, seed=0, *, is_faulty=False):
        self.rng, self.is_faulty, self.writer = np.random.default_rng(seed), is_faulty, Writer()
        x = image = self.writer.tensor("image", [1, SIZE, SIZE, 3], np.int8, *PIXELS)
        x = self.convolution(x, 16, size=3, stride=2)
        for stride in 1, 1, 2, 1, 1:
            x = self.block(x, stride)
        x = self.convolution(x, 32)
        axes = self.writer.constant("axes", np.int32([1, 2]))
        x = self.layer("MEAN", [x, axes], [1, 32], RECTIFIED, "Reducer")
        weights = self.weights(x, [CLASSES, 32], 0, LINEAR, per_channel=False)
        x = self.layer("FULLY_CONNECTED", [x, *weights], [1, CLASSES], LINEAR, "FullyConnected")
        scores = self.layer("SOFTMAX", [x], [1, CLASSES], (1 / 256, -128), "Softmax", beta=1.0)
        self.model = self.writer.finish([image], [scores])

    def block(self, x, stride):
        y = self.convolution(x, 48)
        y = self.convolution(y, 48, size=3, stride=stride, is_depthwise=True)
        y = self.convolution(y, 16, activation=NONE)
        return y if stride > 1 else self.layer("ADD", [x, y], x.shape, LINEAR, "Add")

    def convolution(self, x, channels, size=1, stride=1, activation=RELU6, is_depthwise=False):
        output = RECTIFIED if activation == RELU6 else LINEAR
        shape = [1, x.shape[1] // stride, x.shape[2] // stride, channels]
        options = {"stride_h": stride, "stride_w": stride, "fused_activation_function": activation}
        if is_depthwise:
            inputs = [x, *self.weights(x, [1, size, size, channels], 3, output)]
            options["depth_multiplier"] = 1
            return self.layer(
                "DEPTHWISE_CONV_2D", inputs, shape, output, "DepthwiseConv2D", **options
            )
        inputs = [x, *self.weights(x, [channels, size, size, x.shape[3]], 0, output)]
        return self.layer("CONV_2D", inputs, shape, output, "Conv2D", **options)

    def weights(self, x, shape, axis, output, per_channel=True):
        """A filter that keeps the signal's strength, and its bias."""
        channels, position = shape[axis], len(self.writer.operators)
        gains = self.rng.uniform(0.9, 1.5, channels if per_channel else 1)
        scales = np.float32(gains / 40 / np.sqrt(np.prod(shape) / channels))
        filter = self.rng.normal(0, 40, shape).round().clip(-127, 127).astype(np.int8)
        bias = self.rng.normal(0.2, 0.3, channels)
        if self.is_faulty and position == FAULTY_OPERATION:
            bias[FAULTY_CHANNEL] += FAULT_STEPS * output[0]
        bias_scales = scales * np.float32(x.scale)
        return (
            self.writer.constant(f"layer{position}/weights", filter, scales, axis * per_channel),
            self.writer.constant(
                f"layer{position}/bias", np.int32(bias / bias_scales), bias_scales
            ),
        )

    def layer(self, op, inputs, shape, quantization, table, **options):
        name = f"layer{len(self.writer.operators)}/{op.lower()}:0"
        output = self.writer.tensor(name, shape, np.int8, *quantization)
        self.writer.operator(op, inputs, output, f"{table}Options", options)
        return output


def picture(seed=0):
    """Waves and some noise."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:SIZE, :SIZE][..., None]
    waves = 80 * np.sin(rows * rng.uniform(0.1, 0.6, 3) + columns * rng.uniform(-0.6, 0.6, 3))
    return (waves + rng.uniform(-45, 45, waves.shape))[None].astype(np.int8)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.tflite").write_bytes(Classifier().model)
    np.save(folder / "input.npy", picture())
    device = core_ops.load(Classifier(is_faulty=True).model, arithmetic="xnnpack")
    (folder / "dump").mkdir(exist_ok=True)
    for name, tensor in device.trace([picture()]).items():  # as device tools do: no header
        file_name = name.replace("/", "_").replace(":", "_") + ".bin"
        np.asarray(tensor).tofile(folder / "dump" / file_name)
    print(f"Wrote model.tflite, input.npy and dump/ to {folder}. Now try:")
    print(f"opserve compare {folder / 'model.tflite'} {folder / 'dump'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", default="demo", type=Path)
    main(parser.parse_args().folder)
