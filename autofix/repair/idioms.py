"""Recognising torch's idioms in a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain, count

from autofix.domain.autograd import Action
from autofix.index.mentions import last_name
from autofix.index.sites import nodes_in
from autofix.syntax.source import Source

_SINGLE_STATE_CELLS = frozenset({"GRU", "GRUCell", "RNN", "RNNCell"})
_PAIRED_STATE_CELLS = frozenset({"LSTM", "LSTMCell"})
_STORING_METHODS = frozenset({"append", "appendleft", "extend", "insert", "push", "put", "store"})


def is_write_syntax(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = called_name(node)
        is_flagged = any(
            each.arg in ("inplace", "out") and getattr(each.value, "value", True) is not False
            for each in node.keywords
        )
        return is_flagged or (name.endswith("_") and not name.startswith("__"))
    is_store = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    return is_store or isinstance(node, ast.AugAssign)


def called_name(node: ast.AST) -> str:
    return _last_name(getattr(node, "func", None))


def written_by(node: ast.AST) -> ast.expr | None:
    """The variable or attribute whose tensor a write goes to."""
    target: ast.AST | None = getattr(node, "target", node)
    if isinstance(node, ast.Call):
        out = next((each.value for each in node.keywords if each.arg == "out"), None)
        is_method = called_name(node).endswith("_") and isinstance(node.func, ast.Attribute)
        target = out or (node if is_method else next(iter(node.args), None))
    while True:
        match target:
            case ast.Subscript(value=inner) | ast.Attribute(value=inner, attr="data"):
                target = inner
            case ast.Call(func=ast.Attribute(value=inner)):
                target = inner
            case ast.Name() | ast.Attribute():
                return target
            case _:
                return None


def is_repeatable(target: ast.expr) -> bool:
    return not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(target))


def is_operand(source: Source, node: ast.AST) -> bool:
    """Whether the expression is only read, as opposed to being the thing that is written."""
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return False
    parent = source.parents[node]
    is_stored_to = isinstance(getattr(parent, "ctx", None), ast.Store)
    is_written = is_stored_to and node is getattr(parent, "value", None)
    return not is_written and not isinstance(parent, ast.Expr)


def is_average(statement: ast.stmt) -> bool:
    """Whether the statement is a moving average, like `m = 0.9 * m + 0.1 * x`."""
    match statement:
        case ast.Assign([target], ast.BinOp(left, ast.Add(), right)):
            scaled = (each for each in (left, right) if isinstance(each, ast.BinOp))
            factors = (part for each in scaled for part in (each.left, each.right))
            return ast.unparse(target) in map(ast.unparse, factors)
    return False


def actions_in(node: ast.AST) -> Iterator[tuple[Action, ast.Call]]:
    """The calls within a node that go by the name of a part of an update."""
    for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
        name = called_name(call)
        if name.endswith("zero_grad"):
            yield Action.ZERO, call
        elif name.endswith("backward"):
            yield Action.BACKWARD, call
        elif "clip_grad" in name or name == "unscale_":
            yield Action.CLIP, call
        elif name == "step" and isinstance(call.func, ast.Attribute) and not call.args:
            yield Action.STEP, call


def stepped_by(statement: ast.stmt) -> ast.expr | None:
    """The optimizer of `optimizer.step()`, or of `scaler.step(optimizer)`."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(owner, "step"), [] | [_] as given, [])):
            return (given[0] if given else owner) if is_repeatable(owner) else None
    return None


def may_freeze(source: Source) -> bool:
    """Whether the file may switch some parameter's gradient off."""
    return any(map(_freezes, nodes_in(source.tree)))


def _freezes(node: ast.AST) -> bool:
    flags: list[ast.expr] = []
    match node:
        case ast.Call() if called_name(node) == "Parameter":
            flags = [*node.args[1:], *(k.value for k in node.keywords if k.arg == "requires_grad")]
        case ast.Assign(targets=targets, value=flag):
            flags = [flag for each in targets if getattr(each, "attr", "") == "requires_grad"]
        case ast.Call() if called_name(node) == "requires_grad_":
            flags = [*node.args, *(each.value for each in node.keywords)]
        case ast.Call():
            return any(word in called_name(node) for word in ("freeze", "toggle"))
    return any(getattr(flag, "value", None) is not True for flag in flags)


def uses_checkpointing(source: Source) -> bool:
    return "checkpoint" in source.text and any(map(_names_checkpointing, nodes_in(source.tree)))


