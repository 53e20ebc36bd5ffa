"""What the user should know about a traced run besides its findings."""

from __future__ import annotations

import os
from collections.abc import Iterator

from autofix.report.style import counted
from autofix.runtime.messages import messages_in
from autofix.runtime.process import Command
from autofix.runtime.recording import Ending, Recording

_BEFORE_ANY_STEP = (
    "No optimizer had taken a step, so --steps counted backward passes. If the training starts "
    "later, it was not checked: give a higher --steps."
)
_BLIND_SPOTS = {
    "hooks": "Checkpointing or another saved-tensor hook{} hides what is saved under it.",
    "transform": "A `torch.func` transform{} ran untraced, as it allows no hooks.",
    "compile": "`torch.compile`{} was left out, so that code ran eagerly and may round otherwise.",
    "control flow": "The branches of `torch.cond` or its kin{} were compiled, and ran untraced.",
    "sharding": "Writes that shard the weights{} were taken to restore their values.",
    "cuda graph": "A CUDA graph is replayed{}. Its code was traced only while it was captured.",
    "thread": "torch was first imported in a thread{}, so threads that were older ran untraced.",
}


def why_unseen(recording: Recording) -> str:
    """Why the tracer was not there at all, if it was not."""
    if recording.too_old:
        return (
            f"the tracer needs Python 3.8 and torch 2.0 or later, and the command runs "
            f"{recording.too_old}. Save the program's traceback and give it to `autofix explain`."
        )
    if not recording.counts["python"]:
        return (
            "the tracer never started. The command must run Python without -I, -E or -S, on this "
            "machine, and add to PYTHONPATH rather than replace it."
        )
    return ""


def notes_on(command: Command, recording: Recording) -> Iterator[str]:
    if not recording.has_failed and any(not each.is_silent for each in recording.faults):
        yield "Your program would have crashed. For this run only, autofix worked around the crash."
    if recording.ending is Ending.STEP_LIMIT and not command.steps:
        yield "autofix stopped the program a few steps later. --steps N runs it further."
    elif recording.ending is Ending.STEP_LIMIT:
        yield f"autofix stopped the program early, because of --steps {command.steps}."
        if not recording.counts["step"]:
            yield _BEFORE_ANY_STEP
    elif recording.ending is Ending.TIMEOUT:
        yield f"autofix stopped the program after {command.timeout:g} seconds."
    elif recording.ending is Ending.INTERRUPTED:
        yield "The run was interrupted; this is what it had shown until then."
    if recording.has_failed:
        is_autograd = any(messages_in(crash.message) for crash in recording.crashes)
        yield f"The program failed with {recording.failure.rstrip('. ')}."
        if is_autograd:
            yield "The code after that error did not run, so it may hold more bugs."
    if not recording.counts["torch"]:
        yield "The tracer never started: no Python process that it reached imported torch."
    elif not (recording.ending is Ending.STEP_LIMIT and command.steps):
        passes = counted(recording.counts["backward"], "backward pass", "backward passes")
        steps = counted(recording.counts["step"], "optimizer step")
        # A run is stopped just before a step, so the count of passes would look one too high.
        is_cut = recording.ending is Ending.STEP_LIMIT and recording.counts["step"] > 0
        yield f"autofix watched {steps if is_cut else f'{passes} and {steps}'}."
    yield from blind_spots(recording)
    yield from command.keeper.notes()
    yield from outside_project(recording)[:3]


def blind_spots(recording: Recording) -> Iterator[str]:
    for error in dict.fromkeys(each["error"] for each in recording.learning if "error" in each):
        yield f"The tracer could not follow what learns, as it failed with {error}."
    for cause, stack in dict.fromkeys(recording.blind_spots):
        where = f" at {stack[-1]}" if stack else ""
        yield "The tracer could not see part of the run. " + _BLIND_SPOTS[cause].format(where)


def outside_project(recording: Recording) -> list[str]:
    """Faults with no line in the project, which no finding can point at."""
    found = []
    for fault in recording.faults:
        levels = (*fault.backward, *fault.saved, *fault.written)
        if all(os.path.isabs(level.path) for level in levels):
            where = f" at {levels[-1]}" if levels else ""
            found.append(f"There is a bug outside the project{where}. Name its folder with --path.")
    return list(dict.fromkeys(found))
