"""The names of a hazard's operations, as the user wrote them."""

from __future__ import annotations

import ast
from dataclasses import replace

from autofix.index.project import Project
from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.model.locations import Location
from autofix.syntax.locating import location
from autofix.syntax.source import Source, span_of


def with_spellings(project: Project, hazard: Hazard) -> Hazard:
    """Where one call hides both the save and the write, torch's names are the only ones."""
    if hazard.kind is not HazardKind.OVERWRITTEN:
        return hazard
    saved, written = (next(reversed(each), None) for each in (hazard.saved, hazard.written))
    is_hidden = saved in hazard.written
    # One call that builds both layers, as Hydra's `instantiate` does, names neither of them.
    is_shared = hazard.write is WriteKind.LAYER and hazard.saved[-1:] == (hazard.blame,)
    return replace(
        hazard,
        saver_as_written=""
        if is_hidden or is_shared or hazard.saved_in
        else _spelling(project, saved),
        writer_as_written="" if hazard.written_in else _spelling(project, written),
    )


def _spelling(project: Project, place: Location | None) -> str:
    source = project.source(place.path) if place else None
    if place is None or source is None:
        return ""
    near = source.parents.near(place.span[0])
    operations = (each for each in near if isinstance(each, ast.Call | ast.BinOp | ast.AugAssign))
    found = (e for e in operations if span_of(e) == place.span and location(source, e) == place)
    return next((_name_of(source, each) for each in found), "")


def _name_of(source: Source, node: ast.AST) -> str:
    match node:
        case ast.BinOp(op=operator):
            return _symbol(operator)
        case ast.AugAssign(op=operator):
            return f"{_symbol(operator)}="
        case ast.Call(callee) if _is_path(callee):
            return " ".join(source.segment(callee).split())
        case ast.Call(ast.Attribute(attr=method)):
            return method
    return ""


def _symbol(operator: ast.operator) -> str:
    return ast.unparse(ast.BinOp(ast.Name("a"), operator, ast.Name("b"))).split()[1]


def _is_path(node: ast.expr) -> bool:
    """Whether it is as plain as `F.relu` or `self.blocks[i]`."""
    match node:
        case ast.Attribute(owner) | ast.Subscript(owner, ast.Name() | ast.Constant()):
            return _is_path(owner)
    return isinstance(node, ast.Name)
