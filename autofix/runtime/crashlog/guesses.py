"""Causes that the syntax suggests and a log backs, where the analysis has no whole witness."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from autofix import limits
from autofix.engine.describe import describe
from autofix.engine.search import Attempt, FixTask, search
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Finding, Fix, Outcome
from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.model.locations import Line, Stack
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair import clone
from autofix.repair.candidates import Candidate
from autofix.repair.idioms import called_name, is_write_syntax, written_by
from autofix.rewrite.edits import Edit, apply_edits
from autofix.runtime import bounds
from autofix.runtime.claims import Claim, claimed, refused_at, write_kind_of
from autofix.runtime.crashlog.explain import Subject, subject_of
from autofix.runtime.crashlog.frames import place_frames
from autofix.runtime.crashlog.likeness import names_after
from autofix.runtime.crashlog.ranking import PlacedLog
from autofix.runtime.locator import Locator, shared_depth
from autofix.runtime.messages import operation_of
from autofix.runtime.retention import bound_by, retention_of
from autofix.runtime.stack_evidence import context_of
from autofix.syntax.locating import location
from autofix.syntax.source import Located, Source

_UNCHECKED = "This fix is a guess from the log. `autofix run` can confirm the bug and try the fix."
_WEIGHT_WRITERS = {"step": WriteKind.STEP, "load_state_dict": WriteKind.LOAD}


def add_suspicions(
    locator: Locator, placed: PlacedLog, outcome: Outcome, editable: set[str], unsafe_fixes: bool
) -> tuple[Outcome, list[Finding]]:
    """The suspicions, and the outcome with the likeliest one's fix if unsafe fixes are wanted."""
    undecided = {(each.place.path, each.place.line) for each in outcome.examination.unexamined}
    claims = _suspects(locator, placed, undecided)
    outcome, found = add_unchecked(locator, claims, outcome, editable, unsafe_fixes, _UNCHECKED)
    return outcome, [replace(each, message=f"suspicion: {each.message}") for each in found]


def add_unchecked(
    locator: Locator,
    claims: Iterable[Claim],
    outcome: Outcome,
    editable: set[str],
    unsafe_fixes: bool,
    doubt: str,
) -> tuple[Outcome, list[Finding]]:
    """The first few claims as findings, each with a fix that nothing has checked."""
    taken = {finding.fingerprint for finding in outcome.findings}
    known = {(finding.place.path, finding.place.line) for finding in outcome.findings}
    found: list[Finding] = []
    for claim in {each.identity: each for each in claims}.values():
        if claim.identity[:2] in known or claim.hazard.blame.path not in editable:
            continue
        finding = replace(
            describe(locator.project, claim.rule, claim.hazard, taken), is_suspicion=True
        )
        fix = _unchecked_fix(locator, claim, editable, doubt)
        # Each fix is made for the text as the user gave it, so only one can be applied.
        is_applied = unsafe_fixes and fix is not None and not found
        if fix and is_applied and not any(each.path in outcome.sources for each in fix.changes):
            sources = {**outcome.sources, **{each.path: each.after for each in fix.changes}}
            outcome = replace(outcome, sources=sources, applied=(*outcome.applied, fix))
            finding = replace(finding, fixed=True)
        found.append(replace(finding, fix=fix))
        if len(found) == bounds.SUSPICIONS:
            break
    return outcome, found


class _UncheckedAttempt(Attempt[Project]):
    """A log cannot be run, so the first candidate is taken on trust."""

    def __init__(self, project: Project, doubt: str) -> None:
        self.project, self._doubt = project, doubt

    def quick_check(self, candidate: Candidate) -> Equivalence:
        return Equivalence.SAME_IN_SIGHT

    def judge(self, candidate: Candidate) -> Judgement:
        doubt = f"{candidate.change} {self._doubt}".strip()
        return Judgement(Verdict.UNPROVED, Equivalence.SAME_IN_SIGHT, doubt)

    def result(self) -> Project:
        return self.project

    def ends_search(self, candidate: Candidate) -> bool:
        return True


