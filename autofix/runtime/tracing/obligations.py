"""What a run has to execute before its agreement can stand in for a proof."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from autofix.index.mentions import imported_name, mentions, mentions_in
from autofix.index.project import Project
from autofix.index.scopes import local_names, own_nodes, scope_of
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Line
from autofix.proof.arguments import NO_ARGUMENT, TOO_MUCH_CODE, all_doubts
from autofix.proof.changes import Difference, EditKind
from autofix.proof.prover import subject_from_source
from autofix.runtime import bounds
from autofix.syntax.source import Source

_KEEP_THE_GRAPH = (
    EditKind.CLONE,
    EditKind.OUT_OF_PLACE,
    EditKind.OUT_OF_PLACE_AND_CAST,
    EditKind.CLEARED_FLAG,
    EditKind.INDEXED_LOOP,
)
_Statement = tuple[Source, ast.stmt]


class Obligation(NamedTuple):
    doubt: str = ""
    """The first that stands in the way of a proof. With none, the edit is exact on every path."""
    lines: frozenset[Line] = frozenset()
    """The statements that must run, by their lines in the original files."""
    can_be_met: bool = True
    keeps_graph: bool = False
    """Whether every gradient that reached the written tensor's sources still has its way there."""


def obligation_of(
    before: Project, after: Project, hazard: Hazard, doubt: str = "", *, fallback: str = ""
) -> Obligation:
    """`doubt` is the repair's own, and names no code. `fallback` counts if the proof has none."""
    subject = subject_from_source(before, after, hazard)
    doubts = list(islice(all_doubts(subject), bounds.DOUBTS_OF_A_RUN + 1))
    if hazard.kind is HazardKind.LEAF_WRITE:
        # A write to a weight may be meant to last, which only the interpreter can rule out.
        strict = replace(subject, hazard=replace(hazard, kind=HazardKind.VIEW_WRITE))
        doubts += islice(all_doubts(strict), 1)
    keeps_graph = all(each.kind in _KEEP_THE_GRAPH for each in subject.differences)
    if TOO_MUCH_CODE in doubts or len(doubts) > bounds.DOUBTS_OF_A_RUN:
        return Obligation(doubts[0].text, can_be_met=False)
    doubt = doubt or ("" if doubts else fallback)
    edited = [each for change in subject.differences for each in _edited(change)]
    needed = list(edited) if doubts or doubt else []
    if doubt or NO_ARGUMENT in doubts:
        needed += (each for source, node in edited for each in _rest_of_function(source, node))
    for each in doubts:
        named = [found for line in each.places for found in _statements_at(before, line)]
        for source, statement in named or edited:
            needed += [(source, statement), *_users(before, source, statement, each.variables)]
    lines = frozenset(
        (source.path, source.origin(statement.lineno))
        for source, statement in needed
        if not isinstance(statement, ast.Raise | ast.FunctionDef | ast.ClassDef)
    )
    return Obligation(doubts[0].text if doubts else doubt, lines, keeps_graph=keeps_graph)


def _edited(change: Difference) -> list[_Statement]:
    source, nodes = (change.before, change.old) if change.old else (change.after, change.new)
    return [(source, source.statement(each)) for each in nodes]


def _rest_of_function(source: Source, statement: ast.stmt) -> Iterable[_Statement]:
    """In a script, only the statement's own block counts, as the rest may be a whole program."""
    function = source.function(statement)
    nodes = own_nodes(function) if function else source.block(statement)
    last = (each for each in nodes if isinstance(each, ast.stmt))
    return [(source, each) for each in last if function or each.lineno <= statement.lineno]


def _statements_at(project: Project, place: Line) -> Iterator[_Statement]:
    source = project.source(place[0])
    for line in range(1, len(source.lines) + 1) if source else ():
        if source and source.origin(line) == place[1]:
            near = source.parents.near(line)
            starting = (each for each in near if getattr(each, "lineno", 0) == line)
            yield from dict.fromkeys((source, source.statement(each)) for each in starting)


def _users(
    project: Project, source: Source, statement: ast.stmt, named: Iterable[str]
) -> Iterator[_Statement]:
    """The statements that name a variable or field through which this one may pass a tensor."""
    header = (each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr))
    nodes = [node for part in header for node in ast.walk(part)]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    values = [each for each in nodes if each not in called and not imported_name(source, each)]
    variables = {each.id for each in values if isinstance(each, ast.Name)}.union(named) - {"self"}
    fields = {
        each.attr
        for each in values
        if isinstance(each, ast.Attribute)
        if isinstance(each.ctx, ast.Store) or getattr(each.value, "id", "") == "self"
    }
    for node in mentions_in(source, variables):
        name = node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) else ""
        if name and _owner(source, node, name) is _owner(source, statement, name):
            yield source, source.statement(node)
    for home, node in mentions(project, project.paths, fields):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield home, home.statement(node)


def _owner(source: Source, node: ast.AST, name: str) -> ast.AST:
    """The function or module whose variable the name is, at that place."""
    scope = scope_of(source, node)
    is_own = isinstance(scope, ast.Module) or name in local_names(source, scope)
    return scope if is_own else _owner(source, scope, name)
