"""Everything that the program may put in a variable or an attribute, in runs or out of them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from autofix.index.mentions import imported_name, last_name, mentions
from autofix.index.scopes import Scope, local_names, scope_of
from autofix.index.searches import Query
from autofix.proof.sight import Sight, class_around, lineage_of, may_be_same_attribute
from autofix.syntax.source import Source

_SETTERS = ("setattr", "__setattr__", "add_module", "register_buffer", "register_parameter")
_GAP = r"(?:[\s\\]|#[^\r\n]*[\r\n])*"
"""All that may stand between two tokens."""


class Assignment(NamedTuple):
    source: Source
    statement: ast.stmt
    value: ast.expr | None
    """One of the alternatives that it assigns. None for a loop's variable, or an unpacked part."""


def assignments(sight: Sight, source: Source, named: ast.AST) -> Iterator[Assignment]:
    """To a name or an attribute, to an item of it, or to its `.data`."""
    name = last_name(named)
    if not isinstance(named, (ast.Name, ast.Attribute)) or imported_name(source, named):
        return
    own = scope_of(source, named)
    is_local = isinstance(named, ast.Name) and _is_local(source, own, name)
    for home, node in mentions(
        sight.trial.project, _files_that_may_assign(sight, source, named), [name]
    ):
        if is_local and not _is_within(own, node):
            continue
        target, parent = node, home.parents.get(node)
        if isinstance(node, ast.Constant) and isinstance(named, ast.Attribute):
            if isinstance(parent, ast.Call) and last_name(parent) in _SETTERS:
                given = parent.args[parent.args.index(node) + 1 :] if node in parent.args else []
                owner = (
                    parent.args[0]
                    if last_name(parent) == "setattr"
                    else getattr(parent.func, "value", node)
                )
                if given and may_be_same_attribute((source, named), (home, node), owner):
                    yield from _each(home, node, given[0])
            continue
        if getattr(parent, "attr", "") == "data" or (
            isinstance(parent, ast.Subscript)
            and parent.value is node
            and _is_container(sight, node)
        ):
            target = parent if _is_stored(parent) and parent else node
        is_rebound = _is_stored(target) and not isinstance(home.parents[target], ast.AugAssign)
        if type(node) is type(named) and is_rebound and _is_same(source, named, home, node):
            yield from _each(home, node, _value_for(home, target))


def _files_that_may_assign(sight: Sight, source: Source, named: ast.AST) -> list[str]:
    """The others need not be parsed: they only use it, or assign to their own classes'."""
    if not isinstance(named, ast.Attribute):
        return [source.path]
    own = class_around(source, named) if last_name(named.value) == "self" else None
    key = named.attr, own
    if key not in sight.assigners:
        queries = [Query(named.attr, each) for each in _assignment_patterns(sight, *key)]
        files_with = sight.trial.project.files_with
        sight.assigners[key] = {path for each in queries for path in files_with(each, sight.paths)}
    return [path for path in sight.paths if path == source.path or path in sight.assigners[key]]


def _assignment_patterns(sight: Sight, attribute: str, own: ast.ClassDef | None) -> list[str]:
    """Each starts with plain text, which is much the fastest to search for."""
    name = re.escape(attribute)
    not_own = rf"(?<!\bself\.{name})" if own else ""
    ways = [rf"\.{_GAP}{name}\b(?!\(|\.(?!{_GAP}data\b)){not_own}"]
    ways += [rf"{setter}\s*\((?s:.){{0,200}}?[\"']{name}[\"']" for setter in _SETTERS]
    if own:
        # A class that only shares a base has other objects, unless some class joins the two.
        kin = lineage_of(own) if _is_mixed_in(sight, own) else {own.name}
        ways += [rf"{each}\b(?<!\w{each})" for each in kin]
        ways += [rf"class{_GAP}{each}\b" for each in lineage_of(own) - kin]
    return ways


def _is_mixed_in(sight: Sight, cls: ast.ClassDef) -> bool:
    heirs = (home.parents.get(node) for home, node in sight.mentions(cls.name))
    return any(isinstance(each, ast.ClassDef) and len(each.bases) > 1 for each in heirs)


def _value_for(source: Source, target: ast.AST) -> ast.expr | None:
    outer = source.parents[target]
    if isinstance(outer, ast.Tuple) and isinstance(whole := _value_for(source, outer), ast.Tuple):
        is_plain = not any(isinstance(each, ast.Starred) for each in (*outer.elts, *whole.elts))
        pairs = zip(outer.elts, whole.elts, strict=False)
        return next((value for part, value in pairs if part is target and is_plain), None)
    return outer.value if isinstance(outer, (ast.Assign, ast.AnnAssign, ast.NamedExpr)) else None


def _is_container(sight: Sight, node: ast.AST) -> bool:
    """An item of a tensor is written, not replaced."""
    return not sight.is_always_tensor(node)


def _is_stored(node: ast.AST | None) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _is_local(source: Source, scope: Scope, name: str) -> bool:
    return not isinstance(scope, ast.Module) and name in local_names(source, scope)


def _is_within(scope: Scope, node: ast.AST) -> bool:
    first, last = getattr(scope, "lineno", 0), getattr(scope, "end_lineno", 0)
    return first <= getattr(node, "lineno", first) <= last


def _is_same(source: Source, named: ast.AST, home: Source, node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return may_be_same_attribute((source, named), (home, node))
    name, scope = last_name(node), scope_of(home, node)
    if home.path != source.path:
        return False
    is_global = isinstance(scope, ast.Module) or name not in local_names(home, scope)
    own = scope_of(source, named)
    is_local = _is_local(source, own, name)
    is_around = source.scope_name(named).startswith(home.scope_name(node))
    return home.scope_name(node) == source.scope_name(named) if is_local else is_global or is_around


def _each(source: Source, node: ast.AST, value: ast.expr | None) -> Iterator[Assignment]:
    if isinstance(value, ast.IfExp):
        yield from _each(source, node, value.body)
        yield from _each(source, node, value.orelse)
    elif isinstance(value, ast.BoolOp):
        yield from (each for part in value.values for each in _each(source, node, part))
    else:
        yield Assignment(source, source.statement(node), value)


def is_from_torch(source: Source, value: ast.expr | None) -> bool:
    """Whether it is a call of torch's, with nothing from elsewhere called or spread inside it."""
    calls = [each for each in ast.walk(value) if isinstance(each, ast.Call)] if value else []
    return isinstance(value, ast.Call) and all(
        (imported_name(source, each.func) or "").startswith("torch.")
        and not any(isinstance(inner, ast.Starred) for inner in each.args)
        for each in calls
    )
