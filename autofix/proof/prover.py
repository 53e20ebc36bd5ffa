"""Judging an edit: an argument proves it, and the witness's run has to agree.

Two checks must agree. A run of the edited program can only refute: the hazard is still there, or
some gradient or effect differs. An argument can only prove: it shows from the source that this kind
of edit is exact on every path. `h = h + x` for `h += x` is proved if the run agrees and nothing
else holds `h`. If something may, it is unproved, with that doubt.
"""

from __future__ import annotations

from autofix import limits
from autofix.dataflow.analysis import AnalysedProgram
from autofix.dataflow.memo import BoundSpentError
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Hazard
from autofix.proof.arguments import TOO_MUCH_CODE, first_doubt
from autofix.proof.changes import EditKind, differences_between
from autofix.proof.commuting_updates import logs_change_order
from autofix.proof.doubts import sentence
from autofix.proof.handlers import handler_doubts
from autofix.proof.objections import idle_loss_term, is_ruled_out
from autofix.proof.old_idioms import idiom_doubt
from autofix.proof.refutation import Trial
from autofix.proof.subject import ProofSubject
from autofix.proof.verdicts import Judgement, Verdict

_LOG_ORDER = "Lines that are printed or logged come in another order."


def doubt_of(trial: Trial, *, is_optional: bool = False) -> str | None:
    """What stands in the way of a proof, or None if there is one.

    The proof comes first, but one that costs more than the witness's run is finished only if the
    edit passes that run. An optional edit gets none of the steps that all proofs share, and nor
    does one that breaks another run, for which the witness's is then not worth making.
    """
    if trial.witness.hazard.rule:
        text = next(filter(None, map(idiom_doubt, trial.differences)), None)
        return text or ("" if trial.witness.hazard.is_silent else None)
    if not trial.doubts:
        memo, analysis, record = trial.subject.program.memo, trial.analysis, trial.witness.record
        run_cost = limits.PROOF_STEPS_A_STATEMENT * (record.steps if record else 0)
        memo.steps_left = max(run_cost, limits.FEWEST_PROOF_STEPS)
        doubt = first_doubt(trial.subject)
        if doubt == TOO_MUCH_CODE and (
            trial.breaks_a_short_run or trial.quick_check() >= Equivalence.SAME_TRAINING
        ):
            shared = 0 if is_optional or trial.breaks_a_short_run else analysis.shared_proof_steps
            memo.steps_left = limits.OWN_PROOF_STEPS + shared
            doubt = first_doubt(trial.subject)
            analysis.shared_proof_steps -= max(0, shared - max(0, memo.steps_left))
        trial.doubts.append(doubt)
    return trial.doubts[0].text if trial.doubts[0] else None


def judge(trial: Trial, tolerance: Equivalence) -> Judgement:
    """`tolerance` is the worst equivalence at which the edit is still worth offering."""
    doubt = doubt_of(trial)
    equivalence = trial.quick_check() if doubt is None else trial.worst(tolerance)
    if not trial.witness.hazard.rule:
        trial.subject.program.memo.steps_left = limits.DATAFLOW_STEPS
        try:
            return _judge_run(trial, tolerance, equivalence, doubt)
        except BoundSpentError:
            doubt = sentence(TOO_MUCH_CODE.text)
    if equivalence < tolerance:
        return Judgement(Verdict.REFUTED, equivalence, doubt or "")
    return Judgement(
        Verdict.PROVED if doubt is None else Verdict.UNPROVED, equivalence, doubt or ""
    )


def _judge_run(
    trial: Trial, tolerance: Equivalence, equivalence: Equivalence, doubt: str | None
) -> Judgement:
    moves = trial.subject.of_kind(EditKind.MOVE)
    # The run takes a call that it cannot see for output, whose order a move may change.
    needed = Equivalence.SAME_TRAINING if moves and doubt is None else Equivalence.SAME_IN_SIGHT
    is_same = equivalence >= needed
    if (equivalence < tolerance and not is_same) or is_ruled_out(trial, equivalence):
        return Judgement(Verdict.REFUTED, equivalence)
    if not is_same:
        return Judgement(Verdict.UNPROVED, equivalence)
    if doubt is None and (term := idle_loss_term(trial)):
        doubt = f"the loss term at {term[0]}:{term[1]} would no longer train anything"
    if doubt is None:
        hiding = handler_doubts(trial.subject.program, trial.witness.hazard, trial.remaining())
        doubt = next((each.text for each in hiding), None)
    if doubt is None:
        is_reordered = any(logs_change_order(trial.subject, each) for each in moves)
        return Judgement(Verdict.PROVED, Equivalence.SAME, note=_LOG_ORDER if is_reordered else "")
    is_grave = any(each and each.is_grave for each in trial.doubts)
    return Judgement(Verdict.UNPROVED, equivalence, sentence(doubt), is_grave)


def subject_from_source(original: Project, edited: Project, hazard: Hazard) -> ProofSubject:
    """What the arguments need to judge an edit, for a hazard that no run has to show."""
    changed = [
        path for path, source in edited.edits.items() if source is not original.edits.get(path)
    ]
    program = AnalysedProgram(original, changed)
    return ProofSubject(program, hazard, differences_between(original, edited, changed))
