"""Rewrites of a bound graph that change no result.

A pass takes the nodes in the order that they run, and gives those that are left. Nodes are bound as
a pass asks for them, so what it learns from one is there for the next.
"""

from collections.abc import Callable, Iterable, Sequence

from core_ops.runtime.nodes import BoundGraph, BoundNode
from core_ops.runtime.passes.alias import alias
from core_ops.runtime.passes.fold import fold
from core_ops.runtime.passes.fuse import fuse
from core_ops.runtime.passes.inline import inline
from core_ops.runtime.passes.specialize import specialize
from core_ops.runtime.passes.weight_only import weight_only

Pass = Callable[[Iterable[BoundNode], BoundGraph], Iterable[BoundNode]]

ON_LOADING: tuple[Pass, ...] = (fold, specialize)
# Converters compute sizes from shapes, which are constants once the inputs' shapes are known.
FOR_EACH_SHAPE: tuple[Pass, ...] = (inline, fold, weight_only)
# Then one of these. A trace needs every node's results, which fusion does away with.
FUSED: tuple[Pass, ...] = (fuse, alias)
UNFUSED: tuple[Pass, ...] = (alias,)


def apply(passes: Sequence[Pass], nodes: Iterable[BoundNode], graph: BoundGraph) -> list[BoundNode]:
    for rewrite in passes:
        nodes = rewrite(nodes, graph)
    return list(nodes)