def _names_checkpointing(node: ast.AST) -> bool:
    match node:
        case ast.alias(name=name):
            return name.startswith("checkpoint") or name.endswith("utils.checkpoint")
        case ast.ImportFrom(module=str(module)):
            return module.endswith("utils.checkpoint")
        case ast.Attribute(value=owner, attr="checkpoint"):
            return _last_name(owner) == "utils"
        case ast.Attribute(attr=name):
            return name.endswith("checkpointing_enable")
        case ast.keyword(arg=str(name), value=flag) if name.endswith("_checkpointing"):
            return getattr(flag, "value", None) is not False
    return False


def mixes_cells(source: Source) -> bool:
    """Whether the file may build recurrent layers whose states have different forms."""
    layers = set()
    for node in ast.walk(source.tree):
        match node:
            case ast.Attribute(module, name) if _last_name(module) == "nn":
                layers.add(name)
            # A layer that is picked by name and given two sizes is most likely a recurrent one.
            case ast.Call(ast.Call(ast.Name("getattr"), [module, _]), [_, _, *_]):
                if _last_name(module) == "nn":
                    return True
    return bool(layers & _PAIRED_STATE_CELLS and layers & _SINGLE_STATE_CELLS)


def _last_name(node: ast.AST | None) -> str:
    return getattr(node, "attr", "") or getattr(node, "id", "")


def loop_bindings(target: ast.expr, iterable: ast.expr) -> Iterator[tuple[ast.Name, ast.expr]]:
    """Each loop variable with what it runs over, through `zip` and `enumerate`."""
    is_row = isinstance(iterable, ast.Subscript) and isinstance(iterable.slice, ast.Constant)
    whole = getattr(iterable, "value", None) if is_row else iterable
    if isinstance(target, ast.Name) and isinstance(whole, ast.Name | ast.Attribute):
        yield target, iterable
    elif isinstance(target, ast.Tuple) and isinstance(iterable, ast.Call):
        skipped = {"zip": 0, "enumerate": 1}.get(getattr(iterable.func, "id", ""))
        if skipped is not None:
            for inner, source in zip(target.elts[skipped:], iterable.args, strict=False):
                yield from loop_bindings(inner, source)


def unused_name(source: Source, node: ast.AST, *names: str) -> str:
    """The first of the names, or else the last with a number, that the node's function lacks."""
    scope = source.function(node) or source.tree
    taken = {getattr(each, "id", "") or getattr(each, "arg", "") for each in ast.walk(scope)}
    numbered = (f"{names[-1]}_{number}" for number in count(2))
    return next(each for each in chain(names, numbered) if each not in taken)


def stored_by(node: ast.AST) -> list[ast.expr]:
    """The values that a statement puts into a container, by a method or by an index."""
    match node:
        case ast.Expr(ast.Call(args=values) as call) if called_name(call) in _STORING_METHODS:
            return values
        case ast.Assign([ast.Subscript()], value):
            return [value]
    return []


def cache_guard(source: Source, node: ast.AST) -> ast.expr | None:
    """The condition that lets this assignment run only once, as its own arm makes it false."""
    statement = source.statement(node)
    match source.parents[statement], statement:
        case ast.If(test, body, orelse), ast.Assign(targets, value):
            if _words(value).isdisjoint(map(last_name, targets)):
                arm = body if statement in body else orelse
                bound = {last_name(e) for part in arm for e in getattr(part, "targets", ())}
                return next((e for e in _absences(test, arm is body) if _words(e) & bound), None)
    return None


def _absences(test: ast.expr, outcome: bool) -> Iterator[ast.expr]:
    """The parts of a test that give this outcome while something has not been computed yet."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            yield from _absences(operand, not outcome)
        case ast.BoolOp(_, parts):
            yield from (each for part in parts for each in _absences(part, outcome))
        case ast.Compare(_, [operator], [ast.Constant(None)]):
            if isinstance(operator, ast.Is | ast.Eq) == outcome:
                yield test
        case ast.Call(ast.Name("hasattr")) if not outcome:
            yield test
        case ast.Name() | ast.Attribute():  # A flag may be spelt either way round.
            yield test


def _words(node: ast.AST) -> set[str]:
    """The variables and attributes in the code, also those that a string names for `hasattr`."""
    parts = ast.walk(node)
    return {str(e.value) if isinstance(e, ast.Constant) else last_name(e) for e in parts} - {""}
