"""The project's methods that a call may mean, when a run does not know the called object."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.index.project import Project
from autofix.index.searches import Query
from autofix.index.sites import nodes_in
from autofix.syntax.source import FunctionNode


def may_detach_argument(project: Project, call: ast.AST) -> bool:
    """Whether a method that fits the call detaches one of the arguments that the call gives."""
    if not isinstance(call, ast.Call):
        return False
    keywords = [each.arg for each in call.keywords if each.arg]
    named = getattr(call.func, "attr", "")
    methods = [*_methods(project, project.files_defining(named), named)] if named else []
    if keywords and not methods:
        # A module is called under any name, so only the keywords tell which `forward` is meant.
        paths = project.files_with(Query.word(max(keywords, key=len)))
        methods += _methods(project, paths, "forward")
    return any(
        not _detached_names(cls, method).isdisjoint(_given(method, len(call.args), keywords))
        for cls, method in methods
    )


def _methods(
    project: Project, paths: list[str], name: str
) -> Iterator[tuple[ast.ClassDef, FunctionNode]]:
    sources = map(project.source, paths if len(paths) <= limits.NAMESAKE_FILES else ())
    for source in filter(None, sources):
        for cls in (each for each in source.tree.body if isinstance(each, ast.ClassDef)):
            yield from (
                (cls, e) for e in cls.body if isinstance(e, FunctionNode) and e.name == name
            )


def _given(method: FunctionNode, count: int, keywords: list[str]) -> list[str]:
    """The parameters that the call fills, or none if the method would refuse it."""
    ordered = [each.arg for each in method.args.posonlyargs + method.args.args][1:]
    names = {*ordered[count:], *(each.arg for each in method.args.kwonlyargs)}
    return [*ordered[:count], *keywords] if count <= len(ordered) and names >= {*keywords} else []


def _detached_names(cls: ast.ClassDef, method: FunctionNode) -> set[str]:
    """The variables in what the method, or one that it uses, calls `detach` on."""
    used = {method.name, *(e.attr for e in nodes_in(method) if isinstance(e, ast.Attribute))}
    return {
        name.id
        for member in cls.body
        if getattr(member, "name", "") in used
        for node in nodes_in(member)
        if isinstance(node, ast.Attribute) and node.attr == "detach"
        for name in nodes_in(node.value)
        if isinstance(name, ast.Name)
    }
