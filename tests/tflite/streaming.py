"""Small models with variables, signatures, metadata and packed files."""

import io
import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.tflite.models import Fed, Net, f32, i32, real, single, truths
from tests.tflite.test_models import subgraph

AXIS_LABELS, VALUE_LABELS = 2, 3


def resource(net):
    index = net.tensor(real(0))
    net.graph.tensors[index].type = schema.TensorType.RESOURCE
    return index


def handle(net, name):
    index = resource(net)
    net.operator("VAR_HANDLE", [], [index], "VarHandleOptions", container="", sharedName=name)
    return index


def read(net, variable, like):
    return net.add("READ_VARIABLE", [variable], like)


def assign(net, variable, value):
    net.add("ASSIGN_VARIABLE", [variable, value], [])


def initialize(net, **values):
    """Adds a CALL_ONCE. A value may be a function that computes it. Gives the subgraph's index."""

    def write():
        for name, value in values.items():
            assign(net, handle(net, name), value() if callable(value) else value)
        return []

    index = subgraph(net, write)
    net.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=index)
    return index


def accumulate(net, variable, x, like):
    total = net.add("ADD", [read(net, variable, like), x], like, "Add")
    assign(net, variable, total)
    return total


def sign(net, name, number, inputs, outputs):
    """`inputs` and `outputs` give tensors' indices by name."""
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = name, number
    signature.inputs, signature.outputs = (
        [schema.TensorMapT(key, index) for key, index in named.items()]
        for named in (inputs, outputs)
    )
    net.model.signatureDefs = [*(net.model.signatureDefs or ()), signature]


def running_total():
    """Gives `total` plus each input so far, times a variable that nothing changes."""
    net, x = Net(), f32(2)
    initialize(net, total=real([10, 20]), gain=lambda: net.add("NEG", [real([-1, -2])], x))
    total = accumulate(net, handle(net, "total"), Fed(x), x)
    return net.giving(net.add("MUL", [total, read(net, handle(net, "gain"), x)], x, "Mul"))


def window(x, start):
    """Keeps the last rows, as streaming convolutions do."""
    net, (rows, width) = Net(), start.shape
    initialize(net, rows=start)
    variable, joined = handle(net, "rows"), x.holding(np.zeros((rows + 1, width), x.data.dtype))
    both = net.add("CONCATENATION", [read(net, variable, start), Fed(x)], joined, "Concatenation")
    assign(net, variable, net.add("SLICE", [both, i32([1, 0]), i32([rows, width])], start))
    return net.giving(both)


def branching():
    """One branch is handed the handle, and the other finds another variable by its name."""
    net, x = Net(), f32(2)
    initialize(net, a=f32(2), b=f32(2))

    def branch(own):
        def write(y):
            net.graph.inputs.append(handed := resource(net))
            return accumulate(net, handle(net, "b") if own else handed, y, x)

        return subgraph(net, write, x)

    indices = {"thenSubgraphIndex": branch(False), "elseSubgraphIndex": branch(True)}
    a = handle(net, "a")
    y = net.add("IF", [Fed(truths(1)), Fed(x), a], x, "If", **indices)
    return net.giving([y, read(net, a, x), read(net, handle(net, "b"), x)])


def looping():
    """The condition reads one variable, and the body passes the handle of another along."""
    net, x, count = Net(), f32(2), i32([1])
    initialize(net, total=f32(2), rounds=i32([0]))

    def more(limit, y):
        net.graph.inputs.insert(0, resource(net))
        return net.add("LESS", [read(net, handle(net, "rounds"), count), limit], truths(1))

    def body(limit, y):
        net.graph.inputs.insert(0, total := resource(net))
        accumulate(net, handle(net, "rounds"), i32([1]), count)
        same = net.add("ADD", [limit, i32([0])], count, "Add")
        return [total, same, net.add("SIN", [accumulate(net, total, y, x)], x)]

    indices = {"condSubgraphIndex": subgraph(net, more, count, x)}
    indices["bodySubgraphIndex"] = subgraph(net, body, count, x)
    limit = net.add("ADD", [read(net, handle(net, "rounds"), count), i32([3])], count, "Add")
    inputs = [handle(net, "total"), limit, net.place(Fed(x))]
    outputs = [resource(net), net.tensor(count), net.tensor(x)]
    net.operator("WHILE", inputs, outputs, "WhileOptions", **indices)
    return net.giving([outputs[2], read(net, outputs[0], x)])


def counter():
    """`add` and `peek` share a variable, `double` has none, and `train` cannot run."""
    net, x = Net(), f32(2)
    once = initialize(net, total=real([10, 20]))
    net.giving(accumulate(net, handle(net, "total"), Fed(x), x))
    sign(net, "add", 0, {"amount": net.graph.inputs[0]}, {"sum": net.graph.outputs[0]})

    def peek(a, b):
        net.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=once)
        return [read(net, handle(net, "total"), x), net.add("SUB", [a, b], x, "Sub")]

    number = subgraph(net, peek, x, x)
    total, difference = net.model.subgraphs[number].outputs
    sign(net, "peek", number, {"less": 1, "more": 0}, {"gap": difference, "total": total})
    number = subgraph(net, lambda y: net.add("ADD", [y, y], x, "Add"), x)
    sign(net, "double", number, {"x": 0}, {"y": 1})
    number = subgraph(net, lambda y: net.custom("FlexReluGrad", [y], x, b""), x)
    sign(net, "train", number, {"x": 0}, {"loss": 1})
    return net


def _table(builder, fields):
    """By slot. An int is a byte, and a dict is a table."""

    def offset(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, dict):
            return _table(builder, value)
        items = list(map(offset, value))
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    offsets = {slot: offset(x) for slot, x in fields.items() if not isinstance(x, int)}
    builder.StartObject(8)
    for slot, value in fields.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            builder.PrependUint8Slot(slot, value, 0)
    return builder.EndObject()


def classifier(mean=(100, 50, 0), std=(2,), kind=AXIS_LABELS):
    """Its scores are the three channels of a photo of one pixel. Its labels are `classes.txt`."""
    net, builder = (
        single("RESHAPE", [f32(1, 1, 1, 3), i32([1, 3])], f32(1, 3)),
        flatbuffers.Builder(),
    )
    image = {0: "image", 4: [{0: 3, 1: {}}, {0: 1, 1: {0: np.float32(mean), 1: np.float32(std)}}]}
    scores = {6: [{0: "notes.txt", 2: 1}, {0: "classes.txt", 2: kind}, {0: "fr.txt", 2: kind}]}
    root = _table(builder, {0: "Colours", 3: [{2: [image], 3: [scores]}], 5: "CC0", 7: "1.0.0"})
    builder.Finish(root, b"M001")
    net.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(net.model.buffers))]
    net.model.buffers.append(schema.BufferT(np.frombuffer(builder.Output(), np.uint8)))
    return net


def packed(model, files=None, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(model), "a", compression) as archive:
        for name, content in (files or {"classes.txt": "red\ngreen\nblue\n"}).items():
            archive.writestr(name, content)
    return stream.getvalue()
