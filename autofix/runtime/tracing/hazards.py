"""Turning what the tracer saw into the hazards that the rules know."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from autofix.index.data_files import loaded_tree
from autofix.index.data_formats import settings_in
from autofix.index.project import Project
from autofix.model.configuration import NeededSetting
from autofix.model.hazards import Hazard, HazardKind, Retainer, WriteKind
from autofix.model.locations import Location, Stack
from autofix.runtime.claims import Claim, TracedGraph, claimed, refused_at, write_kind_at
from autofix.runtime.locator import Locator, shared_depth
from autofix.runtime.messages import messages_in, operation_of
from autofix.runtime.recording import Crash, Fault, Recording
from autofix.runtime.retention import retention_of

_WRITERS = {"step": WriteKind.STEP, "load": WriteKind.LOAD, "layer": WriteKind.LAYER}


def claims_of(locator: Locator, recording: Recording) -> list[Claim]:
    """Several may have one identity: one write can spoil many saves."""
    # A graph that lives too long is freed and overwritten too, but that is not the cause.
    outlived = {fault.saved for fault in recording.faults if fault.is_old}
    found: list[Claim] = []
    explained: set[object] = set()
    for fault in sorted(recording.faults, key=lambda fault: fault.freed is None):
        if fault.is_old and (fault.backward, fault.kept) not in explained:
            explained.add((fault.backward, fault.kept))
            found += _outlived(locator, fault)
        elif fault.saved not in outlived or _spoils_own_update(fault):
            found += _spoilt(locator, fault, recording.paths.get("settings", ()))
    for crash in recording.crashes:
        found += _refused(locator, crash)
    return sorted(_without_write_backs(found), key=lambda claim: claim.identity)


def _without_write_backs(claims: list[Claim]) -> Iterator[Claim]:
    """`x[i] += y` writes to the view and then assigns it to `x[i]`, but is one bug."""

    def start(claim: Claim) -> object:
        return claim.hazard.blame.path, claim.hazard.blame.span[:2]

    augmented = {start(each) for each in claims if each.hazard.write is WriteKind.AUGMENTED}
    return (
        e for e in claims if e.hazard.write is not WriteKind.INDEXED or start(e) not in augmented
    )


def _spoils_own_update(fault: Fault) -> bool:
    """Whether a write spoils its own update, and so raises however short the graph lives."""
    is_of_weights = fault.is_weight or fault.through in ("step", "load")
    return fault.freed is None and not (fault.is_old or fault.is_silent or is_of_weights)


def _outlived(locator: Locator, fault: Fault) -> Iterator[Claim]:
    backward, saved = locator.stack(fault.backward), locator.stack(fault.saved)
    stores = [
        each for each in map(locator.stack, fault.reused) if _stores_after(locator, each, backward)
    ]
    for made in stores or filter(None, map(locator.stack, fault.kept or (fault.saved,))):
        retention = retention_of(locator, made, backward or made)
        hazard = Hazard(
            HazardKind.OUTLIVED,
            retention.place,
            saved=saved,
            written=locator.stack(fault.written, is_write=True),
            backward=backward,
            freed=locator.stack(fault.freed or ()),
            retainer=retention.retainer,
            saver=operation_of(fault.saver),
        )
        yield from claimed(hazard, retention, _graph(locator, fault))


def _stores_after(locator: Locator, use: Stack, backward: Stack) -> bool:
    """Whether the old graph is extended below its own backward pass, and stored from there."""
    depth = shared_depth(use, backward)
    is_later = bool(use and backward) and use[depth].line > backward[depth].line
    return is_later and retention_of(locator, use, backward).retainer is Retainer.STORE


def _graph(locator: Locator, fault: Fault) -> TracedGraph:
    built, reused = (tuple(map(locator.stack, each)) for each in (fault.built, fault.reused))
    return TracedGraph(built, reused, fault.is_stepped, fault.holders)


def _flag_settings(project: Project, opened: Iterable[str]) -> tuple[NeededSetting, ...]:
    """The one setting in the files that the program opened which turns in-place layers on."""
    trees = filter(None, (loaded_tree(project.data_files, path) for path in opened))
    flags = [
        NeededSetting(each.path, each.key, "true", is_overridden=False)
        for tree in trees
        for each in settings_in(tree)
        if each.value is True and "inplace" in each.key.rpartition(".")[2].replace("_", "")
    ]
    return tuple(flags) if len(flags) == 1 else ()


def _spoilt(locator: Locator, fault: Fault, opened: Iterable[str]) -> list[Claim]:
    saved, backward = locator.stack(fault.saved), locator.stack(fault.backward)
    if fault.freed is not None:
        freed = locator.stack(fault.freed)
        blame = _in_caller(freed, saved) if freed else next(iter(saved[-1:] or backward), None)
        if blame is None:
            return []
        hazard = Hazard(HazardKind.FREED, blame, saved, backward=backward, freed=freed)
        return claimed(hazard, graph=_graph(locator, fault))

    written = locator.stack(fault.written, is_write=True)
    kind = _WRITERS.get(fault.through) or write_kind_at(locator, written)
    on_weights = fault.is_weight or kind in (WriteKind.STEP, WriteKind.LOAD)
    flagged = locator.stack(fault.flagged)
    places = flagged or written or saved or backward
    if not places:
        return []
    # When the write has no line of its own, a library did it, and only the save is the author's.
    is_library = bool(written) and written[-1] in (*backward, *saved[:-1])
    blame = saved[-1] if is_library and saved and not (on_weights or flagged) else places[-1]
    is_literal = not flagged or "True" in flagged[-1].code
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
            written_in=fault.layer,
            settings=() if is_literal else _flag_settings(locator.project, opened),
        ),
        graph=_graph(locator, fault),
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


def _refused(locator: Locator, crash: Crash) -> list[Claim]:
    message = next(iter(messages_in(crash.message)), None)
    stack = locator.stack(crash.stack, is_write=True)
    if message is None or not stack:
        return []
    return refused_at(locator, message.kind, stack, operation_of(message.producer))
