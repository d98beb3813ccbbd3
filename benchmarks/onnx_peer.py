"""ONNX Runtime on one thread, as a peer."""

import onnxruntime
from onnx import helper, numpy_helper

node = helper.make_node


def onnx_call(nodes, inputs, constants=None, outputs=("y",), opset=21):
    """A callable that runs these ONNX nodes on `inputs`, a dict of arrays."""
    graph = helper.make_graph(
        nodes,
        "peer",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(x, name) for name, x in (constants or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, inputs)
