"""The dispatch mode that sees each write just before it happens."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Callable, Iterator

import torch
from torch.utils import _python_dispatch

from . import births, replicas, signs
from .saves import before_write, local, next_node_number

_OWN_BOOKKEEPING = ("noise", "running_mean", "running_var")
"""rrelu and batch norm write these after saving them, and their gradients are right."""
_dispatch: Any = _python_dispatch
follower: Callable[..., None] | None = None
"""A callback that is told of each operation, with its arguments and its result."""


class _WrittenArguments(dict):  # type: ignore[type-arg]
    def __missing__(self, operator: Any) -> list[tuple[int, str]]:
        arguments = getattr(getattr(operator, "_schema", None), "arguments", ())
        written = self[operator] = [
            (position, argument.name)
            for position, argument in enumerate(arguments)
            if argument.alias_info is not None and argument.alias_info.is_write
            if argument.name not in _OWN_BOOKKEEPING
        ]
        return written


_written_arguments = _WrittenArguments()


class WriteWatcher(_python_dispatch.TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operation imports the whole compiler.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = self._run(func, args, kwargs)
        if local.stamps_nodes:
            births.note_result(result)
        if follower is not None:
            follower(func, args, kwargs, result)
        return result

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        if next_node_number is not None and (number := next_node_number()) != local.last_node:
            stack = births.note_node(number)
            if signs.is_watching:
                signs.sign("graph", stack)
        if signs.is_watching:
            signs.before_operation(getattr(func, "__name__", "").partition(".")[0], args)
        if replicas.is_watching:
            replicas.before_operation(getattr(func, "__name__", "").partition(".")[0], args)
        written = _written_arguments[func]
        if not written:
            return func(*args, **kwargs)
        tensors: list[torch.Tensor] = []
        for position, name in written:
            given = args[position] if position < len(args) else kwargs.get(name)
            members = given if isinstance(given, (list, tuple)) else [given]
            tensors += [each for each in members if isinstance(each, torch.Tensor)]
        operation = func._schema.name.rpartition(":")[2]
        before_write(tensors, operation)
        if not operation.startswith("_foreach_"):
            return func(*args, **kwargs)
        # Under a mode these stop moving versions, which would hide torch's own error.
        versions = [(each, each._version) for each in tensors if not each.is_inference()]
        result = func(*args, **kwargs)
        for tensor, version in versions:
            if tensor._version == version and hasattr(torch.autograd.graph, "increment_version"):
                torch.autograd.graph.increment_version(tensor)
        return result


def remove_watcher() -> None:
    """Takes the mode off this thread's stack, where the program's own may lie above it."""
    modes = [_dispatch._pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())]
    for mode in reversed(modes):
        if not isinstance(mode, WriteWatcher):
            _dispatch._push_mode(mode)


@contextmanager
def unwatched() -> Iterator[None]:
    """Stop watching for work whose writes are known, as the mode is most of the tracer's cost."""
    is_ours = isinstance(_dispatch._get_current_dispatch_mode(), WriteWatcher)
    mode = _dispatch._pop_mode() if is_ours else None
    try:
        yield
    finally:
        if mode is not None:
            _dispatch._push_mode(mode)
