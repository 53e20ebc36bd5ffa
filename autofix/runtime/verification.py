"""Does the fixed program give its optimizers the gradients that the original meant to?"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from autofix.report.style import counted
from autofix.runtime.comparison import ROUNDING, Divergence, compare
from autofix.runtime.line_changes import changed_lines
from autofix.runtime.messages import messages_in
from autofix.runtime.process import Command, Variant, launch
from autofix.runtime.recording import Ending, Recording
from autofix.runtime.run_notes import why_unseen

Contents = Mapping[str, bytes | None]


class Answer(StrEnum):
    IDENTICAL = "identical"
    DIFFERS = "differs"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    reason: str
    steps: int = 0
    """How many optimizer steps were compared."""
    difference: Divergence | None = None
    notes: tuple[str, ...] = ()


def cannot_tell(reason: str) -> Conclusion:
    return Conclusion(Answer.CANNOT_TELL, reason)


def verify(
    command: Command, old: Contents, new: Contents, say: Callable[[str], None]
) -> Conclusion:
    """`old` and `new` hold the same names: the files in which the two versions differ."""
    lines = {
        name: changed_lines(_text(old[name]), _text(new[name]))
        for name in old
        if name.endswith(".py")
    }
    original = Variant(old, True, {name: pair[0] for name, pair in lines.items()})
    fixed = Variant(new, False, {name: pair[1] for name, pair in lines.items()})

    say("Running the original under the reference semantics.")
    reference = launch(command, original)
    if cause := why_unseen(reference) or _why_no_reference(reference):
        return cannot_tell(cause)
    say("Running the fixed code as it is.")
    run = launch(command, fixed)
    if strays := sorted(_paths("stray", reference, run)):
        return cannot_tell(
            f"the command ran your own {strays[0]}, not the version under test. Give the script's "
            "path in the command itself, or make it relative to the project."
        )
    if run.has_failed:
        return cannot_tell(f"the fixed code fails with {run.failure}")

    comparison = compare(reference, run)
    if comparison.difference is not None:
        if cause := _why_reference_is_moot(reference):
            return cannot_tell(cause)
        say("The gradients differ. Running the original again, to see whether it repeats.")
        if unsteady := compare(reference, launch(command, original)).difference:
            return cannot_tell(
                f"the run does not repeat. Between two runs of the original, {unsteady}. Seed "
                "every source of randomness, the environment and the data order included."
            )
        difference = comparison.difference
        return Conclusion(Answer.DIFFERS, f"{difference}.", comparison.steps, difference)
    if not comparison.steps:
        return cannot_tell("no step was reached by the fixed code.")

    exercised = _paths("exercised", reference, run)
    idle = sorted(lines.keys() - exercised)
    if lines and not exercised:
        is_loaded = bool(_paths("loaded", reference, run))
        hint = "" if is_loaded else " Does it import an installed copy?"
        return cannot_tell(f"the command never ran the changed code in {', '.join(idle)}.{hint}")
    notes = [f"The changes in {name} never ran, so this says nothing about them." for name in idle]
    closeness = (
        "bit for bit" if comparison.is_exact else f"up to rounding ({ROUNDING:g} of their norm)"
    )
    reason = f"the gradients at {counted(comparison.steps, 'optimizer step')} agree {closeness}."
    return Conclusion(Answer.IDENTICAL, reason, comparison.steps, notes=tuple(notes))


def _text(content: bytes | None) -> str:
    return (content or b"").decode("latin-1").replace("\r\n", "\n")  # Only line numbers matter.


def _paths(kind: str, *recordings: Recording) -> set[str]:
    return {path for recording in recordings for path in recording.paths.get(kind, ())}


def _why_no_reference(reference: Recording) -> str:
    if any(messages_in(crash.message) for crash in reference.crashes):
        return (
            f"no reference exists. Whatever is saved, the original stops with {reference.failure}"
        )
    if reference.has_failed:
        return f"no reference exists. The original fails with {reference.failure}"
    if not reference.steps:
        is_late = reference.ending is Ending.TIMEOUT
        hint = "Allow a longer --timeout." if is_late else "Only `torch.optim` optimizers count."
        return f"no step was reached. {hint}"
    return ""


def _why_reference_is_moot(reference: Recording) -> str:
    """These spoil the reference's gradients, so only agreement with them means something."""
    kept = next((f for f in reference.faults if f.is_old and f.freed is not None), None)
    if kept is not None:
        where = f" at {kept.backward[-1]}" if kept.backward else ""
        return (
            f"no reference exists. The original's backward pass{where} runs into a graph that an "
            "earlier update has freed, and any fix has to decide where gradients stop."
        )
    return ""
