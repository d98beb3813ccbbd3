"""Rewrites of a graph as it is imported. Unlike the runtime's, they know operations by name.

A pass never removes a tensor: it computes it another way, which may leave other nodes with no
reader. A run skips those, and a trace runs them too, so it shows every tensor of the file.
"""

from core_ops.formats.passes import activations, affine, copies, integers, layout, normalization
from core_ops.formats.passes.rewriter import Pass, Rewriter

__all__ = ["ALL", "Pass", "Rewriter"]

ALL: tuple[Pass, ...] = (
    copies.skip_roundings,
    copies.skip_copies,
    normalization.fuse_layer_normalization,
    activations.fuse_gelu,
    activations.fuse_swish,
    layout.sink_transposes,
    copies.skip_copies,
    integers.scale_sums,
    integers.add_biases,
    affine.fold_into_weights,
    activations.fuse_clamps,
    copies.absorb_padding,
)
