"""Does the fixed program give its optimizers the gradients that the original meant to?"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from autofix.backports import StrEnum
from autofix.report.style import counted, listed
from autofix.runtime import bounds
from autofix.runtime.comparison import Comparison, Divergence, compare, lasting_overflow, rank_apart
from autofix.runtime.line_changes import changed_statements
from autofix.runtime.messages import messages_in
from autofix.runtime.printouts import other_rows
from autofix.runtime.process import Command, Variant, launch
from autofix.runtime.recording import Ending, RecordedStep, Recording
from autofix.runtime.retraining import Retraining, retraining_of
from autofix.runtime.run_notes import why_unseen
from autofix.workspace.discovery import has_source_suffix, is_notebook
from autofix.workspace.notebook import decode_notebook

Contents = Mapping[str, bytes | None]
_MOST_PLACES = 5
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
_KERNELS = (
    "On a GPU, `torch.use_deterministic_algorithms(True)` names an op that never repeats exactly."
)
_SO_FAR = "the gradients agree so far, but"


class Answer(StrEnum):
    IDENTICAL = "identical"
    DIFFERS = "differs"
    FAILS = "fails"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    reason: str
    steps: int = 0
    """How many optimizer steps, or backward passes, were compared."""
    difference: Divergence | None = None
    notes: tuple[str, ...] = ()
    retraining: Retraining | None = None
    """How fixed code trains, if it runs but differs from the reference or has none."""


def cannot_tell(reason: str) -> Conclusion:
    return Conclusion(Answer.CANNOT_TELL, reason)


def verify(
    command: Command, old: Contents, new: Contents, say: Callable[[str], None]
) -> Conclusion:
    """`old` and `new` hold the same names: the files in which the two versions differ."""
    lines = {
        name: changed_statements(_text(name, old[name]), _text(name, new[name]))
        for name in old
        if has_source_suffix(name)
    }
    original = Variant(old, True, {n: pair[0] for n, pair in lines.items()}, is_reference=True)
    fixed = Variant(new, False, {name: pair[1] for name, pair in lines.items()})

    say("Running the original code, to record the gradients that it should get.")
    open_ended = replace(command, steps=bounds.MOST_STEPS, may_stop_early=True)
    reference = launch(command if command.steps else open_ended, original)
    if cause := why_unseen(reference):
        return cannot_tell(cause)
    command = replace(command, steps=command.steps or _reach(reference))
    say("Running the fixed code, to compare its gradients with those.")
    run = launch(command, fixed)
    if strays := sorted(_paths("stray", reference, run)):
        return cannot_tell(
            f"the command ran your own {strays[0]}, not the version under test. Give its path in "
            "the command itself, or make it relative to the project."
        )
    if run.has_failed:
        return _blame(reference, run, fixed)
    if any(cause == "compile" for cause, _ in run.blind_spots):
        say("Running it with `torch.compile` on as well, since a compiler may undo a fix.")
        one_step = replace(command, steps=1)
        compiled = launch(one_step, Variant(new, False, compiles=True))
        if compiled.has_failed:
            return _blame(launch(one_step, Variant(old, False, compiles=True)), compiled, fixed)
    _keep_changed_statements(reference, original)
    _keep_changed_statements(run, fixed)

    def with_retraining(found: Conclusion, *, compares: bool) -> Conclusion:
        facts = retraining_of(reference, run, list(_unrun(fixed, run)), compares=compares)
        return replace(found, retraining=facts) if run.steps else found

    if cause := _why_no_reference(reference):
        return with_retraining(cannot_tell(cause), compares=False)

    def repetition() -> Recording:
        say("The runs differ. Running the original again, to rule out random variation.")
        return launch(command, original)

    comparison = compare(reference, run)
    if found := _difference(reference, run, comparison, repetition):
        # Between runs that do not repeat, the sizes of the differences say nothing of the fix.
        is_telling = found.answer is Answer.DIFFERS or bool(_why_reference_is_moot(reference))
        return with_retraining(found, compares=is_telling) if comparison.difference else found
    if step := lasting_overflow(run):
        return cannot_tell(
            f"from {step} on, gradients are NaN or infinite, with the fix and without it. "
            "`autofix run` finds the cause."
        )
    unrun = dict.fromkeys([*_unrun(fixed, run), *_unrun(original, reference)])
    if cause := _why_too_little(reference, run, comparison, list(unrun)):
        return cannot_tell(cause)
    data = old.keys() - lines.keys()
    unread = listed(sorted(data - _paths("loaded", reference, run)), "file")
    if not (reference.exercised or run.exercised or data & _paths("loaded", reference, run)):
        cause = f"no Python process read {unread}" if data else "no statement has changed"
        return cannot_tell(f"the gradients agree, but {cause}, so no change was put to the test.")
    if comparison.is_coarse and reference.counts["backward"] == run.counts["backward"]:
        if not compare(reference, repetition()).is_exact:
            return cannot_tell(
                "the gradients agree only within half precision, and two runs of the original "
                f"differ as well. {_KERNELS}"
            )
        return cannot_tell(
            f"the gradients agree only within half precision ({comparison.rounding:g} of their "
            "norm), though the backward passes are the same. A result may have changed its dtype."
        )
    conclusion = _identical(reference, comparison)
    if data <= _paths("loaded", reference, run):
        return conclusion
    note = f"No Python process read {unread}, so the answer says nothing of the changes there."
    return replace(conclusion, notes=(*conclusion.notes, note))


def _blame(original: Recording, run: Recording, fixed: Variant) -> Conclusion:
    """The fixed code has failed. That counts against it only if the original does better."""
    if original.has_failed and _cause_of_failure(original) == _cause_of_failure(run):
        return cannot_tell(f"the original and the fixed code both stop with {run.failure}")
    frames = [frame for crash in run.crashes[:1] for frame in crash.stack]
    is_in_change = any(each.line in fixed.changed_lines.get(each.path, ()) for each in frames)
    is_autograd = any(messages_in(crash.message) for crash in run.crashes)
    is_cut_short = original.has_failed or original.ending is Ending.TIMEOUT
    if is_cut_short and not (is_in_change or is_autograd):
        ending = f"with {original.failure}" if original.has_failed else "at the --timeout"
        return cannot_tell(
            f"the fixed code stops with {run.failure}. The fix may not be the cause, since the "
            f"original stops too, {ending}"
        )
    return Conclusion(Answer.FAILS, f"the fixed code stops with {run.failure}")


def _cause_of_failure(recording: Recording) -> str:
    """The error without its place and its numbers, which an edit or a second run may change."""
    crashes = [f"{each.kind}: {each.message}" for each in recording.crashes]
    return _NUMBER.sub("", crashes[0]) if crashes else f"exit status {recording.status}"


def _reach(reference: Recording) -> int:
    """The limit at which the other run stops where this one did."""
    is_stopped = reference.ending is not Ending.EXITED
    numbers = [each.number for each in reference.steps if each.kind]
    reached = max(numbers or [each.number for each in reference.steps], default=0)
    if reference.has_failed or not reference.steps:
        return reached + bounds.FEWEST_STEPS  # The fixed code has to get past the crash.
    return max(reached, 1) if is_stopped else bounds.MOST_STEPS


def _difference(
    reference: Recording,
    run: Recording,
    comparison: Comparison,
    repetition: Callable[[], Recording],
) -> Conclusion | None:
    if comparison.difference is not None:
        if cause := _why_reference_is_moot(reference):
            return cannot_tell(cause)
        if unsteady := compare(reference, repetition()).difference:
            return cannot_tell(
                f"the run does not repeat. Between two runs of the original, {unsteady}. Seed "
                f"every source of randomness, the environment and the data order included."
            )
        difference = comparison.difference
        if difference.may_be_drift:
            return cannot_tell(
                f"the gradients agree up to rounding until {difference.step}, and then drift "
                "apart. Training amplifies rounding, so compare fewer steps: "
                f"--steps {difference.step.number - 1}."
            )
        return Conclusion(Answer.DIFFERS, f"{difference}.", comparison.steps, difference)
    if step := rank_apart(run):
        reason = (
            f"in the fixed code the ranks drift apart: {step} gets different gradients on each rank"
        )
        if rank_apart(reference):
            return cannot_tell(f"{reason}. They do in the original too.")
        return Conclusion(Answer.DIFFERS, f"{reason}.", comparison.steps)
    rounding = comparison.printed_rounding
    if rows := list(other_rows(reference, run, rounding)):
        unsteady_rows = {position for position, _, _ in other_rows(reference, repetition(), 0)}
        for _, one, other in (each for each in rows if each[0] not in unsteady_rows):
            reason = (
                f"the gradients agree, but the fixed code prints `{other[:80]}` for `{one[:80]}`."
            )
            return Conclusion(Answer.DIFFERS, reason, comparison.steps)
    return None


def _keep_changed_statements(recording: Recording, variant: Variant) -> None:
    """Of the lines that ran, keep the changed statements, each under its first line."""
    statements: dict[tuple[str, int], float] = {}
    for (name, line), time in recording.exercised.items():
        if first := variant.changed_lines.get(name, {}).get(line):
            statements.setdefault((name, first), time)
    recording.exercised = statements


def _unrun(variant: Variant, recording: Recording) -> Iterator[str]:
    for name, lines in variant.changed_lines.items():
        left = sorted(set(lines.values()) - {n for path, n in recording.exercised if path == name})
        yield from (_place(name, variant.contents[name], line) for line in left)


def _place(name: str, content: bytes | None, line: int) -> str:
    if not (content and is_notebook(name)):
        return f"{name}:{line}"
    cell, line = decode_notebook(content).locate(line)
    return f"{name}:cell {cell.number}:{line}"


def _why_too_little(
    reference: Recording, run: Recording, comparison: Comparison, unrun: list[str]
) -> str:
    """Agreement says nothing of a change that no compared step came after."""
    is_cut = {reference.ending, run.ending} != {Ending.EXITED}
    further = " A higher --steps or --timeout lets it run further." * is_cut
    if not comparison.steps:
        return f"no step was reached by the fixed code.{further}"
    if unrun:
        is_loaded = bool(_paths("loaded", reference, run))
        hint = (
            further if is_loaded else " It never loaded a changed file: does it use another copy?"
        )
        places = ", ".join(unrun[:_MOST_PLACES]) + " and more" * bool(unrun[_MOST_PLACES:])
        return f"{_SO_FAR} the command never ran the changed code at {places}.{hint}"
    if not is_cut:
        return ""
    for optimizer in (*reference.idle, *run.idle):
        return f"{_SO_FAR} {optimizer} never stepped.{further}"
    for side, recording in enumerate((reference, run)):
        last_change = max(recording.exercised.values(), default=0)
        later = {_owner(pair[side]) for pair in comparison.pairs if pair[side].time > last_change}
        for step in (each for each in recording.steps if _owner(each) not in later):
            return (
                f"{_SO_FAR} nothing after {step} was compared once all the "
                f"changed code had run.{further}"
            )
    return ""


def _owner(step: RecordedStep) -> tuple[str, int]:
    return step.worker, step.optimizer


def _identical(reference: Recording, comparison: Comparison) -> Conclusion:
    is_stepped = any(step.kind for step, _ in comparison.pairs)
    what = ("optimizer step",) if is_stepped else ("backward pass", "backward passes")
    closeness = f"up to rounding ({comparison.rounding:g} of their norm)"
    reason = (
        f"the gradients at {counted(comparison.steps, *what)} agree "
        f"{'bit for bit' if comparison.is_exact else closeness}."
    )
    notes = ["autofix stopped the program after these steps, so later ones were not compared."]
    is_cut = reference.ending is not Ending.EXITED
    return Conclusion(Answer.IDENTICAL, reason, comparison.steps, notes=tuple(notes * is_cut))


def _text(name: str, content: bytes | None) -> str:
    if content and is_notebook(name):
        return decode_notebook(content).text.replace("\r\n", "\n")
    return (content or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _paths(kind: str, *recordings: Recording) -> set[str]:
    return {path for recording in recordings for path in recording.paths.get(kind, ())}


def _why_no_reference(reference: Recording) -> str:
    start = "the fixed code runs, but the original gives no gradients to compare with."
    if any(messages_in(crash.message) for crash in reference.crashes):
        return f"{start} It has an error that autofix cannot work around: {reference.failure}"
    if reference.has_failed:
        return f"{start} It fails with {reference.failure}"
    if not reference.steps:
        if reference.ending is Ending.STEP_LIMIT:
            return "autofix stopped the program before it began to train. Give a higher --steps."
        is_late = reference.ending is Ending.TIMEOUT
        return (
            "the program ran no optimizer step or backward pass."
            + " Allow a longer --timeout." * is_late
        )
    return ""


def _why_reference_is_moot(reference: Recording) -> str:
    """Why the reference's own gradients are spoilt, so that only agreement means something."""
    kept = next((f for f in reference.faults if f.is_old and f.freed is not None), None)
    if kept is not None:
        where = f" at {kept.backward[-1]}" if kept.backward else ""
        return (
            "there are no reliable gradients to compare with, because the original crashes by "
            f"reusing a freed graph{where}. The fixed code does not crash."
        )
    return ""
