"""Run a program under real torch, as it stands or with the reference semantics."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch

AUTOGRAD_ERRORS = {
    "modified": "modified by an inplace operation",
    "freed": "a second time",
    "leaf": "leaf Variable",
    "view": "modified inplace",
    "numpy": r"Can't call numpy\(\) on Tensor that requires grad",
}

Record = dict[str, list[torch.Tensor]]


@dataclass
class Run:
    error: str | None = None
    results: Record = field(default_factory=lambda: defaultdict(list))
    """What a safe fix must keep: gradients at each step, final weights, output, random state."""
    passes: Record = field(default_factory=lambda: defaultdict(list))
    """The gradients after each backward pass, whether or not a step goes on to use them."""
    modules: Record = field(default_factory=dict)
    """The final weights and buffers of every module, trained or not."""

    @property
    def autograd_error(self) -> str | None:
        text = self.error or ""
        return next((k for k, pattern in AUTOGRAD_ERRORS.items() if re.search(pattern, text)), None)

    @property
    def is_finite(self) -> bool:
        return all(bool(each.isfinite().all()) for row in self.results.values() for each in row)


def difference(first: Record, second: Record, tolerance: float = 1e-4) -> str | None:
    """Name the first thing in which two records differ."""
    for key in sorted(first.keys() | second.keys()):
        ours, theirs = first.get(key, []), second.get(key, [])
        if len(ours) != len(theirs) or not all(
            (a.shape, a.dtype) == (b.shape, b.dtype)
            and torch.allclose(a, b, rtol=tolerance, atol=tolerance / 10)
            for a, b in zip(ours, theirs, strict=True)
        ):
            return key
    return None


def gradients(parameters: list[torch.Tensor]) -> torch.Tensor:
    grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    return torch.cat([each.detach().flatten() for each in grads])


@contextmanager
def recording(run: Run, *, keep_graphs: bool) -> Iterator[None]:
    trained: list[torch.Tensor] = []
    modules: list[torch.nn.Module] = []
    construct, backward = torch.optim.Optimizer.__init__, torch.autograd.backward
    build, restore = torch.nn.Module.__init__, torch.nn.Module.__setstate__
    grad = torch.autograd.grad

    def watched_build(self: torch.nn.Module) -> None:
        build(self)
        modules.append(self)

    def watched_restore(self: torch.nn.Module, state: Any) -> None:
        """A deep copy is never built."""
        restore(self, state)
        modules.append(self)

    def watched_construct(self: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        owned = [p for group in self.param_groups for p in group["params"]]
        # One record an optimizer, as a fix may swap the updates of two.
        key = f"gradients from parameter {len(trained)}"
        trained.extend(owned)
        self.register_step_pre_hook(lambda *_: run.results[key].append(gradients(owned)))

    def watched_backward(
        tensors: Any, seeds: Any = None, retain_graph: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        backward(tensors, seeds, keep_graphs or retain_graph, *args, **kwargs)
        run.passes["gradients"].append(gradients(trained))

    def watched_grad(*args: Any, retain_graph: Any = None, **kwargs: Any) -> Any:
        return grad(*args, **{**kwargs, "retain_graph": keep_graphs or retain_graph})

    with (
        patch.object(torch.nn.Module, "__init__", watched_build),
        patch.object(torch.nn.Module, "__setstate__", watched_restore),
        patch.object(torch.autograd, "grad", watched_grad),
        patch.object(torch.optim.Optimizer, "__init__", watched_construct),
        patch.object(torch.autograd, "backward", watched_backward),
    ):
        yield
    run.results["weights"] = [p.detach() for p in trained]
    run.modules["weights"] = [p.detach() for m in modules for p in m.parameters(recurse=False)]
    run.modules["buffers"] = [b.detach() for m in modules for b in m.buffers(recurse=False)]
    run.results["random state"] = [torch.rand(4)]


def execute(
    text: str, *, reference: bool = False, keep_graphs: bool | None = None, seed: int = 0
) -> Run:
    """With `reference`, each backward pass sees what its forward pass saved, and frees nothing.

    `keep_graphs` decides the second half of that alone.
    """
    keep_graphs = reference if keep_graphs is None else keep_graphs
    run = Run()

    def record_print(*values: Any) -> None:
        run.results["printed output"].append(torch.tensor([float(each) for each in values]))

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(recording(run, keep_graphs=keep_graphs))
        if reference:
            hooks = torch.autograd.graph.saved_tensors_hooks
            stack.enter_context(hooks(lambda t: t.detach().clone(), lambda t: t))
        torch.default_generator.manual_seed(seed)
        try:
            exec(compile(text, "main.py", "exec"), {"__name__": "__main__", "print": record_print})
        except Exception as error:
            run.error = f"{type(error).__name__}: {error}"
    return run


def execute_with_untracked_writes(text: str) -> Run:
    """As the reference, except that backward passes see the writes which torch does not count."""

    def unpack(saved: tuple[torch.Tensor, int, torch.Tensor]) -> torch.Tensor:
        live, version, copy = saved
        return live if live._version == version else copy

    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: (t.detach(), t._version, t.detach().clone()), unpack
    ):
        return execute(text, keep_graphs=True)


def reads_changed_values(text: str) -> bool:
    """Whether a backward pass unpacks a tensor that no longer holds what was saved."""
    changed = []

    def unpack(saved: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        changed.append(not torch.equal(*saved))
        return saved[0]

    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: (t.detach(), t.detach().clone()), unpack
    ):
        execute(text)
    return any(changed)