def _unchecked_fix(locator: Locator, claim: Claim, editable: set[str], doubt: str) -> Fix | None:
    context, hazard = context_of(locator, claim), claim.hazard
    # Nothing shows who else holds the tensor, and a copy on the same line keeps the write for all.
    is_one_line = hazard.saves_and_writes_in_one_statement and hazard.write is WriteKind.AUGMENTED
    copies = {each.edits for each in clone.at_save(context) if each.edits} if is_one_line else ()

    def apply(edits: tuple[Edit, ...]) -> _UncheckedAttempt | None:
        if copies and edits not in copies:
            return None
        edited = apply_edits(locator.project, edits)
        is_allowed = edited is not None and edited.edits.keys() <= editable
        return _UncheckedAttempt(edited, doubt) if edited and is_allowed else None

    task = FixTask(claim.rule, context, apply)
    found = search(locator.project, lambda project: task if project is locator.project else None)
    return found[0] if found else None


def _suspects(locator: Locator, placed: PlacedLog, undecided: set[Line]) -> Iterator[Claim]:
    """The writes that may have caused a logged error, the likeliest first."""
    message, subject = placed.log.message, subject_of(placed.log)
    if placed.raised and (not message.is_about_hook or _ends_at_write(locator, placed)):
        yield from refused_at(locator, message.kind, placed.raised, operation_of(message.producer))
    if message.kind is HazardKind.OVERWRITTEN:
        if subject is not Subject.WEIGHT:
            yield from _writes_after_save(locator, placed)
            yield from _writes_like_the_logged(locator, placed, undecided)
        if subject is not Subject.ACTIVATION:
            yield from _updates_before_backward(locator, placed)
    if message.kind is HazardKind.FREED or subject is Subject.WEIGHT:
        yield from _kept_graph(locator, placed)


def _ends_at_write(locator: Locator, placed: PlacedLog) -> bool:
    """A hook makes its views inside a module's call, so a copy of an argument may not help."""
    source, node = locator.syntax(placed.raised[-1])
    calls = [each for each in placed.log.raised if "/torch/nn/functional" not in each.path]
    last = place_frames(locator.project, calls[-1:])
    return is_write_syntax(node) and any(each.path == source.path for each in last)


def _in_order(source: Source, node: Located) -> list[Located]:
    """The syntax of the function around a node."""
    function = source.function(node)
    nodes = [
        each
        for each in ast.walk(function or source.tree)
        if isinstance(each, ast.expr | ast.stmt) and source.function(each) is function
    ]
    return sorted(nodes, key=lambda each: (each.lineno, each.col_offset))


def _writes_after_save(locator: Locator, placed: PlacedLog) -> Iterator[Claim]:
    """In-place statements on a name that the logged forward line binds or reads."""
    for depth in reversed(range(len(placed.forward))):
        if placed.forward[depth] in placed.raised:
            return
        source, node = locator.syntax(placed.forward[depth])
        statement = source.statement(node)
        bound = {source.segment(each) for each in bound_by(statement)}
        read = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
        names = bound | set(map(source.segment, read))
        for later in _in_order(source, node):
            if later.lineno < statement.lineno:
                continue
            if later is statement:
                yield from _write_to_own_operand(source, statement, placed, depth)
                continue
            target = written_by(later) if is_write_syntax(later) else None
            if target is not None and source.segment(target) in names - {"self"}:
                place = location(source, later)
                hazard = Hazard(
                    HazardKind.OVERWRITTEN,
                    place,
                    placed.forward,
                    (*placed.forward[:depth], place),
                    placed.raised,
                    write=write_kind_of(later),
                    saver=operation_of(placed.log.node) or "module",
                    writer=called_name(later),
                    saved_result=source.segment(target) in bound,
                )
                yield from claimed(hazard)
            elif isinstance(later, ast.Assign) and later in source.block(statement):
                names -= {source.segment(n) for n in bound_by(later) if isinstance(n, ast.Name)}


