"""Recording the gradients that a step is about to use, in a form whose size is bounded."""

from __future__ import annotations

import gc
import hashlib
import linecache
import re
import sys
from array import array
from base64 import b64encode
from contextlib import contextmanager
from ctypes import string_at
from functools import partial
from types import FrameType
from typing import Any, Iterator

import torch

from . import identities, stacks
from .channel import SETTINGS, emit, worker_name

_SKETCH_SIZE = 512
_SLICE = 1 << 22
"""Elements that are copied at once. `string_at` takes no more than 2 GB."""
_names: dict[str, tuple[str, bool]] = {}


def parameters(optimizer: Any) -> list[torch.Tensor]:
    """Each parameter once, since torch only warns of one that is listed twice."""
    return list({id(e): e for group in optimizer.param_groups for e in group["params"]}.values())


def record(optimizer: Any, index: int, step: int) -> None:
    owned = parameters(optimizer)
    _emit(owned, [each.grad for each in owned], type(optimizer).__name__, index, step)


@contextmanager
def collected(leaves: list[Any]) -> Iterator[dict[int, torch.Tensor]]:
    """What one pass gives each leaf, by its id. `.grad` also holds what other passes gave it."""
    given: dict[int, torch.Tensor] = {}

    def keep(key: int, gradient: torch.Tensor | None) -> None:
        if gradient is not None:
            given[key] = (
                gradient.detach() + given[key] if key in given else gradient.detach().clone()
            )

    handles = [each.register_hook(partial(keep, id(each))) for each in leaves if each.requires_grad]
    try:
        yield given
    finally:
        for handle in handles:
            handle.remove()


def record_pass(leaves: list[torch.Tensor], given: dict[int, torch.Tensor], number: int) -> None:
    _emit(leaves, [given.get(id(each)) for each in leaves], "", -1, number)


def _loss_name(stack: stacks.Stack) -> str:
    """What stands before `.backward`, which a fix leaves alone though it move the call."""
    line = linecache.getline(stack[0][3].co_filename, stack[0][1]) if stack else ""
    found = re.match(r"\s*([\w.]+)\.backward\(", line)
    return found[1] if found else ""


def record_weights(optimizer: Any, index: int, step: int) -> None:
    digests = [_summary(e if e.requires_grad else None)["digest"] for e in parameters(optimizer)]
    emit("weights", worker=worker_name(), optimizer=index, step=step, digests=digests)


def _emit(
    tensors: list[torch.Tensor], values: list[torch.Tensor | None], kind: str, index: int, step: int
) -> None:
    known = identities.of(tensors)
    unnamed = (t for t, k in zip(tensors, known) if k not in _names)
    if any(kind or isinstance(each, torch.nn.Parameter) for each in unnamed):
        names, replicated = _parameter_names()
        for position, (each, identity) in enumerate(zip(tensors, known)):
            _names[identity] = names.get(id(each), f"parameter {position}"), id(each) in replicated
    described = []
    for position, (value, identity) in enumerate(zip(values, known)):
        name, is_replicated = _names.get(identity, (f"parameter {position}", False))
        facts = {"name": name, "identity": identity, "is_replicated": is_replicated}
        described.append({**facts, **_summary(value)})
    stack = stacks.here()
    where = {"worker": worker_name(), "optimizer": index, "kind": kind, "step": step}
    emit(
        "gradients",
        stack=stacks.serialised(stack),
        loss=_loss_name(stack),
        parameters=described,
        **where,
    )


def _parameter_names() -> tuple[dict[int, str], set[int]]:
    """Each parameter's name in its outermost module, and those on which all ranks must agree."""
    best: dict[int, tuple[int, str]] = {}
    replicated: set[int] = set()
    # Reading a frame's variables keeps them alive for longer, which the user's run must not see.
    variables = _variables() if SETTINGS["scratch"] else {}
    for each in gc.get_objects():
        if issubclass(type(each), torch.nn.Module) and "_modules" in vars(each):
            for name, parameter in torch.nn.Module.named_parameters(each):
                ranked = name.count("."), f"{variables.get(id(each), type(each).__name__)}.{name}"
                best[id(parameter)] = max(ranked, best.get(id(parameter), ranked))
                if issubclass(type(each), torch.nn.parallel.DistributedDataParallel):
                    replicated.add(id(parameter))
    return {**variables, **{key: name for key, (_, name) in best.items()}}, replicated


def _variables() -> dict[int, str]:
    """What the user's running functions, or objects that they hold, call each module or tensor."""
    found: dict[int, str] = {}
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        held = list(frame.f_locals.items()) if stacks.user_file[frame.f_code.co_filename] else []
        owners = [each for _, each in held if _is_users_object(each)]
        for name, each in reversed([*held, *(e for one in owners for e in vars(one).items())]):
            if issubclass(type(each), (torch.nn.Module, torch.Tensor)) and name != "self":
                found[id(each)] = name  # The first name in the outermost function stays.
        frame = frame.f_back
    return found


def _is_users_object(value: object) -> bool:
    code = getattr(vars(type(value)).get("__init__"), "__code__", None)
    return bool(code and stacks.user_file[code.co_filename] and type(value).__dictoffset__)


def _summary(gradient: torch.Tensor | None) -> dict[str, str]:
    if gradient is None:
        return {"digest": "", "sketch": ""}
    local = gradient.to_local() if hasattr(gradient, "to_local") else gradient
    dense = local.detach().to_dense()
    real = torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense
    digest, signs = hashlib.sha256(), torch.Generator().manual_seed(0)
    sketch = torch.zeros(min(real.numel(), _SKETCH_SIZE), dtype=torch.float64, device="cpu")
    for part in real.reshape(-1).split(_SLICE):
        values = part.cpu().double() + 0.0  # -0.0 becomes 0.0
        digest.update(string_at(values.data_ptr(), 8 * values.numel()))
        if real.numel() > _SKETCH_SIZE:
            # Sums under fixed random signs keep distances, and every element takes part.
            values = torch.nn.functional.pad(values, (0, -values.numel() % _SKETCH_SIZE))
            draws = torch.empty_like(values).random_(2, generator=signs)
            values = (values * (2 * draws - 1)).view(-1, _SKETCH_SIZE).sum(0)
        sketch += values
    packed = b64encode(array("d", sketch.tolist())).decode()
    return {"digest": digest.hexdigest()[:24], "sketch": packed}
