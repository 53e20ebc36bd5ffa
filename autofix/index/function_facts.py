"""What a file's syntax tree says of each function: its sites, and the names that it uses."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from autofix.index.estimators import fits_an_estimator
from autofix.index.packages import COMPILERS
from autofix.index.sites import SiteKind, array_calls, names_among, nodes_in, sites_among
from autofix.model.ledger import WriteVerdict
from autofix.syntax.source import FunctionNode, Source, per_source

Import = tuple[str, int, str, str]
"""The module, its leading dots, the name that is taken from it if any, and the name it gets."""


class FunctionFacts(NamedTuple):
    """A top-level function, a method, or with no name the other statements of a module.

    Each class also has one whose name is empty, for its decorators, bases and fields.
    """

    path: str
    class_name: str | None
    name: str | None
    line: int
    sites: tuple[tuple[int, SiteKind], ...]
    names: frozenset[str]
    bases: tuple[str, ...] = ()
    takes_arguments: bool = False
    decorators: tuple[str, ...] = ()
    """The name that each of the function's decorators begins with."""
    flagged_globals: tuple[str, ...] = ()
    """The variables that a module's own statements give an in-place layer."""
    writes: tuple[WriteVerdict, ...] = ()
    """What the file alone shows of each write. The engine fills it in; `Ledger` completes it."""

    def has(self, *kinds: SiteKind) -> bool:
        return bool(self.sites) and any(kind in kinds for _, kind in self.sites)


class FileFacts(NamedTuple):
    functions: list[FunctionFacts]
    imports: list[Import]
    failure: str = ""


def is_test_name(name: str | None) -> bool:
    """Whether pytest or unittest would collect a function of this name."""
    return (name or "").startswith(("test_", "_test_"))


def is_test_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name.startswith("test_") or name.endswith("_test.py") or "/tests/" in f"/{path}"


def file_facts(source: Source) -> FileFacts:
    imports: list[Import] = []
    facts = partial(_facts, source, imports)
    functions, loose = [], list[ast.AST]()
    for node in top_level_parts(source.tree.body):
        if isinstance(node, FunctionNode):
            own = facts([node], None, node.name, node.lineno)
            functions.append(own._replace(decorators=_decorators(node)))
        elif isinstance(node, ast.ClassDef):
            methods = [each for each in node.body if isinstance(each, FunctionNode)]
            rest = [each for each in ast.iter_child_nodes(node) if each not in methods]
            body = facts(rest, node, "", node.lineno)
            functions.append(body._replace(decorators=_decorators(node)))
            functions += [facts([each], node, each.name, each.lineno) for each in methods]
        else:
            loose.append(node)
    script = facts(loose, None, None, 0)
    lines = [line for line, kind in script.sites if kind is SiteKind.FLAG]
    flagged = (
        _last_name(each.targets[0])
        for each in loose
        if isinstance(each, ast.Assign)
        if any(each.lineno <= line <= (each.end_lineno or 0) for line in lines)
    )
    functions.append(script._replace(flagged_globals=tuple(flagged)))
    compilers = {alias for dotted, _, _, alias in imports if dotted.partition(".")[0] in COMPILERS}
    return FileFacts(
        [f if compilers.isdisjoint(f.decorators) else f._replace(sites=()) for f in functions],
        imports,
    )


def _facts(
    source: Source,
    imports: list[Import],
    roots: list[ast.AST],
    owner: ast.ClassDef | None,
    name: str | None,
    line: int,
) -> FunctionFacts:
    """The facts about one function. The imports that it has are added to `imports`."""
    nodes = [node for root in roots for node in nodes_in(root)]
    imports.extend(_imports(nodes))
    found = (*sites_among(nodes), *(e for root in roots for e in array_calls(source, root)))
    sites = sorted(
        {(e.lineno, kind) for e, kind in found if not fits_an_estimator(source, e, nodes)}
    )
    bases = tuple(_last_name(each) for each in owner.bases) if owner else ()
    names = frozenset(map(sys.intern, names_among(nodes)))
    takes = name is not None and any(type(each) is ast.arg for each in nodes)
    class_name = owner.name if owner else None
    return FunctionFacts(source.path, class_name, name, line, tuple(sites), names, bases, takes)


def top_level_parts(block: list[ast.stmt]) -> Iterator[ast.AST]:
    """A module's definitions, those under an `if` or a `try` too, and all that is left."""
    for statement in block:
        if not isinstance(statement, (ast.If, ast.Try)):
            yield statement
            continue
        yield from [statement.test] if isinstance(statement, ast.If) else []
        handlers = [each.body for each in getattr(statement, "handlers", ())]
        for inner in (statement.body, statement.orelse, *handlers):
            yield from top_level_parts(inner)
        yield from top_level_parts(getattr(statement, "finalbody", []))


def _decorators(definition: FunctionNode | ast.ClassDef) -> tuple[str, ...]:
    names = []
    for node in definition.decorator_list:
        while isinstance(node, (ast.Call, ast.Attribute)):
            node = node.func if isinstance(node, ast.Call) else node.value
        names.append(getattr(node, "id", ""))
    return tuple(names)


def _last_name(node: ast.expr) -> str:
    inner = node.value if isinstance(node, ast.Subscript) else node
    return getattr(inner, "id", "") or getattr(inner, "attr", "")


def _imports(nodes: list[ast.AST]) -> Iterator[Import]:
    for node in nodes:
        if type(node) is ast.Import:
            yield from ((each.name, 0, "", each.asname or each.name) for each in node.names)
        elif type(node) is ast.ImportFrom:
            for each in node.names:
                yield node.module or "", node.level, each.name, each.asname or each.name


@per_source
def is_generator(source: Source, node: FunctionNode | ast.Lambda) -> bool:
    return "yield" in "".join(source.lines[node.lineno - 1 : node.end_lineno]) and _yields(node)


def _yields(node: ast.AST) -> bool:
    return any(
        isinstance(child, (ast.Yield, ast.YieldFrom))
        or (not isinstance(child, (FunctionNode, ast.Lambda)) and _yields(child))
        for child in ast.iter_child_nodes(node)
    )
