"""Tracing one block in an interpreter that lives on, and leaving torch as it was."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from typing import Any, Iterator

import torch
from torch.optim import optimizer

from . import hooks, passes, saves, steps
from .channel import SETTINGS


@contextmanager
def traced() -> Iterator[None]:
    variable: Any = torch.autograd.Variable
    context: Any = torch.autograd.function.BackwardCFunction
    with ExitStack() as undo:
        undo.callback(setattr, variable, "_execution_engine", variable._execution_engine)
        undo.callback(SETTINGS.update, is_over=True)
        variable._execution_engine = passes.Engine(variable._execution_engine)
        steps.watch_passes()
        passes.hand_back_originals()
        undo.callback(delattr, context, "saved_tensors")
        saves.follow_data_assignment()
        undo.callback(delattr, torch.Tensor, "data")
        # The optimizers exist already, so only torch's own hooks reach them all.
        undo.callback(optimizer.register_optimizer_step_pre_hook(steps.begin).remove)
        undo.callback(optimizer.register_optimizer_step_post_hook(steps.end).remove)
        undo.callback(hooks.leave, hooks.enter())
        yield
