"""What the frames of an error still hold: the input that is in no graph, the checkpoint's code."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Iterator

import torch

from . import crashes, graphs, replicas, stacks
from .births import made_at
from .crashes import Cause, frames_of
from .graphs import Node
from .learning import origins
from .saves import storage_of
from .stacks import Stack


def watch() -> None:
    replicas.watch()
    crashes.examiners += [
        functools.partial(replicas.examine, _built_at),
        _unused_inputs,
        _checkpointed,
    ]


def _built_at(part: object) -> Stack:
    return origins.of(part).made[:1]


def _locals_of(error: BaseException, module: str, function: str) -> dict[str, Any]:
    found = (
        frame.f_locals
        for frame in reversed(frames_of(error))
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == (module, function)
    )
    return dict(next(found, {}))


def _unused_inputs(error: BaseException) -> Iterator[Cause]:
    names = _locals_of(error, "torch.autograd", "grad")
    if not names or "not have been used in the graph" not in str(error):
        return
    nodes = graphs.below(graphs.roots_of(names["outputs"]))
    reached = {*nodes}
    leaves = [each.variable for each in nodes if hasattr(each, "variable")]
    known = {id(each) for each in (*leaves, *names["outputs"])}
    for index, given in enumerate(names.get("inputs_tuple") or names["inputs"]):
        if not isinstance(given, torch.Tensor) or id(given) in known or given.grad_fn in reached:
            continue
        subject = str(index)
        if given.grad_fn is not None:
            is_after = any(each in reached for each in _sources(given.grad_fn))
            reason = "derived" if is_after else "unrelated"
            yield Cause(reason, subject, made_at(given.grad_fn), (), type(given.grad_fn).__name__)
        elif name := next(_names_of(given), ""):
            yield Cause("parameter", subject, (), _built_at(given), name)
        else:
            is_twin = any(storage_of(each) == storage_of(given) != 0 for each in leaves)
            yield Cause("twin" if is_twin else "unrelated", subject, (), (), "")


def _names_of(parameter: torch.Tensor) -> Iterator[str]:
    for module in origins.modules():
        for name, each in module._parameters.items():
            if each is parameter:
                yield f"{type(module).__name__}.{name}"


def _sources(node: Node) -> Iterator[Node]:
    """The nodes from which alone this one was made, as a slice or a reshaped copy is."""
    while len(parents := [each for each, _ in node.next_functions if each is not None]) == 1:
        node = parents[0]
        yield node


def _checkpointed(error: BaseException) -> Iterator[Cause]:
    frame = _locals_of(error, "torch.utils.checkpoint", "unpack_hook").get("frame")
    if frame is None or type(error).__name__ != "CheckpointError":
        return
    again = frame.recompute_fn
    function = again.__closure__[again.__code__.co_freevars.index("fn")].cell_contents
    while isinstance(function, functools.partial):
        function = function.func
    # Libraries pass a module's `__call__`, which says nothing of whose code it is.
    owner = getattr(function, "__self__", function)
    if isinstance(owner, torch.nn.Module) and "call" in getattr(function, "__name__", "call"):
        function = owner.forward
    code = inspect.unwrap(function).__code__
    path = stacks.user_file[code.co_filename]
    place = ((path, code.co_firstlineno, len(code.co_code), code),) if path else ()
    yield Cause("checkpointed", function.__qualname__, place, (), "")
