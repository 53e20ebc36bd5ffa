"""Finding the node at which a gradient first was not finite, once one has been seen.

The tracer keeps each graph, so the pass can be repeated by calling its nodes one at a time.
That fires no hook and adds to no `.grad`. A custom Function is never called again.
"""

from __future__ import annotations

from typing import Any

import torch

from .. import graphs
from ..graphs import Node
from ..saves import Save
from .flats import is_custom, operation_of
from .layout import consumers_first
from .measures import is_finite

_OPERANDS = ("self", "other", "exponent", "mat1", "mat2", "input", "target")


def in_backward(
    outputs: Any, seeds: Any, spoilt: set[int], *, may_recompute: bool, scale: float = 1
) -> Node | None:
    """The source of what reaches these leaves or, if none is given, of the first NaN."""
    given: dict[Node, dict[int, torch.Tensor]] = {}
    sources: dict[Node, Node] = {}
    for output, seed in zip(outputs, seeds):
        if isinstance(output, torch.Tensor) and output.grad_fn is not None:
            if not is_finite(seed):
                return None
            seed = torch.ones_like(output) if seed is None else seed
            given.setdefault(output.grad_fn, {})[output.output_nr] = seed * scale
    for node in consumers_first(graphs.roots_of(outputs)):
        if hasattr(node, "variable"):
            if node in sources and id(node.variable) in spoilt:
                return sources[node]
            continue
        results = _call(node, given.pop(node, {}), may_recompute=may_recompute)
        for (parent, slot), result in zip(node.next_functions, results):
            if parent is None or result is None:
                continue
            if not is_finite(result):
                sources.setdefault(parent, sources.get(node, node))
                if not spoilt and result.isnan().any():
                    return sources.get(node, node)
            slots, result = given.setdefault(parent, {}), _fitted(result, parent, slot)
            slots[slot] = slots[slot] + result if slot in slots else result
    return None


def in_forward(nodes: list[Node], *, may_recompute: bool) -> Node | None:
    """For a loss that is not finite itself: the earliest node whose own derivative is not."""
    for node in sorted(nodes, key=lambda each: graphs.number_of(each) or 0):
        if hasattr(node, "variable") or not _may_call(node, may_recompute):
            continue
        if operation_of(node) in ("Log", "Log2", "Log10") and (node._saved_self <= 0).any():
            return node
        ones = {0: _filled(node._input_metadata[0], 1)}
        results = zip(node.next_functions, _call(node, ones, may_recompute=may_recompute))
        if not all(is_finite(result) for (parent, _), result in results if parent is not None):
            return node
    return None


def has_finite_operands(node: Node) -> bool:
    return all(is_finite(getattr(node, f"_saved_{name}", None)) for name in _OPERANDS)


def _may_call(node: Node, may_recompute: bool) -> bool:
    """Under a checkpoint, reading a saved tensor runs the forward code again."""
    if is_custom(node):
        return False
    saved = (getattr(node, name) for name in dir(node) if name.startswith("_raw_saved_"))
    packed = (getattr(each, "data", None) for each in saved)
    return may_recompute or all(e is None or isinstance(e, (Save, torch.Tensor)) for e in packed)


def _call(node: Node, given: dict[int, torch.Tensor], *, may_recompute: bool) -> list[Any]:
    if not given:
        return []
    if _may_call(node, may_recompute):
        try:
            result = node(*(given.get(slot) for slot in range(len(node._input_metadata))))
            return list(result) if isinstance(result, (list, tuple)) else [result]
        except (RuntimeError, TypeError):
            pass
    # What stands in for its results is finite just if what it got is.
    value = 1 if all(map(is_finite, given.values())) else float("nan")
    return [p and _filled(p._input_metadata[slot], value) for p, slot in node.next_functions]


def _filled(like: Any, value: float) -> torch.Tensor:
    return torch.full(like.shape, value, dtype=like.dtype, device=like.device)


def _fitted(gradient: torch.Tensor, node: Node, slot: int) -> torch.Tensor:
    """The engine, not the node, undoes broadcasting and promotion."""
    like = node._input_metadata[slot]
    if list(gradient.shape) != list(like.shape):
        gradient = gradient.sum_to_size(like.shape)
    if gradient.is_complex() and not like.dtype.is_complex:
        gradient = gradient.real
    return gradient.to(like.device, like.dtype)