def _write_to_own_operand(
    source: Source, statement: ast.stmt, placed: PlacedLog, depth: int
) -> Iterator[Claim]:
    """The claim that a line like `h -= f(h)` both saves the tensor and writes to it."""
    if not isinstance(statement, ast.AugAssign) or (target := written_by(statement)) is None:
        return
    reads = (
        each
        for each in ast.walk(statement.value)
        if isinstance(each, type(target)) and source.segment(each) == source.segment(target)
    )
    for read in islice(reads, 1):
        users = (each for each in source.ancestors(read) if isinstance(each, ast.Call | ast.BinOp))
        place, saver = location(source, statement), next(users, statement)
        saved = (*placed.forward[:depth], location(source, saver), *placed.forward[depth + 1 :])
        hazard = Hazard(
            HazardKind.OVERWRITTEN,
            place,
            saved,
            (*placed.forward[:depth], place),
            placed.raised,
            write=WriteKind.AUGMENTED,
            saver=operation_of(placed.log.node) or "module",
        )
        yield from claimed(hazard)


def _writes_like_the_logged(
    locator: Locator, placed: PlacedLog, undecided: set[Line]
) -> Iterator[Claim]:
    """A saved input is named after the write that changed it, and few sites may fit that name."""
    project, producer = locator.project, placed.log.message.producer
    logged = {each.path for each in (*placed.raised, *placed.forward)}
    paths = logged | {path for path, _ in undecided}
    paths = set(project.paths) if len(project.paths) <= limits.RELATED_FILES else paths
    found = [
        (source, node)
        for source in filter(None, map(locator.source, sorted(paths)))
        for node in ast.walk(source.tree)
        if isinstance(node, ast.expr | ast.stmt) and is_write_syntax(node)
        if producer in names_after(node)
    ]
    open_ones = [each for each in found if (each[0].path, each[1].lineno) in undecided]
    chosen = found if len(found) <= bounds.SUSPICIONS else open_ones
    chosen.sort(key=lambda each: (each not in open_ones, each[0].path not in logged))
    for source, node in chosen:
        place, kind = location(source, node), write_kind_of(node)
        hazard = Hazard(
            HazardKind.OVERWRITTEN, place, placed.forward, (place,), placed.raised, write=kind
        )
        yield from claimed(replace(hazard, saver="module", writer=called_name(node)))


def _updates_before_backward(locator: Locator, placed: PlacedLog) -> Iterator[Claim]:
    """Steps and loads between the logged forward call, or else the loss, and the backward pass."""
    raised, forward = placed.raised, placed.forward
    if not raised:
        return
    depth = shared_depth(raised, forward) if forward else len(raised) - 1
    source, node = locator.syntax(raised[depth])
    nodes = _in_order(source, node)
    if forward and (forward[depth].path, forward[depth].scope) == (
        source.path,
        raised[depth].scope,
    ):
        start = forward[depth].line
    else:
        loss = getattr(getattr(node, "func", None), "value", None)
        made = [
            each.lineno
            for each in nodes
            if isinstance(each, ast.Assign) and each.lineno < node.lineno
            if loss is not None and source.segment(loss) in map(source.segment, bound_by(each))
        ]
        start = made[-1] if made else node.lineno
    for call in nodes:
        kind = _WEIGHT_WRITERS.get(called_name(call))
        is_other_step = kind is WriteKind.STEP and any(
            word in source.segment(call).lower() for word in ("sched", "env")
        )
        if kind and start < call.lineno < node.lineno and not is_other_step:
            place = location(source, call)
            written: Stack = (*raised[:depth], place)
            hazard = Hazard(HazardKind.OVERWRITTEN, place, forward, written, raised, write=kind)
            yield from claimed(replace(hazard, writer=called_name(call), on_weights=True))


def _kept_graph(locator: Locator, placed: PlacedLog) -> Iterator[Claim]:
    """The logged forward call's result is stored, or fed back into the same call."""
    if not placed.forward or not placed.raised:
        return
    retention = retention_of(locator, placed.forward, placed.raised)
    hazard = Hazard(
        HazardKind.OUTLIVED,
        retention.place,
        placed.forward,
        backward=placed.raised,
        retainer=retention.retainer,
    )
    if (
        len(retention.values) > 1
        or retention.place not in placed.forward
        or _feeds_itself(locator, hazard)
    ):
        yield from claimed(hazard, retention)


def _feeds_itself(locator: Locator, hazard: Hazard) -> bool:
    source, node = locator.syntax(hazard.blame)
    read = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return any(source.segment(each) in read for each in bound_by(source.statement(node)))
