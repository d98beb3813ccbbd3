"""Each module's `jobs()` yields `(label, {"opserve": call, "NumPy": call, "ORT": call})`.

A job has at least one peer, and is of a size met in real networks.
"""
