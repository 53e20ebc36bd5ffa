"""Switching the tracer on in every thread, and saying where it cannot see."""

from __future__ import annotations

import atexit
import threading
from typing import Any

import torch
from torch.utils import _python_dispatch

from . import births, passes, saves, stacks
from .patches import patch
from .writes import WriteWatcher, remove_watcher

_autograd: Any = torch._C._autograd
_state = threading.local()


def trace() -> None:
    variable: Any = torch.autograd.Variable
    patch(variable, "_execution_engine", passes.Engine(variable._execution_engine))
    saves.watch_layer_flags()
    saves.follow_data_assignment()
    passes.hand_back_originals()
    _notice_other_hooks()
    _yield_to_transforms()
    _follow_new_threads()
    if threading.current_thread() is not threading.main_thread():
        stacks.blind("thread")
    enter()
    atexit.register(leave)


def enter() -> None:
    _push_hooks()
    # Entering the mode would also set flags for the whole process, which threads reset out of turn.
    _python_dispatch._push_mode(WriteWatcher())  # type: ignore[no-untyped-call]


def leave() -> None:
    """Torch must not be left holding Python objects when the thread ends.

    Under hooks of the program's own, ours stay until a later call.
    """
    remove_watcher()
    _state.is_suspended = False
    if getattr(_state, "has_hooks", False) and _are_hooks_on_top():
        _pop_hooks()


def _are_hooks_on_top() -> bool:
    """An older torch cannot say. If it pops the program's instead, the program pops ours."""
    top = getattr(_autograd, "_top_saved_tensors_default_hooks", None)
    return top is None or saves.Save in (top(True) or ())


def _push_hooks() -> None:
    _autograd._push_saved_tensors_default_hooks(saves.Save, passes.unpack)
    _state.has_hooks = True


def _pop_hooks() -> None:
    _autograd._pop_saved_tensors_default_hooks()
    _state.has_hooks = False


def _follow_new_threads() -> None:
    thread_class: Any = threading.Thread
    bootstrap = thread_class._bootstrap_inner

    def traced(thread: threading.Thread) -> None:
        saves.local.stamps_nodes = True
        enter()
        try:
            bootstrap(thread)
        finally:
            leave()
            births.flush()

    patch(thread_class, "_bootstrap_inner", traced)


def _notice_other_hooks() -> None:
    hooks: Any = torch.autograd.graph.saved_tensors_hooks
    enter = hooks.__enter__

    def noticed(self: Any) -> Any:
        if stacks.here():
            stacks.blind("hooks")
        return enter(self)

    patch(hooks, "__enter__", noticed)


def _yield_to_transforms() -> None:
    """Lift our hooks for `torch.func.grad` and its kin, which refuse any saved-tensor hook."""
    disable, enable = _autograd._saved_tensors_hooks_disable, _autograd._saved_tensors_hooks_enable

    def disable_ours_first(*args: Any, **kwargs: Any) -> None:
        if getattr(_state, "has_hooks", False):
            stacks.blind("transform")
            _pop_hooks()
            _state.is_suspended = True
        disable(*args, **kwargs)

    def enable_ours_again() -> None:
        enable()
        if getattr(_state, "is_suspended", False):
            _state.is_suspended = False
            _push_hooks()

    patch(_autograd, "_saved_tensors_hooks_disable", disable_ours_first)
    patch(_autograd, "_saved_tensors_hooks_enable", enable_ours_again)
