"""Calls that current torch rejects by their syntax alone."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from autofix.index.fallbacks import may_test_version
from autofix.index.project import Project
from autofix.index.searches import Query
from autofix.model.hazards import Hazard, HazardKind
from autofix.syntax.locating import location
from autofix.syntax.source import FunctionNode, Source

REMOVED_ARGUMENT = "retain_variables"


def removed_arguments(project: Project, targets: Iterable[str]) -> Iterator[Hazard]:
    paths = project.files_with(Query(REMOVED_ARGUMENT), targets)
    sources = [source for path in paths if (source := project.source(path))]
    has_own = any(_is_own_backward(node) for source in sources for node in source.parents)
    for source in sources:
        for node in source.parents:
            if not isinstance(node, ast.Call) or getattr(node.func, "attr", "") != "backward":
                continue
            # Where the project has a method that takes the old name, only its body calls torch's.
            is_torchs = not has_own or _is_own_backward(source.function(node))
            is_passed = any(each.arg == REMOVED_ARGUMENT for each in node.keywords)
            if is_passed and is_torchs and not _is_fallback(source, node):
                place = location(source, node)
                yield Hazard(HazardKind.REMOVED_ARGUMENT, place, backward=(place,))


def _is_own_backward(node: ast.AST | None) -> bool:
    if not isinstance(node, FunctionNode) or node.name != "backward":
        return False
    return any(each.arg == REMOVED_ARGUMENT for each in node.args.args + node.args.kwonlyargs)


def _is_fallback(source: Source, call: ast.Call) -> bool:
    """Whether the code is prepared for either name."""
    return any(
        (
            isinstance(node, ast.Try)
            and "retain_graph" in source.segment(node)
            and bool(node.handlers)
        )
        or (isinstance(node, ast.If) and may_test_version(source, node.test))
        for node in source.ancestors(call)
    )
