"""`python -m autofix.cli.watched`: the account of what a live process has traced.

The question comes as JSON on standard input. For a notebook, the copy of the kernel's code is
repaired and the JSON report printed. For a script nothing is written: the account goes to
standard error, and the fingerprints of its findings to standard output.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from autofix.checking.choosing import Choice
from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest, Format
from autofix.cli.delivery import deliver
from autofix.cli.runtime_output import print_section, print_table
from autofix.cli.streams import write_bytes
from autofix.collector import claim_process
from autofix.engine.cpython import deep_recursion
from autofix.index.project import Project
from autofix.model.findings import Examination, Finding, Outcome
from autofix.report.style import Style, counted
from autofix.runtime.crash_account import CrashAccount, accounts_of
from autofix.runtime.crashlog.guesses import add_unchecked
from autofix.runtime.kernel_cells import place_of
from autofix.runtime.learning.findings import learning_findings
from autofix.runtime.learning.table import learning_table, render_table
from autofix.runtime.locator import Locator
from autofix.runtime.messages import errors_in
from autofix.runtime.process import name_of
from autofix.runtime.recording import Ending, Recording, add_events
from autofix.runtime.run_notes import blind_spots
from autofix.runtime.tracing.findings import is_covered, is_shown_by_run, with_run_evidence
from autofix.runtime.tracing.hazards import claims_of
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import Workspace, open_workspace
from autofix.workspace.roots import find_root, is_marked

Question = Mapping[str, Any]
_UNCHECKED = "This fix has not been tried. Check that the program then trains as it should."
_SPAWNING = (
    " If processes that it spawns do the training, call `autofix.watch()` above "
    "`if __name__ == '__main__'`."
)
_COMPILED = (
    "The tracing stopped where code from `torch.compile` began to run, which it would have "
    "changed. To have all of it traced, set TORCH_COMPILE_DISABLE=1."
)


def repair_cells(question: Question) -> None:
    request = FixRequest((question["copy"],), unsafe_fixes=True, format=Format.JSON)
    workspace = open_workspace(request.paths)
    recording = _recording(question, Path(question["folder"]), workspace.projects[0].root)
    details = {"backward_passes": recording.counts["backward"], "notes": list(_limits(recording))}
    details["table"] = render_table(learning_table(recording), Style())
    outcome = _outcome(question, request, workspace, recording)
    details["crashes"] = [each._asdict() for each in _crashes(workspace, recording, outcome)]
    deliver(request, workspace, [outcome], extras={"run": details})


def tell_of_script(question: Question) -> None:
    folder = Path(question["folder"]).resolve()
    os.chdir(folder)
    request = FixRequest((str(_scope(Path(question["script"]).resolve(), folder)),), dry_run=True)
    workspace = open_workspace(request.paths)
    (project,) = workspace.projects
    recording = _recording(question, project.root, project.root)
    seen = sorted(recording.files().intersection(project.sources))
    targets = [each for each in seen if each in project.targets or project.named != {"."}]
    workspace = replace(workspace, projects=(replace(project, targets=tuple(targets)),))
    outcome = _outcome(question, request, workspace, recording)
    crashes = _crashes(workspace, recording, outcome)
    notes = list(_notes(question, recording, outcome, is_explained=bool(crashes)))
    notes += [
        f"{each} has been edited since the program started, so its lines may not fit."
        for each in targets
        if outcome.findings and (project.root / each).stat().st_mtime > question["started"]
    ]
    process = question["process"] and f" in {question['process']}"
    print_section(sys.stderr, f"What autofix saw{process}", notes)
    for heading, paragraphs in (part for each in crashes for part in each.sections()):
        print_section(sys.stderr, heading, paragraphs)
    if question["is_last"]:
        print_table(sys.stderr, learning_table(recording))
    if outcome.findings:
        path = os.path.relpath(request.paths[0])
        command = ("run", *[f"--path={path}"] * (path != "."), "--", *question["command"])
        with redirect_stdout(TextIOWrapper(patch := BytesIO())):
            deliver(request, workspace, [outcome], command=command)
            write_bytes(sys.stderr, patch.getvalue() and b"\n" + patch.getvalue())
    print(*(each.fingerprint for each in outcome.findings))


def _scope(script: Path, folder: Path) -> Path:
    """The script's project, or else the current folder, unless that is a home or the like."""
    root = find_root(script)
    is_own_folder = script.is_relative_to(folder) and find_root(folder / "_").tree is not None
    if not script.is_file() or (is_own_folder and not is_marked(root.folder)):
        return folder
    return root.tree or script


