"""Raising and freeing as torch would, since it checks nothing that a hook saved.

A live process always does so. A traced run frees values only on a GPU that is short of memory.
"""

from __future__ import annotations

from typing import Iterator

import torch

from .faults import Pass
from .graphs import Node
from .saves import Save

_FREED = (
    "Trying to backward through the graph a second time (or directly access saved tensors after "
    "they have already been freed)."
)
_NOTHING = torch.empty(0, device="cpu")
has_released = False


def check(current: Pass | None, save: Save) -> None:
    """Raises at the node where torch does, so that a program that goes on finds the same state."""
    if save.freed_by is not None and (current is None or save.freed_by is not current.mark):
        raise RuntimeError(_FREED)
    if save.tensor._version != save.version:
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace "
            f"operation: [{save.tensor.type()} {list(save.tensor.shape)}] is at version "
            f"{save.tensor._version}; expected version {save.version} instead."
        )


def is_refused(current: Pass) -> bool:
    return any(not each.is_silent for each in current.faults)


def saves_of(current: Pass) -> Iterator[tuple[Node, Save]]:
    """All that a refused pass would have needed, so that one crash shows each of its causes.

    A pass with `inputs=` may not need them all, and an older torch does not show them.
    """
    for node in () if current.is_partial else current.nodes:
        for name in (each for each in dir(node) if each.startswith("_raw_saved_")):
            try:
                raw = getattr(node, name)
            except RuntimeError:
                continue  # Torch has freed it in a pass that was not traced.
            for each in raw if isinstance(raw, tuple) else (raw,):
                if isinstance(save := getattr(each, "data", None), Save):
                    yield node, save


def release(current: Pass) -> None:
    """The tracer keeps the graph, but a program that keeps its losses must not keep the values."""
    global has_released
    has_released = True
    for save in current.freed:
        save.retire()
        save.tensor, save.old_values, save.attributes = _NOTHING, None, None


def is_released(save: Save) -> bool:
    return save.tensor is _NOTHING


def finish(current: Pass) -> None:
    release(current)
    if is_refused(current):  # No hook sees a saved number, so its fault shows only now.
        raise RuntimeError(_FREED)
