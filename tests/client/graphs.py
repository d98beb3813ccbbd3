def one_node(op="ABS", **metadata):
    """A graph from `x` to `y`, which are alike."""
    operand = {"type": "TENSOR_FLOAT32", "shape": [None]} | metadata
    return {
        "operands": {"x": operand, "y": operand},
        "operations": [{"op": op, "inputs": ["x"], "outputs": ["y"]}],
        "inputs": ["x"],
        "outputs": ["y"],
    }
