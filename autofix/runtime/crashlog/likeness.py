"""Choosing among findings that a log's frames fit equally well."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from autofix import limits
from autofix.index.mentions import may_spell, mentions
from autofix.index.project import Project
from autofix.model.findings import Finding, Place
from autofix.repair.idioms import called_name, is_write_syntax
from autofix.runtime.crashlog.explain import OFTEN_IN_PLACE
from autofix.runtime.crashlog.ranking import PlacedLog
from autofix.syntax.source import Source


def ranked(project: Project, placed: PlacedLog, findings: Sequence[Finding]) -> list[Finding]:
    """The best fit first; then what the logged program uses, and what the message describes."""
    fits = {each: placed.fit(each) for each in findings}
    is_tied = sum(map(bool, fits.values())) > 1
    logged = {each.path for each in (*placed.raised, *placed.forward)}

    def order(finding: Finding) -> tuple[object, ...]:
        if not (is_tied and fits[finding]):
            return (-fits[finding],)
        distance = _distance(project, finding.place, logged)
        is_described = placed.log.message.producer in _producers(project, finding)
        return (
            -fits[finding],
            distance > limits.CALLER_DEPTH,
            not is_described,
            distance,
            not _is_beside(project, finding, placed),
        )

    return sorted(findings, key=order)


def _is_beside(project: Project, finding: Finding, placed: PlacedLog) -> bool:
    """Whether the finding blames the function that raised."""
    source, place = project.source(finding.place.path), finding.place
    scopes = {
        (place.path, source.scope_name(each))
        for each in _syntax(project, place)
        if source and getattr(each, "lineno", 0) == place.line
    }
    return any((each.path, each.scope) in scopes for each in placed.raised[-1:])


def names_after(write: ast.AST) -> tuple[str, ...]:
    """What torch may call a tensor's node once this has written to it."""
    if isinstance(write, ast.Subscript):
        return "IndexPut", "CopySlices", "MaskedFill"
    if isinstance(write, ast.AugAssign):
        return (type(write.op).__name__.replace("Mult", "Mul"),)
    return (called_name(write).title().replace("_", ""),)


def _syntax(project: Project, place: Place | None) -> list[ast.AST]:
    source = place and project.source(place.path)
    return list(source.parents.near(place.line)) if source and place else []


def _producers(project: Project, finding: Finding) -> set[str]:
    """A saved input is named after the write, and a saved result after what made it."""
    line = finding.written.line if finding.written else 0
    on_line = (
        each for each in _syntax(project, finding.written) if getattr(each, "lineno", -1) == line
    )
    written = {name for each in on_line if is_write_syntax(each) for name in names_after(each)}
    line = finding.saved.line if finding.saved else 0
    calls = (
        each for each in _syntax(project, finding.saved) if getattr(each, "lineno", -1) == line
    )
    if finding.rule == "inplace-layer":  # The call of a layer does not show which kind it is.
        written |= OFTEN_IN_PLACE
    return written | {names_after(each)[0] for each in calls if isinstance(each, ast.Call)}


def _definition(source: Source, node: ast.AST) -> str:
    """The name of the top-level class or function around a node."""
    return source.scope_name(node).partition(".")[0]


def _distance(project: Project, place: Place, logged: set[str]) -> int:
    """How many definitions lie between the place and a name that a file of the log spells."""
    source, near = project.source(place.path), _syntax(project, place)
    if source is None or place.path in logged:
        return 0
    names = {_definition(source, each) for each in near if getattr(each, "lineno", 0) == place.line}
    seen = set[str]()
    for distance in range(1, limits.CALLER_DEPTH + 1):
        names = set(sorted(names - seen - {""})[: limits.CALLERS_A_LEVEL])
        if any(may_spell(project.original_text(path), names) for path in logged):
            return distance
        seen |= names
        names = {_definition(*each) for each in mentions(project, project.paths, names)}
    return limits.CALLER_DEPTH + 1
