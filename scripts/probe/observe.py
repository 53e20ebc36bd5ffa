"""Watch one call: what it saves, what it aliases, and whether it draws or casts."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .samples import Sample, arguments, tensors_in

Entry = dict[str, Any]
Call = Callable[..., Any]


@dataclass(frozen=True)
class Seen:
    """What one trial saved, out of the tensors that it had."""

    saved: set[str]
    partly: set[str]
    present: set[str]


def aliases(tensor: Tensor, others: Sequence[Tensor]) -> list[bool]:
    """Which of `others` share the tensor's version counter: sharing storage is not enough."""
    before = [other._version for other in others]
    torch.autograd.graph.increment_version(tensor)
    return [other._version != version for other, version in zip(others, before, strict=True)]


def track(tensor: Tensor) -> Tensor:
    """Make the tensor need grad without being a leaf, which could not be written."""
    leaf = tensor.detach().clone().requires_grad_()
    tensor.copy_(leaf)
    return leaf


def differentiable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def backward(result: Any, leaves: Sequence[Tensor]) -> bool:
    """Backpropagate from every output, adding no node. True if a gradient reaches a leaf."""
    outputs = [tensor for tensor in tensors_in(result) if tensor.requires_grad]
    if not outputs:
        return False
    seeds = [torch.ones_like(tensor) for tensor in outputs]
    grads = torch.autograd.grad(outputs, leaves, seeds, allow_unused=True)
    return any(grad is not None for grad in grads)


def watch(
    run: Callable[[], Any],
    leaves: Sequence[Tensor],
    named: dict[str, list[Tensor]],
    outputs: Sequence[str],
) -> Seen | None:
    """Name the tensors that the backward of `run` reads. None if no gradient flows."""
    read: list[tuple[Tensor, int]] = []

    def pack(tensor: Tensor) -> tuple[Tensor, int]:
        return tensor.detach(), tensor._version

    def unpack(packed: tuple[Tensor, int]) -> Tensor:
        read.append(packed)
        return packed[0]

    try:
        with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
            result = run()
        if not backward(result, leaves):
            return None
    except RuntimeError:
        # The same call has already run without grad, so torch refuses to differentiate it.
        return None

    # Asked first: the version bumps below would also make a second backward fail.
    hidden = not read and _freed(result, leaves)
    kept = [tensor for tensor, _ in read]
    stale = [tensor._version != version for tensor, version in read]
    results = {name: [t] for name, t in zip(outputs, tensors_in(result), strict=False)}
    saved: set[str] = set()
    partly: set[str] = set()
    claimed = [False] * len(kept)
    # Results come first: a tensor saved after its write is the result, and before it the input.
    for name, members in (results | named).items():
        found = []
        for member in members:
            hits = [
                hit and not taken and not (old and name in results)
                for hit, taken, old in zip(aliases(member, kept), claimed, stale, strict=True)
            ]
            claimed = [taken or hit for taken, hit in zip(claimed, hits, strict=True)]
            found.append(any(hits))
        if any(found):
            (saved if all(found) else partly).add(name)
    if hidden or not all(claimed):
        saved.add("internal")
    present = {name for name, members in (results | named).items() if members}
    return Seen(saved, partly, present | {"internal"})


def _freed(result: Any, leaves: Sequence[Tensor]) -> bool:
    """Saved Python scalars bypass the hooks, and show only when a second backward fails."""
    try:
        backward(result, leaves)
    except RuntimeError:
        return True
    return False


def summarise(trials: Iterable[tuple[str, Seen | None]]) -> Entry:
    """The `saves` and `may_save` keys."""
    grouped: dict[str, list[Seen]] = {}
    for param, seen in trials:
        if seen:
            grouped.setdefault(param, []).append(seen)
    saves, may_save = {}, {}
    for param, group in grouped.items():
        ever = {name for seen in group for name in seen.saved | seen.partly}
        # A sample that omits an optional tensor is no evidence that it goes unsaved.
        always = {n for n in ever if all(n in s.saved for s in group if n in s.present)}
        saves[param] = sorted(always)
        if ever - always:
            may_save[param] = sorted(ever - always)
    return without_empty({"saves": saves, "may_save": may_save})


def without_empty(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if value}


def relation(call: Call, sample: Sample) -> str:
    """How the first output relates to the arguments: `same`, `view` or `new`."""
    args = arguments(sample)
    first = tensors_in(call(*args))[0]
    if any(first is tensor for tensor in tensors_in(args)):
        return "same"
    return "view" if any(aliases(first, tensors_in(args))) else "new"


def weakest(relations: Iterable[str]) -> str:
    """Claim only the aliasing that every sample shows."""
    return min(relations, key=["new", "view", "same"].index)


def draws(call: Call, sample: Sample) -> bool:
    args = arguments(sample)
    before = torch.get_rng_state()
    call(*args)
    return not torch.equal(before, torch.get_rng_state())


def lowers(call: Call, sample: Sample, device: str = "cpu") -> bool:
    """Whether the device's autocast makes a float32 call return or save half precision."""
    plain = tensors_in(call(*arguments(sample)))
    if not plain or plain[0].dtype != torch.float32:
        return False
    dtypes: set[torch.dtype] = set()
    with (
        torch.autocast(device),
        # Whether oneDNN has bfloat16 kernels depends on the processor; the tables must not.
        torch.backends.mkldnn.flags(enabled=False),
        torch.autograd.graph.saved_tensors_hooks(lambda t: dtypes.add(t.dtype), lambda t: t),
        # AdaptiveLogSoftmaxWithLoss trips over its own lowered values.
        suppress(RuntimeError),
    ):
        dtypes.add(tensors_in(call(*arguments(sample)))[0].dtype)
    return not dtypes.isdisjoint((torch.bfloat16, torch.float16))
