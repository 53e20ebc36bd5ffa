"""Recording the gradients that a step is about to use, in a form whose size is bounded."""

from __future__ import annotations

import gc
import hashlib
import random
import sys
import weakref
from array import array
from base64 import b64encode
from ctypes import string_at
from typing import Any

import torch

from . import stacks
from .channel import emit, worker_name

_SKETCH_SIZE = 512
_names: weakref.WeakKeyDictionary[Any, dict[int, str]] = weakref.WeakKeyDictionary()


def parameters(optimizer: Any) -> list[torch.Tensor]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def seed(number: int) -> None:
    random.seed(number)
    torch.manual_seed(number)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(number)


def record(optimizer: Any, index: int, step: int) -> None:
    if optimizer not in _names:
        _names[optimizer] = _parameter_names()
    names = _names[optimizer]
    emit(
        "gradients",
        worker=worker_name(),
        optimizer=index,
        kind=type(optimizer).__name__,
        step=step,
        stack=stacks.spelt(stacks.here()),
        parameters=[
            {"name": names.get(id(each), f"parameter {position}"), **_summary(each.grad)}
            for position, each in enumerate(parameters(optimizer))
        ],
    )


def _parameter_names() -> dict[int, str]:
    """Optimizers know no names, so ask the outermost module that holds each parameter."""
    best: dict[int, tuple[int, str]] = {}
    for each in gc.get_objects():
        if issubclass(type(each), torch.nn.Module) and "_modules" in vars(each):
            for name, parameter in torch.nn.Module.named_parameters(each):
                ranked = name.count("."), f"{type(each).__name__}.{name}"
                best[id(parameter)] = max(ranked, best.get(id(parameter), ranked))
    return {key: name for key, (_, name) in best.items()}


def _summary(gradient: torch.Tensor | None) -> dict[str, str]:
    if gradient is None:
        return {"digest": "", "sketch": ""}
    local = gradient.to_local() if hasattr(gradient, "to_local") else gradient
    dense = local.detach().to_dense().cpu()
    real = torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense
    values = real.double().reshape(-1) + 0.0  # -0.0 becomes 0.0
    digest = hashlib.sha256(string_at(values.data_ptr(), 8 * values.numel())).hexdigest()[:24]
    if values.numel() > _SKETCH_SIZE:
        # Sums under fixed random signs keep distances, and every element takes part.
        values = torch.nn.functional.pad(values, (0, -values.numel() % _SKETCH_SIZE))
        draws = torch.empty_like(values).random_(2, generator=torch.Generator().manual_seed(0))
        values = (values * (2 * draws - 1)).view(-1, _SKETCH_SIZE).sum(0)
    return {"digest": digest, "sketch": b64encode(array("d", values.tolist())).decode()}
