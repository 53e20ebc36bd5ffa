"""Judging an edit: first try to refute it, then to prove it."""

from __future__ import annotations

import ast
from collections.abc import Callable

from autofix.analysis.result import AnalysisResult, Witness
from autofix.domain.assumptions import Gap
from autofix.index.mentions import imported_name, last_name
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Hazard, HazardKind
from autofix.proof import backward_passes, copies, flags, leaf_writes, moves
from autofix.proof.callees import Callees
from autofix.proof.changes import Difference, EditKind
from autofix.proof.conversions import feeds_a_loss
from autofix.proof.doubts import Doubts, code_at
from autofix.proof.exhaustion import exhaustion_doubts
from autofix.proof.flow import summarise
from autofix.proof.handlers import handler_doubts
from autofix.proof.old_idioms import idiom_doubt
from autofix.proof.refutation import Trial
from autofix.proof.sight import Sight
from autofix.proof.verdicts import Judgement, Verdict
from autofix.rewrite.edits import Edit
from autofix.syntax.source import FunctionNode

_ARGUMENTS: dict[EditKind, Callable[[Callees, Difference], Doubts]] = {
    EditKind.CLONE: copies.clone,
    EditKind.OUT_OF_PLACE: copies.out_of_place,
    EditKind.INDEXED_LOOP: copies.indexed_loop,
    EditKind.CLEARED_FLAG: flags.cleared_flag,
    EditKind.NO_GRAD: leaf_writes.no_grad,
    EditKind.MOVE: moves.move,
    EditKind.DETACH: backward_passes.detach,
    EditKind.INPUTS: backward_passes.inputs,
    EditKind.RETAIN_GRAPH: backward_passes.retain_graph,
    EditKind.RELEASED_GRAPH: backward_passes.released_graph,
    EditKind.DROPPED_PASS: backward_passes.other_gradients,
    EditKind.ZERO_GRAD: backward_passes.other_gradients,
}
_COPIES = (EditKind.CLONE, EditKind.OUT_OF_PLACE, EditKind.CLEARED_FLAG)
_REORDERS_PASSES = (EditKind.MOVE, EditKind.RETAIN_GRAPH, EditKind.INPUTS, EditKind.DROPPED_PASS)
_PLAIN_DECORATORS = (
    *("abc.", "absl.", "beartype.", "click.", "contextlib.", "functools.", "gin.", "hydra."),
    *("jaxtyping.", "overrides.", "pytest.", "typeguard.", "typer.", "typing.", "unittest."),
    *("typing_extensions.", "transformers.", "torch.jit.ignore", "torch.jit.unused"),
    *("builtins.staticmethod", "builtins.classmethod", "builtins.property"),
    *("torch.no_grad", "torch.enable_grad", "torch.autocast"),
    *("torch.amp.", "torch.cuda.amp.", "torch.compiler.disable", "torch.distributed.elastic."),
)
"""These call a function's body as it stands."""
_CALLER_MAY_NOTICE = (
    "a caller out of sight may see other values in its arguments, or other gradients"
)


def judge(trial: Trial, tolerance: Equivalence) -> Judgement:
    """`tolerance` is the worst equivalence at which the edit is still worth offering."""
    equivalence = trial.worst(tolerance)
    if trial.witness.hazard.rule:
        return _judge_detected(trial, equivalence, tolerance)
    sight = Sight(trial)
    if equivalence < tolerance or _lets_ranks_drift(sight) or _keeps_wrong_graph(sight):
        return Judgement(Verdict.REFUTED, equivalence)
    if _freezes_a_parameter(sight):
        return Judgement(Verdict.REFUTED, equivalence)
    if equivalence >= Equivalence.SAME_TRAINING and _idles_a_write(sight):
        return Judgement(Verdict.REFUTED, equivalence)
    if equivalence < Equivalence.SAME_IN_SIGHT:
        return Judgement(Verdict.UNPROVED, equivalence)
    doubt = next(_doubts(sight), None if equivalence is Equivalence.SAME else _CALLER_MAY_NOTICE)
    if doubt is None:
        return Judgement(Verdict.PROVED, equivalence)
    sentence = f"The code that was analysed trains the same, but {doubt}."
    has_objection = bool(sight.coverage.differing) or _cuts_a_loss_off(sight)
    return Judgement(Verdict.UNPROVED, equivalence, sentence, has_objection)


