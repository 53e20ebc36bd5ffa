"""A reference for a program that writes to a result of `chunk`, `split` or `unbind`.

Torch refuses that write. An ordinary view of the same memory may be written, as a slice may, and
gets the right gradients.
"""

from __future__ import annotations

from typing import Any

import torch

_MAKE_SEVERAL_VIEWS = frozenset({"chunk", "split", "split_with_sizes", "unbind"})


class _OrdinaryViews(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") not in _MAKE_SEVERAL_VIEWS or not args:
            return result
        whole = args[0]
        return tuple(whole.as_strided(e.size(), e.stride(), e.storage_offset()) for e in result)


def allow() -> None:
    _OrdinaryViews().__enter__()  # type: ignore[no-untyped-call]
