"""Which of the analysis's warnings a run has borne out."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.model.findings import Finding, Place
from autofix.runtime.recording import RecordedStack, Recording

_SEEN = {
    "summed": "this step used gradients that an earlier one had used",
    "dropped": "the gradients of that backward pass were gone before any step",
    "idle-clip": "no gradient was waiting for a step when this clipped",
    "scaled-clip": "the gradients were unscaled only after this clip",
    "cut": "a tensor that needed a gradient lost its graph here",
    "unowned": "that backward pass reached weights that no optimizer held",
    "kept": "the graphs of earlier backward passes were still alive",
    "graph": "a graph was built from it",
}


def _expected(finding: Finding) -> Iterator[tuple[str, Place | None]]:
    """The signs that would confirm it, each with its place."""
    match finding.rule:
        case "update-order":
            yield from ((kind, finding.place) for kind in ("summed", "idle-clip", "scaled-clip"))
            yield "dropped", finding.backward
        case "graph-cut":
            yield "cut", finding.place
        case "untrained-parameter":
            yield "unowned", finding.backward
        case "graph-leak":
            yield "kept", finding.backward
        case "volatile-flag":
            yield "graph", finding.written


def confirmation(finding: Finding, recording: Recording) -> str:
    """A sentence on what the run saw; empty if that is nothing."""
    for kind, place in _expected(finding) if finding.is_warning else ():
        if place and any(_is_at(place, stack) for stack in recording.signs.get(kind, ())):
            return f"In the run, {_SEEN[kind]}."
    return ""


def _is_at(place: Place, stack: RecordedStack) -> bool:
    lines = range(place.line, max(place.line, place.end_line) + 1)
    return any(frame.path == place.path and frame.line in lines for frame in stack)
