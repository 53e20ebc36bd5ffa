"""Telling a loss by how it is computed."""

from __future__ import annotations

from autofix.domain.graph import Node

_REDUCTIONS = frozenset({"mean", "sum", "norm", "cross_entropy", "kl_div"})
_SCALINGS = frozenset({"add", "add_", "sub", "sub_", "mul", "mul_", "div", "div_", "neg", "cast"})


def is_reduction(node: Node, depth: int = 4) -> bool:
    """Whether a node is a sum, a mean or one of torch's losses, or arithmetic on such things."""
    name = node.operation
    if name in _REDUCTIONS:
        return node.is_total
    if name.endswith(("_loss", "Loss")) or "cross_entropy" in name:
        return True
    if name not in _SCALINGS or not depth:
        return False
    if name.startswith(("sub", "div")) and node.edges and node.edges[0][0].leaf:
        return False  # an input that is centred or scaled keeps its shape
    parents = [parent for parent, _ in node.edges if parent.leaf is None]
    return bool(parents) and all(is_reduction(parent, depth - 1) for parent in parents)
