"""The repair for two backward passes of one update that share a graph."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from autofix.index.mentions import imported_name
from autofix.index.project import Project
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Line
from autofix.repair.candidates import Candidate, RepairContext, edits_of
from autofix.repair.idioms import called_name
from autofix.rewrite import expressions
from autofix.rewrite.folding import unfolded


def for_second_pass(context: RepairContext) -> Iterator[Candidate]:
    hazard = context.hazard
    located = hazard.freed and context.locate(hazard.freed[-1])
    if not located or not isinstance(call := located[1], ast.Call):
        return
    if is_also_overwritten(hazard, context.evidence.other_hazards()):
        return
    given = next((each.value for each in call.keywords if each.arg == "retain_graph"), None)
    if (imported_name(located[0], call.func) or called_name(call)).endswith(
        ("backward", "grad")
    ) and isinstance(given, ast.Constant | None):
        edit = expressions.set_keyword(located[0], call, "retain_graph", "True")
        reason = "The weights that both passes go through do not change between them."
        yield Candidate(
            edits_of(edit), "Pass `retain_graph=True` to the earlier backward pass.", reason
        )


def is_also_overwritten(hazard: Hazard, others: Iterable[Hazard]) -> bool:
    """Keeping the graph would then only trade one error for the other."""
    return any(
        each.kind is HazardKind.OVERWRITTEN and each.backward == hazard.backward for each in others
    )


def retaining_lines(context: RepairContext) -> list[Line]:
    """The passes that keep the graph at fault, by the lines that they have in the user's file."""
    hazard = context.hazard
    if hazard.kind is not HazardKind.OUTLIVED and not hazard.on_weights:
        return []
    return [(s.path, s.origin(call.lineno)) for s, call in context.evidence.retaining_passes()]


def release(project: Project, line: Line) -> Candidate | None:
    source = project.source(line[0])
    for node in ast.walk(source.tree) if source else ():
        if source and isinstance(node, ast.Call) and source.origin(node.lineno) == line[1]:
            flags = (each.value for each in node.keywords if each.arg == "retain_graph")
            if any(getattr(each, "value", None) is True for each in flags):
                edit = expressions.drop_argument(source, node, "retain_graph")
                if edit and source.origin(node.end_lineno or 0) == line[1]:
                    edit = replace(edit, text=unfolded(edit.text))  # an earlier edit has folded it
                edits = edits_of(edit)
                return Candidate(
                    edits, "Remove `retain_graph=True`, which is then no longer needed.", ""
                )
    return None
