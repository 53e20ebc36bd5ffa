"""Where a field that a constructor sets is read and written, and turning it into a formula."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from autofix.index.mentions import definitions, last_name, mentions
from autofix.index.project import Project
from autofix.index.scopes import local_names
from autofix.repair.idioms import is_write_syntax, written_by
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit, replace
from autofix.syntax.source import FunctionNode, Source

_NEEDS_THE_SAME_TENSOR = ("grad", "register_hook", "retain_grad")
_SETTERS = ("setattr", "delattr", "register_buffer", "register_parameter")


class Access(NamedTuple):
    source: Source
    node: ast.expr
    is_own: bool
    """Whether the access is `self.NAME` in the field's class, outside the constructor."""


@dataclass(frozen=True)
class Field:
    project: Project
    source: Source
    constructor: FunctionNode
    target: ast.Attribute
    reads: list[Access]
    writes: list[Access]
    """All but the assignment that makes it. Both lists hold whatever may be this field."""

    @property
    def name(self) -> str:
        return self.target.attr


def set_by(project: Project, source: Source, statement: ast.stmt) -> Field | None:
    """The field of a `self.NAME = ...` that a constructor always runs, and never reads."""
    constructor = source.parents[statement]
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    if not isinstance(constructor, FunctionNode) or constructor.name != "__init__":
        return None
    owner, target = source.parents[constructor], targets[0]
    if len(targets) > 1 or not isinstance(target, ast.Attribute) or not _is_on_self(target):
        return None
    if not isinstance(owner, ast.ClassDef) or not owner.bases:
        return None  # A class with no base is no module, and registers nothing.
    field = Field(project, source, constructor, target, [], [])
    for home, node in mentions(project, project.paths, [target.attr]):
        if node is target or not isinstance(node, ast.Attribute | ast.Constant):
            continue
        around = _class_around(home, node) if _is_on_self(node) else None
        if around and around is not owner and not _are_related(project, owner, around):
            continue
        if around is owner and home.function(node) is constructor:
            return None
        access = Access(home, node, around is owner)
        if _is_written(home, node):
            field.writes.append(access)
        elif isinstance(node, ast.Attribute) or last_name(home.parents[node]) == "getattr":
            field.reads.append(access)
    return field


def is_taken(field: Field, name: str) -> bool:
    """Whether an object of the field's class may have an attribute of this name already."""
    project, owner = field.project, _class_around(field.source, field.constructor)
    found = (*mentions(project, project.paths, [name]), *definitions(project, project.paths, name))
    classes = {_class_around(*each) for each in found}
    return any(owner and each and _are_related(project, owner, each) for each in classes)


def _is_on_self(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"


def _class_around(source: Source, node: ast.AST) -> ast.ClassDef | None:
    return next((each for each in source.ancestors(node) if isinstance(each, ast.ClassDef)), None)


def _are_related(project: Project, one: ast.ClassDef, other: ast.ClassDef) -> bool:
    """Whether an object may be of both classes, going by the names of the bases."""
    return not _subclasses(project, one).isdisjoint(_subclasses(project, other))


def _subclasses(project: Project, base: ast.ClassDef) -> set[ast.ClassDef]:
    found = [base]
    for each in found:
        for source, node in mentions(project, project.paths, [each.name]):
            parent = source.parents[node]
            if not isinstance(parent, ast.ClassDef) or node not in parent.bases or parent in found:
                continue
            # A file that defines a class of this name means its own.
            own = [e for e in source.tree.body if getattr(e, "name", "") == each.name]
            if each in own or own in ([], [parent]) or not isinstance(node, ast.Name):
                found.append(parent)
    return set(found)


def _is_written(source: Source, node: ast.expr) -> bool:
    """Whether a use writes to the field, or else would lose its effect on a recomputed one."""
    if isinstance(node, ast.Constant):
        return last_name(source.parents[node]) in _SETTERS
    for each in source.ancestors(node):
        if is_write_syntax(each) and (written := written_by(each)) and node in ast.walk(written):
            return True
        if isinstance(each, ast.Call) and last_name(each).endswith("_") and node in each.args[:1]:
            return True
        if not isinstance(each, ast.expr):
            return False
        is_stored = not isinstance(getattr(each, "ctx", ast.Load()), ast.Load)
        if is_stored or getattr(each, "attr", "") in _NEEDS_THE_SAME_TENSOR:
            return True
    return False


def reading_as(
    field: Field, formula: ast.expr, code: str, *, without: Collection[ast.stmt]
) -> list[Edit] | None:
    """Put the code at each read. A property does that where the reads cannot all be told."""
    source = field.source
    reads = [each for each in field.reads if each.source.statement(each.node) not in without]
    needed = {each.id for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Name)}
    if all(each.is_own and _can_take(each, needed - {"self"}) for each in reads):
        is_atom = isinstance(formula, ast.Call | ast.Attribute | ast.Subscript)
        return [replace(source, each.node, code if is_atom else f"({code})") for each in reads]
    return statements.property_after(source, field.constructor, field.name, code)


def _can_take(read: Access, names: set[str]) -> bool:
    """Whether code with these global names can stand in the place of the read."""
    around = list(read.source.ancestors(read.node))
    scopes = (each for each in around if isinstance(each, FunctionNode | ast.Lambda))
    is_hidden = any(names & local_names(read.source, each) for each in scopes)
    return not is_hidden and not any(isinstance(each, ast.JoinedStr) for each in around)
