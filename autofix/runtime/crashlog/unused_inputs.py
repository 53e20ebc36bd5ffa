"""Why a tensor that is given to `autograd.grad` may not be in the graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.index.mentions import Mention, last_name
from autofix.runtime.crashlog.clues import Clue, CrashScene, leading_to_error, uses

_NEW = "this makes a new tensor, after the output was computed from the old one"
_COPIES = ("view", "reshape", "to", "cuda", "double", "clone", "detach", "squeeze", "unsqueeze")


def unused_inputs(scene: CrashScene) -> Iterator[Mention | Clue]:
    for source, statement in leading_to_error(scene):
        for call in (each for each in ast.walk(statement) if isinstance(each, ast.Call)):
            if last_name(call) == "grad":
                inputs = _inputs(call, scene.message.items)
                yield from (Clue(source, each, _NEW) for each in inputs if _is_new(each))
    yield from uses("detach", "data", "no_grad", "requires_grad_", "requires_grad")(scene)


def _inputs(call: ast.Call, items: tuple[str, ...]) -> list[ast.expr]:
    given = [*call.args[1:2], *(each.value for each in call.keywords if each.arg == "inputs")]
    members: list[ast.expr] = [one for each in given for one in getattr(each, "elts", [each])]
    if items and not any(isinstance(each, ast.Starred) for each in members):
        return members[int(items[0]) :][:1]
    return members


def _is_new(node: ast.expr) -> bool:
    """A single index or slice may as well pick from a list, which makes nothing new."""
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Tuple)
    return isinstance(node, ast.Call) and last_name(node) in _COPIES
