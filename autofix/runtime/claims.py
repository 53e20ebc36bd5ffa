"""Hazards that a run or a log shows, each with the rule that claims it."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from autofix.index.mentions import last_name
from autofix.model.findings import Identity, Place
from autofix.model.hazards import Hazard, HazardKind, Retainer, WriteKind
from autofix.model.locations import Location, Stack
from autofix.rule import Rule, load_rules
from autofix.runtime.locator import Locator
from autofix.runtime.messages import Relative
from autofix.runtime.recording import CarriedName
from autofix.runtime.retention import Retention
from autofix.syntax.locating import location


@dataclass(frozen=True)
class TracedGraph:
    """What a run has recorded of the graph at fault. A log tells none of it."""

    built: tuple[Stack, ...] = ()
    """Where each part between the fault and the backward pass was built."""
    reused: tuple[Stack, ...] = ()
    """Where a later update first uses an old graph."""
    is_stepped: bool = False
    """Whether an optimizer holds the written tensor."""
    holders: tuple[CarriedName, ...] = ()


_NO_GRAPH = TracedGraph()


@dataclass(frozen=True)
class Claim:
    hazard: Hazard
    rule: Rule
    retention: Retention | None = None
    graph: TracedGraph = _NO_GRAPH

    @property
    def identity(self) -> Identity:
        return self.hazard.blame.path, self.hazard.blame.line, self.rule.name

    @property
    def cause(self) -> object:
        """A key that is the same for a hazard that an edit has only moved, and for each save."""
        return self.identity, tuple((s.path, s.statement_line) for s in self.hazard.saved[-1:])


def claimed(
    hazard: Hazard, retention: Retention | None = None, graph: TracedGraph = _NO_GRAPH
) -> list[Claim]:
    rules = (rule for rule in load_rules() if rule.claims(hazard))
    return [Claim(hazard, rule, retention, graph) for rule in rules][:1]


def write_kind_at(locator: Locator, written: Stack) -> WriteKind:
    return write_kind_of(locator.syntax(written[-1])[1]) if written else WriteKind.METHOD


def write_kind_of(node: ast.AST) -> WriteKind:
    if isinstance(node, ast.AugAssign):
        return WriteKind.AUGMENTED
    if any(each.arg == "inplace" for each in getattr(node, "keywords", ())):
        return WriteKind.LAYER
    return WriteKind.INDEXED if isinstance(node, ast.Subscript) else WriteKind.METHOD


def refused_at(
    locator: Locator, kind: HazardKind | Relative, stack: Stack, maker: str
) -> list[Claim]:
    """The hazard of an error that torch raises on the very line that is at fault."""
    if isinstance(kind, Relative) or kind in (HazardKind.OVERWRITTEN, HazardKind.FREED):
        return []
    if kind is HazardKind.REMOVED_ARGUMENT:
        return claimed(Hazard(kind, stack[-1], backward=stack))
    if kind is HazardKind.TO_NUMPY:
        stack = (*stack[:-1], _conversion(locator, stack[-1]))
    saver = (maker or "no_grad") if kind is HazardKind.VIEW_WRITE else ""
    write = write_kind_at(locator, stack)
    return claimed(Hazard(kind, stack[-1], written=stack, write=write, saver=saver))


def _conversion(locator: Locator, place: Location) -> Location:
    """A log gives only the line, which may hold other calls around the `.numpy()`."""
    source, node = locator.syntax(place)
    calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
    return next((location(source, each) for each in calls if last_name(each) == "numpy"), place)


def is_lifetime_rule(name: str) -> bool:
    """Whether the rule is about graphs that are kept or shared, rather than about a write."""
    place = Location("", (1, 0, 1, 0), 1)
    hazards = [Hazard(HazardKind.OUTLIVED, place, retainer=retainer) for retainer in Retainer]
    return any(each.rule.name == name for hazard in hazards for each in claimed(hazard))


def is_at(place: Place | None, stack: Stack) -> bool:
    return place is not None and any(
        location.path == place.path
        and location.statement_line
        <= place.line
        <= location.line + location.span[2] - location.span[0]
        for location in stack
    )
