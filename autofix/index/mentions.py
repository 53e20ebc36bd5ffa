"""Where a file mentions a name: as a variable, an attribute, a keyword, an import or a string."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator

from autofix.index.bindings import bindings
from autofix.index.project import Project
from autofix.index.searches import Query
from autofix.index.sites import nodes_in
from autofix.syntax.source import Source, per_source

Mention = tuple[Source, ast.AST]


def mentions(project: Project, paths: Iterable[str], names: Collection[str]) -> Iterator[Mention]:
    for source in _mentioning(project, paths, names):
        yield from ((source, node) for node in mentions_in(source, names))


def mentions_in(source: Source, names: Collection[str]) -> list[ast.AST]:
    index = _by_name(source, source.tree) if any(each in source.text for each in names) else {}
    return [node for name in sorted(names) for node in index.get(name, ())]


def definitions(project: Project, paths: Iterable[str], name: str) -> Iterator[Mention]:
    for source in _mentioning(project, paths, [name]):
        yield from ((source, node) for node in _by_name(source, source.tree).get(f"def {name}", ()))


def _mentioning(project: Project, paths: Iterable[str], names: Collection[str]) -> Iterator[Source]:
    """The files whose text has one of the names. The others need not be parsed."""
    listed = list(paths)
    found = {path for name in names for path in project.files_with(Query.word(name), listed)}
    for path in listed:
        if path in found and (source := project.source(path)):
            yield source


def may_spell(text: str, names: Iterable[str]) -> bool:
    return any(Query.word(name).matches(text) for name in names)


@per_source
def _by_name(source: Source, tree: ast.Module) -> dict[str, list[ast.AST]]:
    found: dict[str, list[ast.AST]] = {}
    for node in nodes_in(tree):
        for name in _names_of(node):
            found.setdefault(name, []).append(node)
    return found


def _names_of(node: ast.AST) -> Iterable[str]:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
            return (name,)
        case ast.Constant(value=str(text)) if text.isidentifier():
            return (text,)
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return (f"def {name}",)
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            dotted = [getattr(node, "module", None) or "", *(alias.name for alias in aliases)]
            return {part for each in dotted for part in each.split(".")}
    return ()


def last_name(node: ast.AST) -> str:
    """The last part of a name: `c` for `a.b.c`, and for a call of it."""
    named = node.func if isinstance(node, ast.Call) else node
    return getattr(named, "attr", "") or getattr(named, "id", "")


def imported_name(source: Source, node: ast.AST) -> str | None:
    """The full name of `F.relu`, going by the imports of its file or its function."""
    if isinstance(node, ast.Attribute):
        owner = imported_name(source, node.value)
        return owner and f"{owner}.{node.attr}"
    name = getattr(node, "id", "")
    binders = bindings(source).by_name.get(name) or _inner_imports(source, node, name)
    meanings = {_meaning(each, name) for each in binders}
    return meanings.pop() if len(meanings) == 1 else None


def _inner_imports(source: Source, node: ast.AST, name: str) -> list[ast.stmt]:
    """The imports of a name in the functions around the node, if nothing else binds it."""
    statements = _imports_by_binding(source, source.tree).get(name)
    if not statements or node not in _by_name(source, source.tree).get(name, ()):
        return []
    around = set(source.ancestors(node))
    return [each for each in statements if source.parents[each] in around]


@per_source
def _imports_by_binding(source: Source, tree: ast.Module) -> dict[str, list[ast.stmt]]:
    found: dict[str, list[ast.stmt]] = {}
    rebound: set[str] = set()
    for node in nodes_in(tree):
        if type(node) is ast.Import or type(node) is ast.ImportFrom:
            for alias in node.names:
                found.setdefault(alias.asname or alias.name.partition(".")[0], []).append(node)
        elif type(node) is ast.Name and type(node.ctx) is ast.Store:
            rebound.add(node.id)
        elif type(node) is ast.arg:
            rebound.add(node.arg)
    return {name: statements for name, statements in found.items() if name not in rebound}


def _meaning(statement: ast.stmt, name: str) -> str | None:
    if isinstance(statement, ast.Import):
        return next((alias.name for alias in statement.names if alias.asname == name), name)
    if isinstance(statement, ast.ImportFrom):
        alias = next(each for each in statement.names if (each.asname or each.name) == name)
        return f"{'.' * statement.level}{statement.module or ''}.{alias.name}"
    return None