def _judge_detected(trial: Trial, equivalence: Equivalence, tolerance: Equivalence) -> Judgement:
    """Only the source can prove the repair of a hazard that a rule has detected."""
    if equivalence < tolerance:
        return Judgement(Verdict.REFUTED, equivalence)
    doubt = next(filter(None, map(idiom_doubt, trial.differences)), "")
    is_proved = not (doubt or trial.witness.hazard.is_silent)
    return Judgement(Verdict.PROVED if is_proved else Verdict.UNPROVED, equivalence, doubt)


def doubt_from_source(original: Project, hazard: Hazard, edits: tuple[Edit, ...]) -> str | None:
    """For a hazard that the interpreter does not see: None if the source alone proves the edit."""
    analysis = AnalysisResult(original, frozenset(edit.path for edit in edits), ())
    trial = Trial.of(analysis, Witness(hazard, None), edits)
    return next(_doubts(Sight(trial)), None) if trial else "the edit could not be read"


def _lets_ranks_drift(sight: Sight) -> bool:
    """The reference may drift too, where the original crashes. No fix may make that silent."""
    is_reordered = any(each.kind in _REORDERS_PASSES for each in sight.trial.differences)
    return is_reordered and any(p.after.machine.autograd.ranks_drift for p in sight.coverage.pairs)


def _freezes_a_parameter(sight: Sight) -> bool:
    """What is computed once from a new Parameter was meant to learn, so no fix may cut it off."""
    if sight.hazard.kind is not HazardKind.OUTLIVED or not any(sight.mentions("Parameter")):
        return False
    return any(
        backward_passes.reached_parameters(pair.before, outside_forward=True)
        - backward_passes.reached_parameters(pair.after)
        for pair in sight.coverage.pairs[:1]
    )


def _idles_a_write(sight: Sight) -> bool:
    return any(
        moves.idles_a_write(pair.after, change)
        for change in sight.trial.differences
        if change.kind is EditKind.MOVE
        for pair in sight.coverage.pairs[:1]
    )


def _cuts_a_loss_off(sight: Sight) -> bool:
    return sight.hazard.kind is HazardKind.TO_NUMPY and any(
        feeds_a_loss(sight, pair.after, change.new[0])
        for change in sight.trial.differences
        if change.kind is EditKind.DETACH
        for pair in sight.coverage.pairs
    )


def _keeps_wrong_graph(sight: Sight) -> bool:
    """No graph may be kept from one update to the next, nor if it cannot be used again."""
    if not any(each.kind is EditKind.RETAIN_GRAPH for each in sight.trial.differences):
        return False
    return sight.hazard.kind is HazardKind.OUTLIVED or any(
        backward_passes.cannot_repeat(sight, pair.after) for pair in sight.coverage.pairs
    )


def _doubts(sight: Sight) -> Doubts:
    yield from handler_doubts(sight)
    for change in sight.trial.differences:
        if change.kind is EditKind.RENAMED_ARGUMENT:
            continue  # the old name raises, and the new one means the same
        if change.kind not in _ARGUMENTS:
            yield "no argument shows that an edit of this kind does so everywhere"
            continue
        yield from _decorator_doubts(sight, change)
        yield from _argument_doubts(sight, change)


def _argument_doubts(sight: Sight, change: Difference) -> Doubts:
    """A copy is proved from the source alone, or else from runs that have met all the code."""
    argument = _ARGUMENTS[change.kind]
    is_copy = change.kind in _COPIES
    if is_copy and not any(argument(Callees(sight, summarise, trusts_runs=False), change)):
        return
    yield from argument(Callees(sight, summarise, trusts_runs=True), change)
    if is_copy:
        yield from exhaustion_doubts(sight, change)
        yield from argument(Callees(sight, summarise, trusts_runs=True), change)  # on all they saw


def _decorator_doubts(sight: Sight, change: Difference) -> Doubts:
    source, coverage = change.after, sight.coverage
    for outer in source.ancestors(change.new[0]):
        for decorator in outer.decorator_list if isinstance(outer, FunctionNode) else ():
            unseen = (each.point.node for each in coverage.assumptions(Gap.UNSEEN_DECORATOR))
            named = decorator.func if isinstance(decorator, ast.Call) else decorator
            dotted = imported_name(source, named) or f"builtins.{last_name(named)}"
            is_followed = coverage.has_run(decorator) and decorator not in unseen
            if not (is_followed or dotted.startswith(_PLAIN_DECORATORS)):
                yield f"the decorator {code_at(source, decorator)} may compile the function"
