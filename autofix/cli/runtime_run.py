"""`autofix run -- COMMAND...`."""

from __future__ import annotations

import secrets
import sys
from collections.abc import Container
from dataclasses import replace

from autofix.checking.choosing import Choice
from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest, Format
from autofix.cli.delivery import deliver
from autofix.cli.invocation import Invocation
from autofix.cli.runtime_output import print_section, print_table, say
from autofix.cli.status import Status
from autofix.cli.streams import print_error
from autofix.index.project import Project as Index
from autofix.model.findings import Finding, Outcome
from autofix.runtime.crash_account import accounts_of
from autofix.runtime.keeper import Keeper
from autofix.runtime.learning.findings import learning_findings
from autofix.runtime.learning.table import learning_table, table_as_json
from autofix.runtime.process import Command, launch
from autofix.runtime.recording import Ending, Recording
from autofix.runtime.run_notes import notes_on, outside_project, why_unseen
from autofix.runtime.tracing.findings import is_shown_by_run, shows, with_run_evidence
from autofix.runtime.tracing.repairing import RunRepairer
from autofix.runtime.tracing.versions import ScratchRuns, TracedVersion
from autofix.workspace.project_files import Workspace, open_workspace


def run(request: FixRequest, invocation: Invocation, most: int) -> Status:
    words, steps, timeout, unprotected = invocation
    workspace = open_workspace(request.paths)
    (project,) = workspace.projects
    with Keeper(project.root, unprotected, say) as keeper:
        code, seed = tuple(project.sources), secrets.randbits(32)
        command = Command(words, project.root, keeper, steps, timeout, code=code, seed=seed)
        recording = launch(command)
        if cause := why_unseen(recording):
            print_section(sys.stderr, "About this run", keeper.notes())
            print_error(cause)
            return Status.FAILURE
        trials = ScratchRuns(command, project, recording, 0 if keeper.failure else most, say)
        index = Index(project.sources, data_texts=project.data_texts)
        start = TracedVersion(index, recording, trials, is_users_run=True)
        choice = Choice(request, workspace, project)
        outcome, elsewhere, remarks = _outcome(request, workspace, start, choice)
        outcome = _with_learning(start, project.targets, choice, outcome)
        notes = [*notes_on(command, recording), *elsewhere, *remarks]
    if trials.is_spent and most and not keeper.failure:
        notes.append("Not every fix could be tried. Allow more runs with --trials.")
    is_text_on_stdout = request.format is Format.TEXT and not request.dry_run
    stream, table = sys.stdout if is_text_on_stdout else sys.stderr, learning_table(recording)
    print_section(stream, "About this run", notes)
    accounts = list(accounts_of(start.locator, recording, outcome.findings))
    for heading, paragraphs in (part for each in accounts for part in each.sections()):
        print_section(stream, heading, paragraphs)
    print_table(stream, table)
    is_interrupted = recording.ending is Ending.INTERRUPTED
    has_bug_elsewhere = bool(accounts or elsewhere or outside_project(recording))
    failure = keeper.failure or _why_unchecked(recording, outcome, has_bug_elsewhere)
    # With no finding a report for people would say "found no bugs", which this run has not shown.
    is_for_people = request.format in (Format.TEXT, Format.CONCISE)
    is_withheld = is_for_people and not outcome.findings and bool(failure or has_bug_elsewhere)

    options = {"--steps": steps, "--timeout": timeout, "--path": request.paths[0]}
    again = [f"{key}={value}" for key, value in options.items() if value not in (None, ".")]
    again += [f"--unprotected={each}" for each in unprotected]
    details = {
        "ending": recording.ending.name.lower().replace("_", "-"),
        "status": recording.status,
        "traced": bool(recording.counts["torch"]),
        "backward_passes": recording.counts["backward"],
        "steps": recording.counts["step"],
        "notes": notes,
        "crashes": [each._asdict() for each in accounts],
    }
    status = Status.SUCCESS
    if not is_withheld:
        command_line = ("run", *again, "--", *words)
        status = deliver(
            request,
            workspace,
            [outcome],
            extras={"run": details, "learning": table_as_json(table)},
            command=command_line,
            keeps_patch=True,
        )
    if failure:
        print_error(failure)
    if is_interrupted and not keeper.failure:
        return Status.INTERRUPTED
    if failure:
        return Status.FAILURE
    return Status.FINDINGS if status is Status.SUCCESS and has_bug_elsewhere else status


def _with_learning(
    start: TracedVersion, targets: Container[str], choice: Choice, outcome: Outcome
) -> Outcome:
    found = learning_findings(start.locator, start.recording, outcome.findings)
    wanted = (
        replace(each, is_selected=choice.is_named(each))
        for each in found
        if each.place.path in targets and choice.wants(each)
    )
    findings = sorted((*outcome.findings, *wanted), key=lambda e: (e.place.path, e.place.line))
    return replace(outcome, findings=tuple(findings))


def _why_unchecked(recording: Recording, outcome: Outcome, has_bug_elsewhere: bool) -> str:
    """Why the lack of a finding means nothing, if it does."""
    if has_bug_elsewhere or any(not finding.is_warning for finding in outcome.findings):
        return ""
    if recording.has_failed:
        return f"the program died, and autofix did not find the cause: {recording.failure}"
    if not recording.counts["backward"]:
        return "nothing was checked, as the program made no backward pass."
    return ""


def _outcome(
    request: FixRequest, workspace: Workspace, start: TracedVersion, choice: Choice
) -> tuple[Outcome, list[str], list[str]]:
    """The findings, a note for each bug in a file that may not be edited, and other notes."""
    (project,) = workspace.projects
    index, recording, claims = start.project, start.recording, start.claims
    if not (claims or recording.signs):
        return Outcome((), {}), [], []

    def is_shown(finding: Finding) -> bool:
        return is_shown_by_run(finding, claims, recording)

    def is_worth_a_run(finding: Finding, _: object) -> bool:
        fix = finding.fix
        return bool(fix and (request.unsafe_fixes or fix.is_trusted or fix.may_be_exact))

    hopeful = replace(request, unsafe_fixes=True)
    seen = replace(project, targets=tuple(sorted(recording.files().intersection(project.targets))))
    narrowed = replace(workspace, projects=(seen,))
    (static,) = outcomes_for(hopeful, narrowed, is_shown, ask=is_worth_a_run)
    unexplained = [s for s in claims if not any(shows(s, f) for f in static.findings)]
    findings = tuple(with_run_evidence(index, each, claims, recording) for each in static.findings)
    repairer = RunRepairer(
        start,
        replace(static, findings=findings),
        frozenset(project.targets),
        choice.wants,
        unsafe_fixes=request.unsafe_fixes,
    )
    outcome = repairer.outcome()
    elsewhere = [
        f"There is a bug ({rule}) at {path}:{line}, outside the files that may be fixed."
        for path, line, rule in dict.fromkeys(claim.identity for claim in unexplained)
        if path not in project.targets
    ]
    return outcome, elsewhere, repairer.notes
