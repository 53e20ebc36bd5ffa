"""Asking a GPU for kernels that give the same bits in each run, whatever the program asks for.

cuBLAS also needs CUBLAS_WORKSPACE_CONFIG, which autofix sets before the program starts.
"""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any

import torch

from . import graphs
from .patches import EngineProxy

_FUSED_ATTENTION = ("ScaledDotProductFlashAttention", "ScaledDotProductEfficientAttention")


def ask_for() -> None:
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
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # cuDNN's benchmark picks a kernel by the clock, so two runs may each repeat and still differ.
    torch.backends.cudnn.benchmark = False
    torch._C._set_cudnn_benchmark = _ignore
    with suppress(AttributeError, KeyError):
        vars(type(torch.backends.cudnn))["benchmark"].setter = _ignore
    # cuDNN's attention has no deterministic kernel, so flash attention has to take its place.
    with suppress(AttributeError):
        torch.backends.cuda.enable_cudnn_sdp(False)
    variable: Any = torch.autograd.Variable
    variable._execution_engine = _Engine(variable._execution_engine)


def _ignore(arg: bool) -> None:
    pass


class _Engine(EngineProxy):
    """Makes the request strict for fused attention, which ignores one that only warns."""

    def run_backward(self, outputs: Any, *rest: Any, **named: Any) -> Any:
        only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
        handles = []
        for node in graphs.below(graphs.roots_of(outputs)):
            if type(node).__name__.startswith(_FUSED_ATTENTION):
                handles.append(node.register_prehook(functools.partial(_request, False)))
                handles.append(node.register_hook(functools.partial(_request, only_warns)))
        try:
            return self._engine.run_backward(outputs, *rest, **named)
        finally:
            _request(only_warns)
            for handle in handles:
                handle.remove()


def _request(only_warns: bool, *_: object) -> None:
    torch._C._set_deterministic_algorithms(True, warn_only=only_warns)
