"""What the source says about the places that a run has named."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from autofix.index.mentions import last_name
from autofix.runtime.locator import Locator
from autofix.runtime.recording import RecordedFrame, RecordedStack
from autofix.syntax.source import Located, Source, span_of

Spot = tuple[Source, Located]
_SWITCHES = ("no_grad", "inference_mode", "set_grad_enabled")
_DETACHES = ("detach", "detach_")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def spots(locator: Locator, stack: RecordedStack) -> list[Spot]:
    """The syntax at each frame of a stack, innermost first."""
    return [locator.syntax(each) for each in reversed(locator.stack(stack))]


def frame_of(spot: Spot) -> RecordedFrame:
    source, node = spot
    return RecordedFrame(source.path, node.lineno, span_of(node))


def _enclosing(spot: Spot) -> Iterator[ast.AST]:
    """Up to and including the function."""
    for node in spot[0].ancestors(spot[1]):
        yield node
        if isinstance(node, _FUNCTIONS):
            return


def is_conditional(spot: Spot) -> bool:
    """Whether something decides if it runs, besides the guard of a script and `self.training`."""
    tests = (e.test for e in _enclosing(spot) if isinstance(e, ast.If | ast.IfExp))
    return any(not _names(test) <= {"__name__", "self", "training"} for test in tests)


class Stop(NamedTuple):
    """Code that stops a gradient in so many words, unlike `torch.tensor(x)` or an `argmax`."""

    spot: Spot
    is_optional: bool
    is_local: bool = True
    """False for a decorator, which may have been written with other callers in mind."""


def stop_of(kind: str, places: list[Spot]) -> Stop | None:
    """The detach that made a cut of this kind, or the `no_grad` that these calls ran under."""
    first = places[0][1]
    if kind == "detach" and isinstance(first, ast.Call) and last_name(first.func) in _DETACHES:
        return Stop(places[0], is_conditional(places[0]))
    for source, node in places if kind == "no-grad" else ():
        for outer in _enclosing((source, node)):
            items = [each.context_expr for each in getattr(outer, "items", ())]
            for each in (*items, *getattr(outer, "decorator_list", ())):
                parts = (part for part in ast.walk(each) if isinstance(part, ast.expr))
                if any(last_name(part) in _SWITCHES for part in parts):
                    is_optional = is_conditional((source, each)) or _depends_on_a_value(each)
                    return Stop((source, each), is_optional, bool(items))
    return None


def _depends_on_a_value(node: ast.expr) -> bool:
    arguments = (
        [*node.args, *(e.value for e in node.keywords)] if isinstance(node, ast.Call) else []
    )
    return isinstance(node, ast.IfExp) or not all(isinstance(e, ast.Constant) for e in arguments)


def dropping(places: list[Spot]) -> Spot | None:
    """The statement that throws the result of these calls away, if one does."""
    for source, node in places:
        match statement := source.statement(node):
            case ast.Return():
                continue
            case ast.Expr(value) if value is node:
                return source, node
            case ast.Assign([ast.Name(name)]) if not name.startswith("_"):
                return (source, node) if _is_never_read(source, statement, name) else None
        return None
    return None


def _is_never_read(source: Source, statement: ast.stmt, name: str) -> bool:
    function = source.function(statement)
    if function is None:
        return False
    for later in source.following(statement):
        if name in _loads(later):
            return False
        match later:
            case ast.Assign([ast.Name(other)]) if other == name:
                return True
    outer = list(_enclosing((source, statement)))
    loops = [each for each in outer if isinstance(each, ast.For | ast.While)]
    start = loops[-1].lineno if loops else (statement.end_lineno or 0) + 1
    for node in ast.walk(function):
        if isinstance(node, ast.Global | ast.Nonlocal) and name in node.names:
            return False
        if isinstance(node, ast.Name) and node.id in (name, "locals") and node.lineno >= start:
            is_updated = isinstance(source.parents[node], ast.AugAssign)
            if is_updated or isinstance(node.ctx, ast.Load):
                return False
    return True


def flows(out: list[Spot], back: list[Spot]) -> bool:
    """Whether what the first calls give is assigned, name by name, to what the second take."""
    pairs = list(zip(reversed(out), reversed(back), strict=False))
    parted = next((pair for pair in pairs if pair[0] != pair[1]), pairs[-1] if pairs else None)
    if parted is None:
        return False
    (source, first), (other, second) = parted
    if source is not other or source.function(first) is not source.function(second):
        return False
    if first is second:  # Within any other call, a library may just have logged the value.
        return last_name(first).lower().endswith("tensor")
    if first in ast.walk(second):
        return True
    start, end = source.statement(first), source.statement(second)
    carriers = _bound(start)
    between = [
        node
        for node in source.parents
        if isinstance(node, ast.stmt) and start.lineno < node.lineno < end.lineno
    ]
    for statement in sorted(between, key=lambda each: each.lineno):
        if carriers & _loads(statement.iter if isinstance(statement, ast.For) else statement):
            carriers |= _bound(statement)
    return bool(carriers & _loads(second))


def _bound(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Assign(targets):
            pass
        case ast.AugAssign(target) | ast.AnnAssign(target) | ast.For(target):
            targets = [target]
        case ast.Expr(ast.Call(ast.Attribute(owner, "append" | "extend"))):
            targets = [owner]
        case _:
            targets = []
    owners = (each.value if isinstance(each, ast.Subscript) else each for each in targets)
    return {name for each in owners for name in _names(each)} - {"self"}


def _names(node: ast.AST) -> set[str]:
    parts = ast.walk(node)
    return {getattr(e, "id", None) or getattr(e, "attr", "") for e in parts} - {""}


def _loads(node: ast.AST) -> set[str]:
    stored = {e.target for e in ast.walk(node) if isinstance(e, ast.AugAssign)}
    parts = (e for e in ast.walk(node) if isinstance(e, ast.Name | ast.Attribute))
    read = (e for e in parts if isinstance(e.ctx, ast.Load) or e in stored)
    return {each.id if isinstance(each, ast.Name) else each.attr for each in read}
