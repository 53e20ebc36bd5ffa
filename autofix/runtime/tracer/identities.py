"""Names for parameters that hold from one run to the next, however optimizers are built."""

from __future__ import annotations

import hashlib
import weakref
from collections import Counter
from typing import Any

import torch

_SAMPLE = 32
_known: dict[int, str] = {}
_taken: Counter[str] = Counter()


def of(parameters: list[torch.Tensor]) -> list[str]:
    """Each goes by the values that it had when first seen, since the runs are seeded.

    One that starts as a constant, like a bias, goes by the random one before it too.
    """
    anchor = ""
    for parameter in parameters:
        if id(parameter) not in _known:
            values = _sample(parameter)
            is_random = len(set(values)) > 1 or any(each not in (0, 1) for each in values)
            text = repr((values, values and tuple(parameter.shape), "" if is_random else anchor))
            digest = hashlib.sha256(text.encode()).hexdigest()[:16]
            _taken[digest] += 1
            _known[id(parameter)] = f"{digest}.{_taken[digest]}"
            weakref.finalize(parameter, _known.pop, id(parameter), None).atexit = False
        anchor = _known[id(parameter)]
    return [_known[id(each)] for each in parameters]


def _sample(parameter: Any) -> list[Any]:
    try:
        local = parameter.to_local() if hasattr(parameter, "to_local") else parameter
        return list(local.detach().reshape(-1)[:_SAMPLE].tolist())
    except (RuntimeError, ValueError, NotImplementedError):
        return []  # lazy, sparse, or on the meta device
