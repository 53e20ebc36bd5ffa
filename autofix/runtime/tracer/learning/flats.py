"""Weights that a backward pass reaches only through a node that passes nothing on."""

from __future__ import annotations

import re
from typing import Any

import torch

from .. import births, graphs
from ..graphs import Node
from ..stacks import Stack
from . import roster
from .roles import Cut

_FLAT = frozenset({"Round", "Floor", "Ceil", "Trunc", "Sign", "Sgn", "Normal", "Bernoulli"})


def operation_of(node: Node) -> str:
    return re.sub(r"Backward\d*$", "", type(node).__name__)


def made_at(node: Node) -> Stack:
    """A custom Function's node is noticed within its `forward`, and belongs to the caller."""
    stack = births.made_at(node)
    forward = getattr(getattr(node, "_forward_cls", None), "forward", None)
    codes, own = [level[3] for level in stack], getattr(forward, "__code__", None)
    return stack[codes.index(own) + 1 :] if own in codes else stack


def is_custom(node: Node) -> bool:
    return isinstance(node, torch.autograd.function.BackwardCFunction)


def _is_flat(node: Node) -> bool:
    operation = operation_of(node)
    if operation in ("Softmax", "LogSoftmax") and hasattr(node, "_input_metadata"):
        # A negative dimension is saved as an unsigned number.
        shape, dimension = node._input_metadata[0].shape, node._saved_dim
        return bool(shape) and shape[dimension - (dimension >> 63 << 64)] == 1
    return operation in _FLAT or bool(getattr(node, "_saved_rounding_mode", None))


def explain(roots: list[Node], nodes: list[Node], starved: list[Any]) -> None:
    """Find out why each of the starved leaves has so far got only zeros, or nothing."""
    zeros = {id(each) for each in starved if each.grad is not None}
    _blame(roots, set(filter(_is_flat, nodes)), zeros, "zero")
    _blame(roots, set(filter(is_custom, nodes)), set(map(id, starved)) - zeros, "function")


def _blame(roots: list[Node], walls: set[Node], leaves: set[int], kind: str) -> None:
    if not walls or not leaves:
        return
    found, seen = list(roots), {None, *roots}
    for node in found:
        for parent, _ in () if node in walls else node.next_functions:
            if parent not in seen:
                seen.add(parent)
                found.append(parent)
    behind = leaves - {id(node.variable) for node in found if hasattr(node, "variable")}
    for wall in filter(walls.__contains__, found):
        for node in graphs.below([wall]) if behind else ():
            if hasattr(node, "variable") and id(node.variable) in behind:
                behind.discard(id(node.variable))
                roster.of(node.variable).loss = [Cut(kind, made_at(wall), operation_of(wall))]
