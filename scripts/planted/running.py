"""Running a workload under torch, as it stands or with the reference semantics."""

from __future__ import annotations

import contextlib
import io
import math
import random
import re
import sys
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import numpy
import torch

AUTOGRAD_ERROR = re.compile(
    "modified by an inplace operation|a second time|leaf Variable|modified inplace"
    "|more than one element of the written-to tensor|does not require grad|non-leaf Tensor"
    "|graph leaves|Inference tensors cannot|requires_grad flags of leaf|as parameter '"
    "|that requires grad"
)
Workload = Callable[[], torch.nn.Module]


@dataclass(frozen=True)
class Training:
    log: str | None
    numbers: tuple[float, ...] = ()

    @property
    def is_bug(self) -> bool:
        return self.log is not None and bool(AUTOGRAD_ERROR.search(self.log))

    def equals(self, other: Training) -> bool:
        pairs = zip(self.numbers, other.numbers, strict=False)
        close = all(math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-4) for a, b in pairs)
        return (
            self.log is None
            and other.log is None
            and len(self.numbers) == len(other.numbers)
            and close
        )


@contextlib.contextmanager
def reference_semantics() -> Iterator[None]:
    """Give every backward pass the values its forward pass saw, and free no graph."""
    backward, grad = torch.autograd.backward, torch.autograd.grad

    def keep_graph(call: Callable[..., Any], position: int) -> Callable[..., Any]:
        def kept(*args: Any, **kwargs: Any) -> Any:
            if len(args) > position:
                return call(*args[:position], True, *args[position + 1 :], **kwargs)
            return call(*args, **{**kwargs, "retain_graph": True})

        return kept

    torch.autograd.backward, torch.autograd.grad = keep_graph(backward, 2), keep_graph(grad, 3)
    try:
        with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
            yield
    finally:
        torch.autograd.backward, torch.autograd.grad = backward, grad


def run(workload: Workload, *, reference: bool = False) -> Training:
    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(0)
    semantics = reference_semantics() if reference else contextlib.nullcontext()
    try:
        with semantics, contextlib.redirect_stdout(io.StringIO()):
            parameters = list(workload().parameters())
    except Exception as error:
        return Training("".join(traceback.format_exception(error)))
    tensors = parameters + [each.grad for each in parameters if each.grad is not None]
    return Training(None, tuple(each.detach().abs().sum().item() for each in tensors))


def crash_log(workload: Workload) -> str:
    """What a user sees who has followed the hint in torch's message."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with torch.autograd.set_detect_anomaly(True, check_nan=False):
            log = run(workload).log or ""
    return (
        "".join(
            f"UserWarning: {each.message}\n"
            for each in caught
            if "Error detected" in str(each.message)
        )
        + log
    )


def covered(workload: Workload, folder: Path) -> tuple[Training, dict[str, set[int]]]:
    lines: dict[str, set[int]] = defaultdict(set)

    def on_line(frame: FrameType, *_: object) -> Any:
        lines[frame.f_code.co_filename].add(frame.f_lineno)
        return on_line

    prefix = str(folder)
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename.startswith(prefix) else None)
    try:
        return run(workload), lines
    finally:
        sys.settrace(None)
