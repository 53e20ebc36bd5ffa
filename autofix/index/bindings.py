"""The global names of a module, and the statements that bind them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from autofix.index.sites import sites_in
from autofix.syntax.source import FunctionNode, Source, per_source

_ASSIGNMENTS = (ast.Assign, ast.AnnAssign)


@dataclass
class Bindings:
    """The top-level statements of a module, by the global names that they bind or change."""

    by_name: dict[str, list[ast.stmt]] = field(default_factory=dict)
    star_imports: list[ast.ImportFrom] = field(default_factory=list)


def bindings(source: Source) -> Bindings:
    return _bindings(source, source.tree)


@per_source
def _bindings(source: Source, tree: ast.Module) -> Bindings:
    found = Bindings()
    for statement in (_as_checked if source.is_installed else top_level)(tree.body):
        if source.is_installed and (registry := _called_variable(found, statement)):
            found.by_name[registry].append(statement)
            continue
        if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
            found.star_imports.append(statement)
        for name in dict.fromkeys(_names_bound(statement)):
            found.by_name.setdefault(name, []).append(statement)
        for name in _registries(found, statement) | _filled_by_loop(found, source, statement):
            found.by_name[name].append(statement)
    return found


def _as_checked(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """A package's statements as a type checker takes them, which sees through lazy modules."""
    for statement in body:
        if isinstance(statement, ast.If) and "TYPE_CHECKING" in ast.unparse(statement.test):
            is_negated = isinstance(statement.test, ast.UnaryOp)
            yield from _as_checked(statement.orelse if is_negated else statement.body)
        elif isinstance(statement, ast.If) and not statement.orelse and _only_imports(statement):
            yield from _as_checked(statement.body)
        elif isinstance(statement, ast.Try) and _only_imports(statement):
            yield from _as_checked(statement.body + statement.orelse)
        elif not (isinstance(statement, ast.If) and is_main_guard(statement)):
            yield statement


def _only_imports(block: ast.stmt) -> bool:
    inner = [each for each in ast.walk(block) if isinstance(each, ast.stmt)]
    return not any(isinstance(each, (*_ASSIGNMENTS, FunctionNode, ast.ClassDef)) for each in inner)


def _called_variable(found: Bindings, statement: ast.stmt) -> str | None:
    """The module's own variable whose method the statement calls, as to fill a registry."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
            return name if isinstance(found.by_name.get(name, [None])[0], _ASSIGNMENTS) else None
    return None


def _registries(found: Bindings, statement: ast.stmt) -> set[str]:
    """The module's own variables that a definition's decorators may enter it in."""
    names: set[str] = set()
    for decorator in getattr(statement, "decorator_list", ()):
        while isinstance(decorator, (ast.Call, ast.Attribute)):
            decorator = decorator.func if isinstance(decorator, ast.Call) else decorator.value
        names.add(name := getattr(decorator, "id", ""))
        for function in found.by_name.get(name, ())[:1]:
            stores = (each for each in ast.walk(function) if isinstance(each, ast.Subscript))
            names |= {
                getattr(each.value, "id", "") for each in stores if type(each.ctx) is ast.Store
            }
    return {name for name in names if isinstance(found.by_name.get(name, [None])[0], _ASSIGNMENTS)}


def _filled_by_loop(found: Bindings, source: Source, statement: ast.stmt) -> set[str]:
    """The module's own variables that a loop completes, as it does a table or a parser.

    A loop that writes to tensors or trains is a script's work, which no importer asks for.
    """
    if not isinstance(statement, ast.For) or source.is_installed:
        return set()
    names = {name for each in statement.body for name in _names_bound(each)}
    names = {name for name in names if isinstance(found.by_name.get(name, [None])[0], _ASSIGNMENTS)}
    return names if names and not sites_in(source, statement) else set()


def top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.Try):
            yield from top_level(statement.body + statement.orelse)
        elif isinstance(statement, ast.If) and is_main_guard(statement):
            yield from top_level(statement.body)
        else:
            yield statement


def is_main_guard(statement: ast.If) -> bool:
    test = statement.test
    return isinstance(test, ast.Compare) and getattr(test.left, "id", "") == "__name__"


def _names_bound(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            yield from (alias.asname or alias.name.partition(".")[0] for alias in names)
        case ast.Assign(targets=targets):
            for target in targets:
                yield from _roots(target)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            yield from _roots(target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method))):
            if method in ("append", "extend", "update", "requires_grad_", "eval"):
                yield name
        case ast.If(body=body, orelse=orelse) | ast.Try(body=body, orelse=orelse):
            for inner in top_level(body + orelse):
                yield from _names_bound(inner)
        case _ if isinstance(statement, (FunctionNode, ast.ClassDef)):
            yield statement.name


def _roots(target: ast.expr) -> Iterator[str]:
    match target:
        case ast.Name(id=name):
            yield name
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            for part in parts:
                yield from _roots(part)
        case ast.Subscript(value=inner) | ast.Attribute(value=inner) | ast.Starred(value=inner):
            yield from _roots(inner)


def statements_binding(block: list[ast.stmt], name: str) -> list[ast.stmt]:
    return [statement for statement in top_level(block) if name in _names_bound(statement)]
