"""The project's methods that a call may mean, when a run does not know the called object."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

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
        not _detached_names(cls, method).isdisjoint(filled)
        for cls, method in methods
        if (filled := filled_parameters(method, len(call.args), keywords, is_open=True))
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


def filled_parameters(
    method: FunctionNode, count: int, keywords: Collection[str], *, is_open: bool
) -> list[str] | None:
    """The parameters that a call's arguments fill, or None if the method would refuse the call.

    An open call has further arguments that are not known.
    """
    signature = method.args
    ordered = [each.arg for each in signature.posonlyargs + signature.args][1:]
    required = ordered[count : len(ordered) - len(signature.defaults)]
    names = {*ordered[count:], *(each.arg for each in signature.kwonlyargs)}
    fits = (
        (count <= len(ordered) or signature.vararg is not None)
        and (names.issuperset(keywords) or signature.kwarg is not None)
        and (is_open or set(required).issubset(keywords))
    )
    return [*ordered[:count], *keywords] if fits else None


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
