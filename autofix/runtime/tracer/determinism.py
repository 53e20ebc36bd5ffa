"""Asking a GPU for kernels that give the same bits in each run, whatever the program asks for.

cuBLAS also needs CUBLAS_WORKSPACE_CONFIG, which autofix sets before the program starts.
"""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any


def ask_for(torch: Any) -> None:
    if not (torch.version.cuda or torch.version.hip):
        return
    choose = torch.use_deterministic_algorithms

    @functools.wraps(choose)
    def never_off(mode: bool, *, warn_only: bool = False) -> None:
        # An op that has no such kernel must not end a program that runs without us.
        choose(True, warn_only=warn_only or not mode)

    torch.use_deterministic_algorithms = never_off
    never_off(False)
    with suppress(AttributeError):
        torch.utils.deterministic.fill_uninitialized_memory = False
    # cuDNN's benchmark picks a kernel by the clock, so two runs may each repeat and still differ.
    torch.backends.cudnn.benchmark = False
    torch._C._set_cudnn_benchmark = _ignore
    with suppress(AttributeError, KeyError):
        vars(type(torch.backends.cudnn))["benchmark"].setter = _ignore


def _ignore(_: bool) -> None:
    pass
