"""What a rule's `detect` is given: one finished run, and help with reading it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from autofix.analysis.stacks import StackEntry, stack, stack_entries
from autofix.domain.autograd import Action, Event
from autofix.domain.graph import Backward, Leaf, Node, consumers_first
from autofix.domain.values import ProgramPoint
from autofix.index.mentions import mentions_in
from autofix.interpreter.machine import Machine
from autofix.interpreter.state import SpentLimit
from autofix.model.hazards import Hazard, HazardKind
from autofix.syntax.locating import location
from autofix.syntax.source import Source


@dataclass(eq=False)
class Observation:
    machine: Machine
    is_closed: bool
    """Whether the run holds all of the training: a script, or a function that builds its own."""

    @cached_property
    def passes(self) -> list[Backward]:
        """The program's own backward passes, which add to `.grad`."""
        backwards = self.machine.autograd.backwards
        return [each for each in backwards if each.accumulates and not each.is_assumed]

    @cached_property
    def updates(self) -> list[Event]:
        """The program's backward passes, steps, clips and zeroings of gradients, in their order."""
        passes = set(self.passes)
        return [
            each
            for each in self.machine.autograd.events
            if each.action in (Action.ZERO, Action.STEP, Action.CLIP)
            or (isinstance(each.subject, Backward) and each.subject in passes)
        ]

    @property
    def was_cut_short(self) -> bool:
        return bool(self.machine.log.spent[SpentLimit.STEPS])

    def was_handled(self, leaf: Leaf, start: ProgramPoint, end: ProgramPoint) -> bool:
        """Whether the program, or unseen code, got at the leaf's `.grad` between two times."""
        return any(start.time <= t < end.time for t in self.machine.journal.handled.get(leaf, ()))

    def unrun(
        self, names: Collection[str], *points: ProgramPoint
    ) -> Iterator[tuple[Source, ast.AST]]:
        """Where the files on the way to the points mention a name, in statements that never ran."""
        sources = {frame.source: None for each in points for frame, _ in stack_entries(each)}
        for source in sources:
            for node in mentions_in(source, names):
                if source.statement(node) not in self.machine.log.statements:
                    yield source, node

    def hazard(
        self,
        rule: str,
        blame: ProgramPoint | StackEntry,
        *,
        form: str = "",
        subject: str = "",
        written: ProgramPoint | None = None,
        backward: ProgramPoint | None = None,
        related: Iterable[ProgramPoint | StackEntry] = (),
        is_silent: bool = True,
        rests_on_callers: bool = False,
    ) -> Iterator[Hazard]:
        """Yield one hazard of the rule, or none if the point to blame is not in the user's code."""
        places = (entry for each in related for entry in _entry(each))
        for frame, node in _entry(blame):
            yield Hazard(
                HazardKind.DETECTED,
                location(frame.source, node),
                written=stack(written),
                backward=stack(backward),
                is_silent=is_silent,
                rule=rule,
                form=form,
                subject=subject,
                related=tuple(dict.fromkeys(location(f.source, n) for f, n in places)),
                rests_on_callers=rests_on_callers and not self.is_closed,
            )


def _entry(place: ProgramPoint | StackEntry) -> list[StackEntry]:
    return stack_entries(place)[-1:] if isinstance(place, ProgramPoint) else [place]


def leaves_behind(nodes: Iterable[Node]) -> set[Leaf]:
    return {node.leaf for node in consumers_first(nodes) if node.leaf}


def parting(*points: ProgramPoint) -> list[StackEntry] | None:
    """For each point, what leads to it from the innermost call that holds them all."""
    shared = None
    for entries in zip(*map(stack_entries, points), strict=False):
        if any(frame is not entries[0][0] for frame, _ in entries):
            break
        shared = list(entries)
    return shared


def around(point: ProgramPoint, *kinds: type[ast.AST]) -> list[ast.AST]:
    """The syntax of these kinds that encloses the point, or a call that leads to it."""
    found = []
    for frame, node in stack_entries(point):
        for outer in frame.source.ancestors(node):
            if outer is frame.definition:
                break
            found += [outer] if isinstance(outer, kinds) else []
    return found
