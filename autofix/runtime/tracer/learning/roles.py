"""Cuts, and the part that a value goes on to play in the loss once it has left its graph."""

from __future__ import annotations

from typing import Any, Dict, NamedTuple

from ..stacks import Stack

_MOST_CUTS = 64
_COMPARISONS = ("sub", "rsub", "kl_div", "binary_cross_entropy", "dist")
_PRODUCTS = frozenset({"mul", "mm", "bmm", "dot"})
_SUMS = frozenset({"add", "sub", "rsub", "neg", "sum", "mean", "stack", "cat", "clone", "_to_copy"})


class Cut(NamedTuple):
    kind: str
    stack: Stack
    operation: str = ""
    back: Stack = ()
    """Where numbers that had left torch may have come back."""
    is_target: bool = False
    """Whether the value was compared with one that has a graph, and went into no layer."""
    is_idle: bool = True
    """Whether the value has only been added to what has a graph, so that no gradient shows it."""


Cuts = Dict[Cut, int]
"""Each cut has the bits of the weights that lie behind it."""


def joined(first: Cuts, second: Cuts) -> Cuts:
    """Neither is changed, so marks may share them."""
    if not first or not second or first is second:
        return first or second
    both = dict(first)
    for cut, bits in second.items():
        if cut in both or len(both) < _MOST_CUTS:
            both[cut] = both.get(cut, 0) | bits
    return both


def only(cuts: Cuts, wanted: int) -> Cuts:
    return {cut: bits & wanted for cut, bits in cuts.items() if bits & wanted}


def in_use(cuts: Cuts) -> Cuts:
    """Mark the cuts as used, for a custom Function's inputs: no graph shows what they meet."""
    changed: Cuts = {}
    for cut, bits in cuts.items():
        changed = joined(changed, {cut._replace(is_idle=False): bits})
    return changed


def after_use(cuts: Cuts, name: str, tensor: Any, inputs: list[Any], *, is_layer: bool) -> Cuts:
    """The cuts behind one input of an operation, as they stand behind its result."""
    graphs = [each for each in inputs if each.requires_grad]
    if not cuts or not (graphs or is_layer):
        return cuts
    is_scaled = name.rstrip("_") in ("mul", "div") and len(graphs) == 1 and graphs[0] is tensor
    stays_idle = not is_layer and (is_scaled or name.rstrip("_") in _SUMS)
    is_constant = not tensor.requires_grad and tensor.numel() > 1
    changed: Cuts = {}
    for cut, bits in cuts.items():
        is_target = cut.is_target and not is_layer
        if is_constant and not is_layer:
            if name.startswith(_COMPARISONS) or "loss" in name:
                is_target = True
            elif name in _PRODUCTS:
                is_target = cut.kind in ("detach", "no-grad")
        key = cut._replace(is_target=is_target, is_idle=cut.is_idle and stays_idle)
        changed[key] = changed.get(key, 0) | bits
    return changed
