"""`autofix run -- COMMAND...`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace

from autofix import limits
from autofix.checking.choosing import Choice
from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest, Format
from autofix.cli.delivery import deliver
from autofix.cli.invocation import Invocation
from autofix.cli.runtime_output import print_section, say
from autofix.cli.status import Status
from autofix.cli.streams import print_error
from autofix.index.project import Project as Index
from autofix.model.findings import Finding, Outcome
from autofix.runtime.keeper import Keeper
from autofix.runtime.locator import Locator
from autofix.runtime.process import Command, Variant, launch
from autofix.runtime.recording import Ending, Recording
from autofix.runtime.run_notes import notes_on, outside_project, why_unseen
from autofix.runtime.tracing.confirmation import confirmation
from autofix.runtime.tracing.findings import TracedFixer, add_traced, shows, with_traced_places
from autofix.runtime.tracing.hazards import claims_of
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import ProjectFiles, Workspace, open_workspace


class _ScratchRuns:
    """Runs versions of the project in scratch copies, a limited number of times."""

    def __init__(
        self, command: Command, project: ProjectFiles, first: Recording, most: int
    ) -> None:
        steps = first.progress + limits.TRIAL_STEPS
        self._command = replace(
            command,
            steps=min(steps, command.steps or steps),
            timeout=command.timeout or limits.TRIAL_SECONDS + limits.TRIAL_SLOWDOWN * first.seconds,
        )
        self._project = project
        self._most = 0 if first.ending is Ending.INTERRUPTED else most
        self._done = 0
        self.is_spent = False

    def __call__(self, texts: Mapping[str, str]) -> Recording | None:
        if self._done >= self._most:
            self.is_spent = True
            return None
        try:
            contents = {
                name: self._project.sources.load(name).encode(t) for name, t in texts.items()
            }
        except WorkspaceError:
            return None  # A fix that cannot be saved is not worth a run.
        self._done += 1
        say(f"checking fixes in a scratch copy: run {self._done} of at most {self._most}")
        return launch(self._command, Variant(contents, is_traced=True))


def run(request: FixRequest, invocation: Invocation, most: int) -> Status:
    words, steps, timeout, unprotected = invocation
    workspace = open_workspace(request.paths)
    (project,) = workspace.projects
    with Keeper(project.root, unprotected, say) as keeper:
        command = Command(words, project.root, keeper, steps, timeout, code=tuple(project.sources))
        recording = launch(command)
        if cause := why_unseen(recording):
            print_section(sys.stderr, "About this run", keeper.notes())
            print_error(cause)
            return Status.FAILURE
        trials = _ScratchRuns(command, project, recording, 0 if keeper.failure else most)
        outcome, elsewhere = _outcome(request, workspace, recording, trials)
        notes = [*notes_on(command, recording), *elsewhere]
    if trials.is_spent and most and not keeper.failure:
        notes.append("Not every fix could be tried. Allow more runs with --trials.")
    is_text_on_stdout = request.format is Format.TEXT and not request.dry_run
    print_section(sys.stdout if is_text_on_stdout else sys.stderr, "About this run", notes)
    is_interrupted = recording.ending is Ending.INTERRUPTED
    has_bug_elsewhere = bool(elsewhere or outside_project(recording))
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
    }
    status = Status.SUCCESS
    if not is_withheld:
        command_line = ("run", *again, "--", *words)
        status = deliver(
            request, workspace, [outcome], extras={"run": details}, command=command_line
        )
    if failure:
        print_error(failure)
    if is_interrupted and not keeper.failure:
        return Status.INTERRUPTED
    if failure:
        return Status.FAILURE
    return Status.FINDINGS if status is Status.SUCCESS and has_bug_elsewhere else status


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
    request: FixRequest, workspace: Workspace, recording: Recording, trials: _ScratchRuns
) -> tuple[Outcome, list[str]]:
    """The findings, and a note for each bug in a file that may not be edited."""
    (project,) = workspace.projects
    index = Index(project.sources)
    claims = claims_of(Locator(index), recording)
    if not (claims or recording.signs):
        return Outcome((), {}), []

    def is_shown(finding: Finding) -> bool:
        return any(shows(claim, finding) for claim in claims) or bool(
            confirmation(finding, recording)
        )

    (static,) = outcomes_for(request, workspace, is_shown)
    unexplained = [s for s in claims if not any(shows(s, f) for f in static.findings)]
    findings = tuple(
        replace(finding, why=f"{finding.why} {confirmation(finding, recording)}")
        if finding.is_warning
        else with_traced_places(index, finding, claims)
        for finding in static.findings
    )
    choice = Choice(request, workspace, project)
    outcome = add_traced(
        index,
        replace(static, findings=findings),
        unexplained,
        lambda finding: finding.place.path in project.targets and choice.wants(finding),
        TracedFixer(trials, project.targets, unsafe_fixes=request.unsafe_fixes),
    )
    elsewhere = [
        f"There is a bug ({rule}) at {path}:{line}, outside the files that may be fixed."
        for path, line, rule in dict.fromkeys(claim.identity for claim in unexplained)
        if path not in project.targets
    ]
    return outcome, elsewhere
