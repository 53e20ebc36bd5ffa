"""A program that swallows the error runs today, and any cure changes what it does."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator

from autofix.index.mentions import last_name
from autofix.index.project import Project
from autofix.model.hazards import Hazard
from autofix.proof.doubts import Doubts, place
from autofix.proof.sight import Sight
from autofix.proof.stores import assignments
from autofix.syntax.source import span_of


def handler_doubts(sight: Sight) -> Doubts:
    for block in _swallowing_blocks(sight, sight.trial.analysis.project, sight.hazard):
        yield f"the handler of the block at {block} may hide the error today"
    # Today this error stops the program. Without it, another one would pass in silence.
    for hazard in (each for pair in sight.coverage.pairs for each in pair.after.record.hazards):
        for block in _swallowing_blocks(sight, sight.trial.project, hazard):
            yield f"the handler of the block at {block} would hide an error that remains"


def _swallowing_blocks(sight: Sight, project: Project, hazard: Hazard) -> Iterator[str]:
    for location in hazard.backward or hazard.written:
        source, line = project.source(location.path), location.span[0]
        if source is None:
            continue
        for node in source.parents.near(line):
            is_around = (
                isinstance(node, (ast.Try, ast.With))
                and node.lineno <= line <= span_of(node.body[-1])[2]
            )
            if is_around and (_swallows(node) or _has_swallowing_manager(sight, node)):
                yield place(source, node)


def _swallows(node: ast.AST) -> bool:
    if isinstance(node, ast.With):
        managers = [each.context_expr for each in node.items]
        return any(
            isinstance(each, ast.Call)
            and last_name(each) in ("suppress", "raises")
            and any(map(_may_catch, each.args))
            for each in managers
        )
    assert isinstance(node, ast.Try)
    handler = next((each for each in node.handlers if _may_catch(each.type)), None)
    return handler is not None and not _gives_up(handler.body)


def _has_swallowing_manager(sight: Sight, node: ast.AST) -> bool:
    """One of the project's own, going by its name."""
    names = {last_name(each.context_expr) for each in getattr(node, "items", ())}
    for source, variable in list(sight.mentions(*names)):  # a manager that was made earlier
        names |= {last_name(value) for _, _, value in assignments(sight, source, variable) if value}
    sources = {source for source, _ in sight.mentions(*names)} | set(sight.coverage.scopes.values())
    definitions = (
        n for each in sources for n in ast.walk(each.tree) if getattr(n, "name", 0) in names
    )
    for inner in (each for definition in definitions if names for each in ast.walk(definition)):
        if isinstance(inner, ast.Try) and any(isinstance(n, ast.Yield) for n in ast.walk(inner)):
            if _swallows(inner):
                return True
        elif getattr(inner, "name", "") == "__exit__":
            results = [n.value for n in ast.walk(inner) if isinstance(n, ast.Return) and n.value]
            if any(not isinstance(each, ast.Constant) or each.value for each in results):
                return True
    return False


def _may_catch(caught: ast.expr | None) -> bool:
    if isinstance(caught, ast.Tuple):
        return any(map(_may_catch, caught.elts))
    name = last_name(caught) if caught else "BaseException"
    known = vars(builtins).get(name)
    return issubclass(RuntimeError, known) if isinstance(known, type) else "OutOfMemory" not in name


def _gives_up(block: list[ast.stmt]) -> bool:
    """On every path that autograd's error can take."""
    for statement in block:
        if isinstance(statement, ast.If) and (is_about := _asks_about_memory(statement.test)):
            arm = statement.orelse if is_about is ast.In else statement.body
            if arm:
                return _gives_up(arm)
        elif isinstance(statement, ast.Raise) or (
            isinstance(statement, ast.Expr) and last_name(statement.value) in ("exit", "quit")
        ):
            return True
        elif any(isinstance(n, (ast.Return, ast.Continue, ast.Break)) for n in ast.walk(statement)):
            return False
    return False


def _asks_about_memory(test: ast.expr) -> type[ast.cmpop] | None:
    """The operator of `"out of memory" in str(error)`, the usual reason for such a handler."""
    match test:
        case ast.Compare(ast.Constant(str(text)), [ast.In() | ast.NotIn() as operator]):
            return type(operator) if "memory" in text.lower() else None
    return None
