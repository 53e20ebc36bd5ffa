"""The conversions to numpy that a function shows to fail with no caller in sight."""

from __future__ import annotations

from autofix.domain.autograd import Violation
from autofix.domain.graph import Node, consumers_first
from autofix.domain.storage import Role
from autofix.model.hazards import HazardKind


def converts_own_graph(violation: Violation, called_at: int | None) -> bool:
    """Whether the call itself asked for the gradient, and so is meant to run with gradients on."""
    if violation.kind is not HazardKind.TO_NUMPY or violation.node is None or called_at is None:
        return False
    nodes = consumers_first([violation.node])
    return any(node.point.time > called_at and _is_asked_for(node) for node in nodes)


def _is_asked_for(node: Node) -> bool:
    """Whether a leaf was made with `requires_grad=True`. Weights have that in inference too."""
    if node.leaf is None or node.leaf.storage.role is not Role.ACTIVATION:
        return False
    return any(
        each.arg == "requires_grad" and getattr(each.value, "value", None) is True
        for each in getattr(node.point.node, "keywords", ())
    )
