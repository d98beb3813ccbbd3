"""Recurrent layers as TensorFlow's converter writes Keras's: WHILE loops of small operators."""

import numpy as np

from tests.tflite.models import Fed, Net, f32, i32, subgraph, truths


class _Writer:
    """Every tensor's shape is stated, as XNNPACK takes an operator only then."""

    def __init__(self, net, batches, units):
        self.net, self.batches, self.units = net, batches, units
        self.row = f32(batches, units)

    def each(self, op, *inputs, like=None):
        return self.net.add(op, inputs, like or self.row, op.title() if len(inputs) == 2 else None)

    def gates(self, x, weights, count):
        wide = f32(self.batches, count * self.units)
        return self.net.add("FULLY_CONNECTED", [x, weights, None], wide, "FullyConnected"), wide

    def split(self, x, count):
        return self.net.add("SPLIT", [i32(1), x], [self.row] * count, "Split", numSplits=count)

    def lstm(self, x, weights, h, c):
        (of_x, wide), (of_h, _) = self.gates(x, weights[0], 4), self.gates(h, weights[1], 4)
        total = self.each(
            "ADD", self.each("ADD", of_x, of_h, like=wide), f32(4 * self.units), like=wide
        )
        i, f, g, o = self.split(total, 4)
        i, f, o = (self.each("LOGISTIC", gate) for gate in (i, f, o))
        c = self.each("ADD", self.each("MUL", f, c), self.each("MUL", i, self.each("TANH", g)))
        return self.each("MUL", o, self.each("TANH", c)), c

    def gru(self, x, weights, h):
        of_x, of_h = (
            self.split(self.gates(y, w, 3)[0], 3) for y, w in zip((x, h), weights, strict=True)
        )
        z, r = (self.each("LOGISTIC", self.each("ADD", of_x[i], of_h[i])) for i in (0, 1))
        new = self.each("TANH", self.each("ADD", of_x[2], self.each("MUL", r, of_h[2])))
        rest = self.each("SUB", self.row.holding(1), z)
        return (self.each("ADD", self.each("MUL", z, h), self.each("MUL", rest, new)),)

    def with_item(self, items, like, place, following, item):
        def vector(first, rest):
            first = self.net.add("RESHAPE", [first, i32([1])], i32([0]))
            return self.net.add(
                "CONCATENATION", [first, i32([rest] * 2)], i32([0] * 3), "Concatenation"
            )

        head = self.net.add("SLICE", [items, i32([0] * 3), vector(place, -1)], like)
        tail = self.net.add("SLICE", [items, vector(following, 0), i32([-1] * 3)], like)
        for part in head, tail:
            self.net.graph.tensors[part].shapeSignature = [-1] * 3
        return self.net.add("CONCATENATION", [head, item, tail], like, "Concatenation")


def keras_layer(cell, steps, batches, size, units, *, sequences=False, weights_as_values=False):
    """`cell` is "lstm" or "gru". The model takes `[steps, batches, size]`."""
    net, x, gates = Net(), f32(steps, batches, size), 4 if cell == "lstm" else 3
    write = _Writer(net, batches, units)
    weights = [f32(gates * units, depth, low=-0.1, high=0.1) for depth in (size, units)]
    items = write.row.holding(np.zeros((steps if sequences else 1, batches, units)))
    states = [write.row.holding(np.zeros((batches, units)))] * (gates - 2)
    values = [i32(0), items, *states, x, *weights * weights_as_values]

    def body(place, written, *others):
        before, (sequence, *given) = others[: len(states)], others[len(states) :]
        following = write.each("ADD", place, i32(1), like=i32(0))
        row = net.add("GATHER", [sequence, place], f32(batches, size), "Gather")
        after = getattr(write, cell)(row, given or weights, *before)
        item = net.add("RESHAPE", [after[0], i32([1, batches, units])], f32(1, batches, units))
        if sequences:
            item = write.with_item(written, items, place, following, item)
        return [following, item, *after, sequence, *given]

    indices = {
        "condSubgraphIndex": subgraph(
            net, lambda i, *_: net.add("LESS", [i, i32(steps)], truths()), *values
        ),
        "bodySubgraphIndex": subgraph(net, body, *values),
    }
    inputs = [Fed(x) if value is x else value for value in values]
    return net.giving(net.add("WHILE", inputs, values, "While", **indices)[1])
