"""Turning what the tracer saw into the hazards that the rules know."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from autofix.model.hazards import Hazard, HazardKind, Retainer, WriteKind
from autofix.model.locations import Location, Stack
from autofix.rule import Rule, load_rules
from autofix.runtime.keepers import Keeping, keeping_of
from autofix.runtime.locating import Locator, shared_depth
from autofix.runtime.messages import messages_in, operation_of
from autofix.runtime.recording import Crash, Fault, Recording

_WRITERS = {"step": WriteKind.STEP, "load": WriteKind.LOAD, "layer": WriteKind.LAYER}


@dataclass(frozen=True)
class Sighting:
    """A hazard that a run or a log shows, with the rule that claims it."""

    hazard: Hazard
    rule: Rule
    keeping: Keeping | None = None

    @property
    def identity(self) -> tuple[str, int, str]:
        return self.hazard.blame.path, self.hazard.blame.line, self.rule.name


def claimed(hazard: Hazard, keeping: Keeping | None = None) -> list[Sighting]:
    return [Sighting(hazard, rule, keeping) for rule in load_rules() if rule.claims(hazard)][:1]


def sightings_of(locator: Locator, recording: Recording) -> list[Sighting]:
    """Several may have one identity: one write can spoil many saves."""
    # A graph that lives too long is freed and overwritten too, but that is not the cause.
    outlived = {fault.saved for fault in recording.faults if fault.is_old}
    found: list[Sighting] = []
    explained: set[object] = set()
    for fault in sorted(recording.faults, key=lambda fault: fault.freed is None):
        if fault.is_old and (fault.backward, fault.kept) not in explained:
            explained.add((fault.backward, fault.kept))
            found += _outlived(locator, fault)
        elif fault.saved not in outlived:
            found += _spoilt(locator, fault)
    for crash in recording.crashes:
        found += _refused(locator, crash)
    return sorted(found, key=lambda sighting: sighting.identity)


def _outlived(locator: Locator, fault: Fault) -> Iterator[Sighting]:
    backward, saved = locator.stack(fault.backward), locator.stack(fault.saved)
    for made in filter(None, map(locator.stack, fault.kept or (fault.saved,))):
        keeping = keeping_of(locator, made, backward or made)
        hazard = Hazard(
            HazardKind.OUTLIVED,
            keeping.place,
            saved=saved,
            written=locator.stack(fault.written, is_write=True),
            backward=backward,
            freed=locator.stack(fault.freed or ()),
            retainer=keeping.retainer,
            saver=operation_of(fault.saver),
        )
        yield from claimed(hazard, keeping)


def _spoilt(locator: Locator, fault: Fault) -> list[Sighting]:
    saved, backward = locator.stack(fault.saved), locator.stack(fault.backward)
    if fault.freed is not None:
        freed = locator.stack(fault.freed)
        blame = _in_caller(freed, saved) if freed else next(iter(saved[-1:] or backward), None)
        if blame is None:
            return []
        return claimed(Hazard(HazardKind.FREED, blame, saved, backward=backward, freed=freed))

    written = locator.stack(fault.written, is_write=True)
    kind = _WRITERS.get(fault.through) or _write_kind(locator, written)
    on_weights = fault.is_weight or kind in (WriteKind.STEP, WriteKind.LOAD)
    places = locator.stack(fault.flagged) or written or saved or backward
    if not places:
        return []
    # When the write has no line of its own, a library did it, and only the save is the author's.
    is_library = bool(written) and written[-1] in (*backward, *saved[:-1])
    blame = saved[-1] if is_library and saved and not on_weights else places[-1]
    return claimed(
        Hazard(
            HazardKind.OVERWRITTEN,
            _in_caller(written, saved) if on_weights and _is_helper(locator, written) else blame,
            saved,
            written,
            backward,
            write=kind,
            saver=operation_of(fault.saver),
            writer=_writer(kind, fault.writer),
            saved_result=fault.is_result,
            on_weights=on_weights,
            is_silent=fault.is_silent,
        )
    )


def _writer(kind: WriteKind, operation: str) -> str:
    known = {WriteKind.LOAD: "load_state_dict", WriteKind.INDEXED: "assignment"}
    return known.get(kind) or operation or "an unseen write"


def _in_caller(stack: Stack, related: Stack) -> Location:
    return stack[shared_depth(stack, related)] if related else stack[-1]


def _is_helper(locator: Locator, stack: Stack) -> bool:
    """A function that acts on what it is given, rather than on its own object."""
    if len(stack) < 2:
        return False
    source, node = locator.syntax(stack[-1])
    function = source.function(node)
    given = {each.arg for each in function.args.args} - {"self"} if function else set()
    loops = [each.iter for each in source.ancestors(node) if isinstance(each, ast.For)]
    subject = getattr(node, "func", None) or getattr(node, "target", node)
    return any(getattr(n, "id", "") in given for each in (subject, *loops) for n in ast.walk(each))


def _write_kind(locator: Locator, written: Stack) -> WriteKind:
    return write_kind_of(locator.syntax(written[-1])[1]) if written else WriteKind.METHOD


def write_kind_of(node: ast.AST) -> WriteKind:
    if isinstance(node, ast.AugAssign):
        return WriteKind.AUGMENTED
    if any(each.arg == "inplace" for each in getattr(node, "keywords", ())):
        return WriteKind.LAYER
    return WriteKind.INDEXED if isinstance(node, ast.Subscript) else WriteKind.METHOD


def _refused(locator: Locator, crash: Crash) -> list[Sighting]:
    message = next(iter(messages_in(crash.message)), None)
    stack = locator.stack(crash.stack, is_write=True)
    if message is None or not stack:
        return []
    return refused_at(locator, message.kind, stack, operation_of(message.producer))


def refused_at(locator: Locator, kind: HazardKind, stack: Stack, maker: str) -> list[Sighting]:
    """The hazard of an error that torch raises on the very line that is at fault."""
    if kind in (HazardKind.OVERWRITTEN, HazardKind.FREED):
        return []
    if kind is HazardKind.REMOVED_ARGUMENT:
        return claimed(Hazard(kind, stack[-1], backward=stack))
    saver = (maker or "no_grad") if kind is HazardKind.VIEW_WRITE else ""
    write = _write_kind(locator, stack)
    return claimed(Hazard(kind, stack[-1], written=stack, write=write, saver=saver))


def is_lifetime_rule(name: str) -> bool:
    """Whether the rule is about graphs that are kept or shared, rather than about a write."""
    place = Location("", (1, 0, 1, 0), 1)
    hazards = [Hazard(HazardKind.OUTLIVED, place, retainer=retainer) for retainer in Retainer]
    return any(each.rule.name == name for hazard in hazards for each in claimed(hazard))
