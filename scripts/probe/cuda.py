"""Print what differs on a GPU, to check `read_facts.py` by: `python -m scripts.probe.cuda`.

Both devices are probed with the same torch, so that no difference of releases shows. The keys are
`saves` and `spares` (what only CUDA, or only the CPU, saves), `autocast` (whether CUDA lowers it),
`float32` (its autocast raises it) and `uncast` (the operands that it then still saves).
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from . import layers, ops
from .layer_recipes import LAYERS
from .observe import Call, Entry, Seen, lowers, summarise, without_empty
from .samples import Sample, arguments, tensors_in
from .tables import render

DEVICE = "cuda"
Saves = dict[str, list[str]]


@dataclass(frozen=True)
class Subject:
    """An op or a layer. Both functions build their tensors anew, on the default device."""

    trials: Callable[[], Iterator[tuple[str, Seen | None]]]
    runs: Callable[[], list[tuple[Call, Sample]]]

    def saves(self) -> Saves:
        found: Saves = summarise(self.trials()).get("saves", {})
        return found

    def is_lowered(self, device: str) -> bool:
        return any(lowers(call, sample, device) for call, sample in self.runs())

    def dtypes(self) -> list[torch.dtype]:
        call, sample = self.runs()[0]
        return [each.dtype for each in tensors_in(call(*arguments(sample)))[:1]]


def _op_runs(op: ops.Op) -> list[tuple[Call, Sample]]:
    return [(op.call, sample) for sample in op.samples]


def _subjects() -> Iterator[tuple[str, Subject]]:
    for op in ops.all_ops():
        yield op.name, Subject(partial(ops.trials, op), partial(_op_runs, op))
    for name in (each for each in LAYERS if hasattr(nn, each)):
        yield name, Subject(partial(layers.trials, name), partial(layers.runs_of, name))


@contextmanager
def _in_half_precision() -> Iterator[None]:
    torch.set_default_dtype(torch.float16)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def _beyond(saves: Saves, others: Saves) -> Saves:
    """The operands and results that only the first saves, for parameters that both know."""
    return without_empty(
        {
            param: sorted({*names} - {*others[param], "internal"})
            for param, names in saves.items()
            if param in others
        }
    )


def _given_half(subject: Subject, plain: Saves) -> dict[str, Any]:
    """Whether autocast runs it in float32, and which operands it then saves all the same."""
    with _in_half_precision(), torch.autocast(DEVICE):
        try:
            if subject.dtypes() != [torch.float32]:
                return {}
        except RuntimeError:
            return {}  # Autocast forbids a few ops, and some others have no kernel for half.
        saved = {name for names in subject.saves().values() for name in names}
    operands = {name for names in plain.values() for name in names if name in plain}
    return {"float32": True, "uncast": sorted(operands & saved)}


def difference(subject: Subject) -> Entry:
    on_cpu, is_lowered_on_cpu = subject.saves(), subject.is_lowered("cpu")
    with torch.device(DEVICE):
        on_gpu, is_lowered = subject.saves(), subject.is_lowered(DEVICE)
        found = {"saves": _beyond(on_gpu, on_cpu), "spares": _beyond(on_cpu, on_gpu)}
        found = without_empty(found | _given_half(subject, on_gpu))
    return found | ({} if is_lowered == is_lowered_on_cpu else {"autocast": is_lowered})


def generate() -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return render(without_empty({name: difference(each) for name, each in _subjects()}))


if __name__ == "__main__":
    print(generate(), end="")
