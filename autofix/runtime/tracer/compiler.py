"""The compiler is off, as it hides saves and writes. Only torch's own control flow needs it."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

import torch

from . import stacks
from .writes import unwatched


def watch() -> None:
    compile_it: Any = torch.compile

    @functools.wraps(compile_it)
    def noticed(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith(("torch._higher_order_ops", "torch.nn.attention")):
            return _with_compiler(lambda: compile_it(*args, **kwargs))
        stacks.blind("compile")
        return compile_it(*args, **kwargs)

    torch.compile = noticed


def _with_compiler(make: Callable[[], Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        stacks.blind("control flow")
        config: Any = sys.modules["torch._dynamo"].config
        with config.patch(disable=False), unwatched():
            return make()(*args, **kwargs)

    return call
