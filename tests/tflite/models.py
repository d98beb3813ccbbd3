"""Short ways to write a model, and the comparison of opserve's answer with LiteRT's."""

from dataclasses import dataclass

import numpy as np

import core_ops
from tests.oracle.tensors import BOOL8, F32, I32, I64, PER_CHANNEL, QS8, QU8, Tensor
from tests.support.drawing import rng
from tests.support.litert import BACK_ENDS, ModelBuilder, run_litert


def f32(*shape, low=-4.0, high=4.0):
    return Tensor(F32, rng().uniform(low, high, shape).astype(np.float32))


def u8(*shape, scale=0.05, zero_point=120):
    return Tensor(QU8, rng().integers(0, 256, shape, np.uint8), scale, zero_point)


def s8(*shape, scale=0.05, zero_point=-7, low=-127):
    return Tensor(QS8, rng().integers(low, 128, shape, np.int8), scale, zero_point)


def by_channel(*shape, axis=0):
    scales = tuple(rng().uniform(0.001, 0.004, shape[axis]).astype(np.float32).tolist())
    return Tensor(PER_CHANNEL, rng().integers(-127, 128, shape, np.int8), 0.0, 0, scales, axis)


def bias_for(x, weights, count):
    if x.type == F32:
        return f32(count)
    data = rng().integers(-3000, 3000, count, np.int32)
    if weights.channel_scales:
        return Tensor(I32, data, 0.0, 0, tuple(x.scale * s for s in weights.channel_scales), 0)
    return Tensor(I32, data, x.scale * weights.scale)


def i32(values):
    return Tensor(I32, np.array(values, np.int32))


def i64(values):
    return Tensor(I64, np.array(values, np.int64))


def real(values):
    return Tensor(F32, np.array(values, np.float32))


def truths(*shape):
    return Tensor(BOOL8, np.asarray(rng().random(shape) < 0.5))


@dataclass(frozen=True)
class Fed:
    """Marks a tensor as an input of the model. The first tensor of an operator always is one."""

    tensor: Tensor
    signature: tuple | None = None


class Net(ModelBuilder):
    """A model with the arrays to feed it. An input is a tensor, `Fed`, an index or None."""

    def __init__(self):
        super().__init__()
        self.feed = []

    def place(self, x):
        if isinstance(x, Tensor):
            return self.constant(x)
        if not isinstance(x, Fed):
            return x
        self.feed.append(x.tensor.data)
        index = self.input(x.tensor)
        self.graph.tensors[index].shapeSignature = x.signature
        return index

    def state(self, like):
        index = self.tensor(like)
        self.graph.tensors[index].isVariable = True
        return index

    def add(self, op, inputs, like, options=None, **fields):
        """The index of the result, or a list of them for a list. Its shape need not be right."""
        inputs = [self.place(x) for x in inputs]
        outputs = [self.tensor(y) for y in (like if isinstance(like, list) else [like])]
        self.operator(op, inputs, outputs, options and f"{options}Options", **fields)
        return outputs if isinstance(like, list) else outputs[0]

    def custom(self, code, inputs, like, options):
        result = self.add("CUSTOM", inputs, like)
        self.model.operatorCodes[-1].customCode = code
        self.graph.operators[-1].customOptions = list(options)
        return result

    def giving(self, outputs):
        self.graph.outputs = outputs if isinstance(outputs, list) else [outputs]
        return self


def subgraph(net, write, *likes):
    """Adds what `write` makes of inputs like these, and gives its index."""
    main, net.graph = net.graph, Net().graph
    index = len(net.model.subgraphs)
    net.model.subgraphs.append(net.graph)
    net.giving(write(*map(net.input, likes)))
    net.graph = main
    return index


def single(op, inputs, like=None, options=None, **fields):
    """One operator. Unless an input is marked, the first is fed."""
    if not any(isinstance(x, Fed) for x in inputs):
        inputs = [Fed(inputs[0]), *inputs[1:]]
    like = next(x.tensor for x in inputs if isinstance(x, Fed)) if like is None else like
    net = Net()
    return net.giving(net.add(op, inputs, like, options, **fields))


def ours(model, feed, arithmetic=None):
    outputs = core_ops.load(model, arithmetic=arithmetic).run(list(map(np.atleast_1d, feed)))
    return [np.asarray(y) for y in outputs.values()]


def assert_same(got, want):
    """Integers bit for bit; floats within 1e-5 of their largest magnitude. Rank 0 is [1]."""
    assert len(got) == len(want)
    for mine, theirs in zip(got, map(np.atleast_1d, want), strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, 0, 1e-5 * np.abs(theirs).max(initial=0))
        else:
            np.testing.assert_array_equal(mine, theirs)


def assert_as_litert(net, back_end="litert-reference"):
    model = net.build()
    assert_same(ours(model, net.feed), run_litert(model, net.feed, back_end))


def assert_as_each_back_end(net, back_ends=BACK_ENDS, *, tolerance=0.0):
    """Each profile against its own back end: integers exactly, and floats within `tolerance`.

    The outputs first get their true shapes, as XNNPACK declines some operators without those.
    """
    first = run_litert(net.build(), net.feed, next(iter(back_ends)))
    for index, y in zip(net.graph.outputs, first, strict=True):
        net.graph.tensors[index].shape = list(y.shape)
    model = net.build()
    for back_end in back_ends:
        pairs = ours(model, net.feed, back_end), run_litert(model, net.feed, back_end)
        for got, want in zip(*pairs, strict=True):
            np.testing.assert_equal((got.dtype, got.shape), (want.dtype, want.shape or (1,)))
            if want.dtype.kind in "fc":
                np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=back_end)
            else:
                np.testing.assert_array_equal(got, want, back_end)
