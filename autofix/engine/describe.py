"""Turning hazards into findings, placed in the files as the user gave them."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import sha256

from autofix.engine.spelling import with_spellings
from autofix.index.project import Project
from autofix.model.configuration import NeededSetting
from autofix.model.findings import Finding, Place
from autofix.model.hazards import Hazard
from autofix.model.locations import Location, Stack
from autofix.rule import MODIFIED, SECOND_TIME, Rule


def describe(project: Project, rule: Rule, hazard: Hazard, taken: set[str]) -> Finding:
    """Word a hazard as a finding. `taken` holds the fingerprints so far, and gets this one."""
    text = rule.explain(with_spellings(project, hazard))
    blame = hazard.blame
    identity = f"{rule.name}\0{blame.path}\0{blame.scope}\0{blame.code}"
    digests = (
        sha256(f"{identity}\0{n}".encode(errors="replace")).hexdigest()[:16] for n in range(1 << 30)
    )
    fingerprint = next(digest for digest in digests if digest not in taken)
    taken.add(fingerprint)
    return Finding(
        rule.name,
        _place(project, blame, text.here),
        text.message,
        " ".join([text.why, *_needs(hazard.settings)]).strip(),
        text.error,
        fingerprint,
        saved=_end_of(project, hazard.saved, _inside(text.saved, hazard.saved_in)),
        written=_end_of(
            project, hazard.freed or hazard.written, _inside(text.written, hazard.written_in)
        ),
        backward=_end_of(project, hazard.backward, text.backward),
        advice=text.advice,
        is_warning=rule.warns and text.error is None,
        other_error=(MODIFIED if hazard.freed else SECOND_TIME)
        if hazard.may_raise_either
        else None,
        result_of=hazard.saver if hazard.saved_result and not hazard.freed else "",
        said_by_labels=text.why if text.labels_say_why and hazard.saved else "",
    )


def _inside(label: str, layer: str) -> str:
    return f"{label}, in {layer}" if label and layer else label


def _needs(settings: tuple[NeededSetting, ...]) -> Iterator[str]:
    as_set: dict[str, list[str]] = {}
    for path, key, value, is_overridden in settings:
        if is_overridden:
            yield f"This happens only if you change `{key}` from `{value}` (in {path})."
        elif key.startswith("--"):
            yield f"This happens when `{key}` is `{value}`, its default in {path}."
        else:
            as_set.setdefault(path, []).append(f"`{key}` is `{value}`")
    for path, values in as_set.items():
        yield f"This happens when {' and '.join(values)}, as in {path}."


def _end_of(project: Project, stack: Stack, label: str) -> Place | None:
    if not stack:
        return None
    return _place(
        project, stack[-1], label, tuple(_place(project, call, "") for call in stack[:-1])
    )


def _place(project: Project, location: Location, label: str, via: tuple[Place, ...] = ()) -> Place:
    original = project.original(location.path)
    line, column, end_line, end_column = location.span
    last = location.line + end_line - line
    if original is None or last > len(original.lines):
        return Place(location.path, location.line, label=label, via=via)
    start, end = original.column(location.line, column), original.column(last, end_column)
    if not original.lines[location.line - 1][start:].startswith(location.code.partition(" ")[0]):
        # An earlier fix has changed this line, so only the line itself can be pointed at.
        return Place(location.path, location.line, label=label, via=via)
    return Place(location.path, location.line, start + 1, last, end + 1, label, via)