def _recording(question: Question, folder: Path, root: Path) -> Recording:
    recording = Recording(Ending.EXITED, 0, 0)
    recording.counts.update(question["counts"])
    naming, placing = partial(name_of, roots=[folder]), partial(place_of, root=root)
    add_events([question["events"]], recording, naming, placing)
    return recording


def _outcome(
    question: Question, request: FixRequest, workspace: Workspace, recording: Recording
) -> Outcome:
    """As `run` finds it, but a live program cannot be run again to try a fix."""
    (project,) = workspace.projects
    index = Project(project.sources, data_texts=project.data_texts)
    locator, told = Locator(index), question["told"]
    claims = claims_of(locator, recording)
    shown: list[Finding] = []

    def is_new(finding: Finding) -> bool:
        if is_shown_by_run(finding, claims, recording):
            shown.append(finding)
            return finding.fingerprint not in told
        return False

    static = Outcome((), {})
    if question["analyses"] and project.targets:
        (static,) = outcomes_for(request, workspace, is_new)
    findings = [with_run_evidence(index, each, claims, recording) for each in static.findings]
    left = [each for each in claims if not any(is_covered(each, finding) for finding in shown)]
    editable, applies = set(project.targets), request.unsafe_fixes
    outcome, own = add_unchecked(locator, left, static, editable, applies, _UNCHECKED)
    own = [*own, *learning_findings(locator, recording, [*shown, *own])]
    choice = Choice(request, workspace, project)
    findings += [each for each in own if each.fingerprint not in told and choice.wants(each)]
    return replace(outcome, findings=tuple(findings), examination=Examination())


def _crashes(workspace: Workspace, recording: Recording, outcome: Outcome) -> list[CrashAccount]:
    locator = Locator(Project(workspace.projects[0].sources))
    return list(accounts_of(locator, recording, outcome.findings))


def _notes(
    question: Question, recording: Recording, outcome: Outcome, *, is_explained: bool
) -> Iterator[str]:
    has_findings = bool(outcome.findings or question["told"] or is_explained)
    for fault in () if has_findings else recording.faults[:1]:
        done = "freed" if fault.freed is not None else "overwritten"
        stacks = fault.saved, fault.freed or fault.written, fault.backward
        saved, spoilt, needed = (f" at {each[-1]}" if each else "" for each in stacks)
        yield (
            f"A tensor was saved{saved}, {done}{spoilt}, and needed by the backward pass{needed}. "
            "That code is ignored, or lies outside the project's files."
        )
    passes = counted(recording.counts["backward"], "backward pass", "backward passes")
    if not question["is_last"]:
        if outcome.findings:
            yield f"This showed in backward pass {recording.counts['backward']}."
        return
    if not has_findings and any(errors_in(each.message) for each in recording.crashes):
        yield f"The program failed with {recording.failure.rstrip('. ')}. No cause was found."
    if recording.counts["backward"]:
        is_clean = not (has_findings or recording.faults or recording.has_failed)
        steps = counted(recording.counts["step"], "optimizer step")
        yield f"autofix watched {passes} and {steps}{', and no bug in them' * is_clean}."
    elif not (has_findings or recording.counts["compiled"] or recording.too_old):
        hint = "" if recording.has_failed else _SPAWNING
        yield f"Nothing was checked, as this process made no backward pass.{hint}"
    yield from _limits(recording)


def _limits(recording: Recording) -> Iterator[str]:
    if recording.too_old:
        yield f"Nothing was traced: that needs torch 2.0, and this is {recording.too_old}."
    if recording.counts["compiled"]:
        yield _COMPILED
    yield from blind_spots(recording)


if __name__ == "__main__":
    claim_process()
    asked = json.loads(sys.stdin.buffer.read())
    try:
        with deep_recursion():
            (repair_cells if "copy" in asked else tell_of_script)(asked)
    except (WorkspaceError, OSError) as error:
        sys.exit(str(error))
