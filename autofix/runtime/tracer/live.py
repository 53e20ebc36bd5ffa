"""Tracing a process that is running already, for a while, and leaving torch as it was."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any, Callable

from . import channel, crashes, imports, instruments, patches
from .channel import SETTINGS, emit

Listener = Callable[[int, "BaseException | None"], None]
"""A callback that is told the number of each backward pass that has ended, and its error."""
_sentries: list[_Sentry] = []


class _Sentry:
    """Stands in for autograd's engine. Once the tracing is over it only counts."""

    def __init__(self, torch: Any, plain: Any, listener: Listener) -> None:
        self.variable, self.plain = torch.autograd.Variable, plain
        self._traced = self.variable._execution_engine
        self._current_node = torch._C._current_autograd_node
        self._listener = listener
        self.passes = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        engine = self.plain if SETTINGS["is_over"] else self._traced
        if self._current_node() is not None:  # a part of a pass that is under way
            return engine.run_backward(*args, **kwargs)
        try:
            result = engine.run_backward(*args, **kwargs)
        except RuntimeError as error:
            self._after_pass(error)
            _hide_tracer(error)
            raise
        self._after_pass(None)
        return result

    def _after_pass(self, error: BaseException | None) -> None:
        self.passes += 1
        if SETTINGS["is_over"]:
            _leave_thread()
        self._listener(self.passes, error)


def _hide_tracer(error: BaseException) -> None:
    """Cut the tracer's frames off a traceback, or torch's error would look like our fault."""
    own = os.path.dirname(__file__)
    below = error.__traceback__ and error.__traceback__.tb_next
    while below and below.tb_frame.f_code.co_filename.startswith(own + os.sep):
        below = below.tb_next
    error.__traceback__ = below


def start(listener: Listener) -> None:
    emit("python")
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget_parent)
    imports.after({"torch": lambda torch: _attach(torch, listener)})


def _forget_parent() -> None:
    channel.held[:] = [each for each in channel.held if each["event"] in ("python", "torch")]
    channel.tallies.clear()
    for sentry in _sentries:
        sentry.passes = 0


def _attach(torch: Any, listener: Listener) -> None:
    plain = torch.autograd.Variable._execution_engine
    if instruments.attach(torch):
        _sentries.append(_Sentry(torch, plain, listener))
        torch.autograd.Variable._execution_engine = _sentries[0]
        imports.after({"torch._dynamo.eval_frame": _yield_to_compiler})


def _yield_to_compiler(module: Any) -> None:
    """Under the tracer, compiled code would run eagerly for ever, and may round otherwise.

    Whenever it was compiled, each call of such code begins with this function of torch's.
    """
    name = "install_generation_tagging_init"
    if begin := getattr(module, name, None):

        def stop_first() -> None:
            channel.emit_once("compiled")
            stop()
            begin()

        patches.patch(module, name, stop_first)


def watch_crashes() -> None:
    """Watch for crashes until the process ends: a write that raises is placed with no tracing."""
    crashes.watch_threads()
    crashes.watch_processes(sys.modules["multiprocessing.process"])
    patches.keep()


def stop() -> None:
    """End the tracing, so that the program runs at its own speed again."""
    SETTINGS["is_over"] = True
    imports.forget()
    patches.undo()
    if _sentries:
        from . import saves, signs
        from .learning import observer

        observer.finish()
        signs.is_watching = False
        saves.local.node_stacks.clear()
        _leave_thread()


def _leave_thread() -> None:
    from . import hooks

    hooks.leave()


def close() -> None:
    stop()
    for sentry in _sentries:
        from . import hooks

        atexit.unregister(hooks.leave)
        if sentry.variable._execution_engine is sentry:
            sentry.variable._execution_engine = sentry.plain
