"""The operations behind "returned nan values". The rule for that bug knows the cure of each."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.index.mentions import last_name
from autofix.index.scopes import own_nodes, scope_of
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Location
from autofix.runtime.claims import claimed
from autofix.runtime.crashlog.clues import Clue, CrashScene
from autofix.runtime.messages import operation_of
from autofix.runtime.retention import bound_by

_NOWHERE = Location("", (1, 0, 1, 0), 1)


def cures_for(node: str, code: str) -> Iterator[str]:
    """The cures for the logged operation or, if that is harmless, for others on its line."""
    try:
        tree: ast.AST = ast.parse(code)
    except (SyntaxError, ValueError):
        tree = ast.Pass()  # A log has only the first line of a long statement.
    names = [name for each in ast.walk(tree) if (name := _singular(each))]
    is_harmless = node not in names and node in map(_node_of, ast.walk(tree))
    for name in [node] if _cure(node) and not is_harmless else dict.fromkeys(names):
        yield f"If `{operation_of(name)}` is the cause: {_cure(name)}"


def singular_operations(scene: CrashScene) -> Iterator[Clue]:
    """The logged line, and then the later ones of its function that use its result."""
    for source, node in map(scene.locator.syntax, scene.forward[-1:]):
        first = source.statement(node)
        yield Clue(source, first)
        if any(map(_singular, ast.walk(first))):
            return
        names = set(map(ast.unparse, bound_by(first)))
        later = (
            each for each in own_nodes(scope_of(source, first)) if isinstance(each, ast.Assign)
        )
        for statement in sorted(later, key=lambda each: each.lineno):
            users = [each for each in ast.walk(statement.value) if _reads(each, names)]
            if statement.lineno > first.lineno and users:
                names |= set(map(ast.unparse, bound_by(statement)))
                for user, name in zip(users, map(_singular, users), strict=True):
                    if name:
                        yield Clue(source, user, f"it uses that result. {_cure(name).rstrip('.')}")


def _reads(node: ast.AST, names: set[str]) -> bool:
    parts = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return any(ast.unparse(each) in names for each in parts)


def _node_of(node: ast.AST) -> str:
    """What torch calls the node that this syntax makes."""
    if isinstance(node, ast.BinOp):
        return type(node.op).__name__
    return last_name(node).title().replace("_", "") if isinstance(node, ast.Call) else ""


def _singular(node: ast.AST) -> str:
    """The operation's name, unless it is harmless as written or has no cure of its own."""
    name = _node_of(node)
    match name, node:
        case "Pow" | "Div", ast.BinOp(right=ast.Constant(n)) | ast.Call(args=[*_, ast.Constant(n)]):
            if isinstance(n, int | float) and (n != 0 if name == "Div" else n >= 1 and n % 1 == 0):
                return ""
    return name if name and _cure(name) else ""


def _cure(node: str) -> str:
    """The cure for one operation. It is empty where the rule has only its general advice."""
    own, general = _wording(node), _wording("")
    return "" if own == general else own


def _wording(node: str) -> str:
    hazard = Hazard(HazardKind.DETECTED, _NOWHERE, saver=node, rule="nan-gradient")
    texts = (each.rule.explain(hazard) for each in claimed(hazard))
    return "".join(f"{each.why} {each.advice}" for each in texts)
