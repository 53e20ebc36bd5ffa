"""Reads `[folder, mode]` lines, runs each folder's main.py in a fork, and answers in JSON.

A process of its own, so that no other test's threads, hooks or patches reach the programs.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import json
import os
import random
import re
import runpy
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.overrides import TorchFunctionMode

TIME_LIMIT_S = 120
FRAMEWORKS = {
    "accelerate": "import accelerate",
    "lightning": "import lightning",
    "transformers": "from transformers import Trainer",
}


@contextlib.contextmanager
def reference_semantics() -> Iterator[None]:
    """Give every backward pass the values that its forward pass saw, and free no graph."""

    def retaining(call: Callable[..., Any], position: int) -> Callable[..., Any]:
        def retained(*args: Any, **kwargs: Any) -> Any:
            if len(args) > position:
                return call(*args[:position], True, *args[position + 1 :], **kwargs)
            return call(*args, **{**kwargs, "retain_graph": True})

        return retained

    torch.autograd.backward = retaining(torch.autograd.backward, 2)
    torch.autograd.grad = retaining(torch.autograd.grad, 3)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
        yield


class CopiesToHost(TorchFunctionMode):
    """Like a GPU, the meta device refuses numpy. Unlike one, it has no values to hand over."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("cpu", "item", "tolist", "__float__"):
            like = args[0]
            args = (torch.ones_like(like, device="cpu", requires_grad=like.requires_grad),)
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def mock_accelerator() -> Iterator[None]:
    with torch.device("meta"), CopiesToHost():
        yield


MODES = {
    "plain": contextlib.nullcontext,
    "reference": reference_semantics,
    "accelerator": mock_accelerator,
}


class Recorder:
    """Keeps series by optimizer, since a safe fix may change the order of their steps."""

    def __init__(self) -> None:
        self.series: dict[str, list[float]] = {}
        self._optimizers: list[torch.optim.Optimizer] = []
        self._steps: Counter[int] = Counter()
        construct = torch.optim.Optimizer.__init__

        def recording(optimizer: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> None:
            construct(optimizer, *args, **kwargs)
            self._optimizers.append(optimizer)

        torch.optim.Optimizer.__init__ = recording
        register_optimizer_step_post_hook(self._after_step)

    def _after_step(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        index = self._optimizers.index(optimizer)
        self._steps[index] += 1
        grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in _parameters(optimizer)]
        self.series[f"gradients of optimizer {index}, step {self._steps[index]}"] = _floats(grads)

    def finish(self) -> None:
        for index, optimizer in enumerate(self._optimizers):
            self.series[f"parameters of optimizer {index}"] = _floats(_parameters(optimizer))


def _parameters(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _floats(tensors: list[torch.Tensor]) -> list[float]:
    return [x for tensor in tensors for x in tensor.detach().to_dense().flatten().tolist()]


def execute(folder: str, mode: str) -> dict[str, Any]:
    os.chdir(folder)
    sys.path[0], sys.argv, sys.dont_write_bytecode = folder, ["main.py"], True
    torch.default_generator.manual_seed(0)
    numpy.random.seed(0)
    random.seed(0)
    recorder, printed, error = Recorder(), io.StringIO(), None
    try:
        with contextlib.redirect_stdout(printed), MODES[mode]():
            runpy.run_path(os.path.join(folder, "main.py"), run_name="__main__")
            recorder.finish()
    except Exception as failure:
        error = f"{type(failure).__name__}: {failure}"
    return {"error": error, "printed": printed.getvalue(), "series": recorder.series}


def in_fork(folder: str, mode: str) -> str:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(TIME_LIMIT_S)
            os.dup2(2, 1)  # standard output carries the answers
            with open(writing, "w") as pipe:
                pipe.write(json.dumps(execute(folder, mode)))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return answer or json.dumps({"error": "it exited or timed out", "printed": "", "series": {}})


@functools.cache
def preload(framework: str) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        exec(FRAMEWORKS[framework], {})


def serve() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    warnings.simplefilter("ignore")
    gc.disable()  # a collection in a fork would copy every page of torch's objects
    torch.set_num_threads(1)
    # Pay for the lazy imports once.
    weight = torch.zeros(1, requires_grad=True)
    weight.backward(torch.ones(1))
    torch.optim.SGD([weight]).step()
    for line in sys.stdin:
        folder, mode = json.loads(line)
        for path in Path(folder).rglob("*.py"):
            imported = re.findall(r"^(?:import|from) (\w+)", path.read_text("utf-8"), re.MULTILINE)
            for framework in FRAMEWORKS.keys() & imported:
                preload(framework)
        print(in_fork(folder, mode), flush=True)
    os._exit(0)  # tearing torch down takes a second


if __name__ == "__main__":
    serve()
