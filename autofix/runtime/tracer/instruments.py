"""Attaching the tracer to torch, for a traced command and for a live process alike."""

from __future__ import annotations

import re
from typing import Any

from .channel import SETTINGS, emit

OLDEST_TORCH = (2, 0)


def attach(torch: Any) -> bool:
    """Install the tracer in torch, and say whether this torch is new enough for that."""
    version = str(getattr(torch, "__version__", "0.0"))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
        emit("old-torch", version=version)
        return False

    from . import cuda_graphs, hooks, post_mortem, signs, steps
    from .learning import observer

    cuda_graphs.watch()
    steps.watch_optimizers()
    if SETTINGS["traces"]:
        observer.watch()
        hooks.trace()
        signs.watch()
        post_mortem.watch()
    steps.watch_passes()
    emit("torch", version=version)
    return True
