"""A reference for a program that writes to a result of `chunk`, `split` or `unbind`.

Torch refuses that write. Marked as an ordinary view, the result gets the right gradients all the
same, as a slice would.
"""

from __future__ import annotations

from typing import Any

import torch

_autograd: Any = torch._C._autograd


class _OrdinaryViews(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for each in result if isinstance(result, (tuple, list)) else ():
            is_view = isinstance(each, torch.Tensor) and each._is_view()
            kinds = _autograd.CreationMeta
            if is_view and _autograd._get_creation_meta(each) == kinds.MULTI_OUTPUT_NODE:
                _autograd._set_creation_meta(each, kinds.DEFAULT)
        return result


def allow() -> None:
    if hasattr(_autograd, "_set_creation_meta"):  # An older torch refuses the write as ever.
        _OrdinaryViews().__enter__()  # type: ignore[no-untyped-call]
