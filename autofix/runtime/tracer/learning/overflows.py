"""Gradients that are not finite: where they arise, and whether they do harm."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from .. import graphs, stacks
from ..graphs import Node
from . import flats, measures, replay

_FIRST_SEARCHES = 8
_EXPLODED = 1e8
"""After a gradient of this size it is the training that diverges, and no operation is at fault."""
_USUAL_SCALE = 65536
_ANOMALY = re.compile(r"Function '(\w+)' returned nan values")

source: dict[str, Any] | None = None
"""The latest one found, until a step has shown that the program copes with it."""
_victims: list[Any] = []
_count = streak = 0
"""The passes with such gradients: in all, and since the last sound step."""
_largest = 0.0


def is_sound(gradients: list[Any]) -> bool:
    """The quick test of a routine pass."""
    global _largest
    try:
        total = sum(measures.plain_norms(gradients))
    except RuntimeError:  # They have since moved to several devices, or become sparse.
        return False
    _largest = total if math.isfinite(total) else _largest
    return math.isfinite(total)


def after_pass(
    outputs: Any, seeds: Any, nodes: list[Node], leaves: list[Any], norms: list[float | None]
) -> bool:
    """Whether there is news."""
    global _count, _largest, streak
    spoilt = [e for e, norm in zip(leaves, norms) if norm is not None and not math.isfinite(norm)]
    if not spoilt:
        _largest = max(filter(None, norms), default=0)
        return False
    _count, streak = _count + 1, streak + 1
    is_due = _count <= _FIRST_SEARCHES or not _count & (_count - 1)
    if not is_due or (source and source["harm"]) or not all(map(measures.is_finite, spoilt)):
        return False
    is_loss_finite = all(map(measures.is_finite, outputs))
    is_half = _has_half_precision(nodes)
    node = None
    with suppress(AttributeError, RuntimeError):  # An older torch does not describe its nodes.
        if is_loss_finite:
            search = partial(replay.in_backward, outputs, seeds, set(map(id, spoilt)))
            # What is still not finite without a scaler's factor is no overflow that it can mend.
            node = search(may_recompute=False, scale=1 / _USUAL_SCALE) if is_half else None
            is_half &= node is None
            node = node or search(may_recompute=not is_half)
        elif _largest < _EXPLODED:
            node = replay.in_forward(nodes, may_recompute=not is_half)
    if node is None and is_loss_finite and source is None:
        node = _only_function(nodes, spoilt)
    if node is not None and _largest < _EXPLODED * (_USUAL_SCALE if is_half else 1):
        _note(node, is_half, "")
        _victims[:] = spoilt[:1]
    return node is not None


def after_error(error: BaseException, outputs: Any, seeds: Any) -> bool:
    """Anomaly mode ends a pass at the first NaN, which may come well after an infinity."""
    named = _ANOMALY.search(str(error))
    if named is None or (source and source["harm"] == "raised"):
        return False
    nodes, node = graphs.below(graphs.roots_of(outputs)), None
    is_loss_finite = all(map(measures.is_finite, outputs))
    with suppress(AttributeError, RuntimeError):
        if not is_loss_finite:
            node = replay.in_forward(nodes, may_recompute=True)
        node = node or replay.in_backward(outputs, seeds, set(), may_recompute=True)
    namesakes = [each for each in nodes if type(each).__name__ == named[1]]
    if node is None and len(set(map(flats.made_at, namesakes))) == 1:
        node = namesakes[0]
    if node is not None:
        _note(node, False, "raised", str(error).partition("\n")[0])
    return node is not None


def look_for_harm() -> bool:
    is_harmed = source is not None and not all(map(measures.is_finite, _victims))
    if source is not None and is_harmed:
        source["harm"] = "weights"
        _victims.clear()
    return is_harmed


def after_step() -> bool:
    """A step that leaves the weights finite shows that the gradients were skipped or mended."""
    global source, streak
    if look_for_harm():
        return True
    if source and not source["harm"] and all(measures.is_finite(e.grad) for e in _victims):
        source, streak = None, 0
        _victims.clear()
        return True
    return False


def _note(node: Node, is_half: bool, harm: str, error: str = "") -> None:
    global source
    has_finite_operands = True
    with suppress(RuntimeError):
        has_finite_operands = is_half or flats.is_custom(node) or replay.has_finite_operands(node)
    source = {
        "operation": "function" if flats.is_custom(node) else flats.operation_of(node),
        "stack": flats.made_at(node),
        "backward": stacks.here(),
        "has_finite_operands": has_finite_operands,
        "is_half": is_half,
        "harm": harm,
        "error": error,
    }


def _has_half_precision(nodes: list[Node]) -> bool:
    described = (like for node in nodes for like in getattr(node, "_input_metadata", ()))
    return any(like.dtype == torch.float16 for like in described)


def _only_function(nodes: list[Node], spoilt: list[Any]) -> Node | None:
    """With torch's own nodes cleared, the one custom Function on the way is to blame."""
    leaves = set(map(id, spoilt))
    suspects = [n for n in nodes if flats.is_custom(n) and graphs.trained_through([n]) & leaves]
    is_clear = len(set(map(flats.made_at, suspects))) == 1 and hasattr(nodes[0], "_input_metadata")
    return suspects[0] if is_clear else None
