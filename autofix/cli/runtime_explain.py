"""`autofix explain LOG [PATH]`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from autofix.checking.presenting import with_cells
from autofix.checking.request import FixRequest, Format
from autofix.cli.delivery import deliver
from autofix.cli.log_search import search
from autofix.cli.runtime_output import print_section
from autofix.cli.status import Status
from autofix.cli.streams import print_error
from autofix.cli.suggestions import scope_arguments
from autofix.index.project import Project as Index
from autofix.model.findings import Finding, Outcome
from autofix.report.style import counted
from autofix.runtime.crashlog import likeness
from autofix.runtime.crashlog.clues import CrashScene
from autofix.runtime.crashlog.explain import advice_on, facts_of, subject_of
from autofix.runtime.crashlog.guesses import add_suspicions
from autofix.runtime.crashlog.parser import CrashLog, read_log
from autofix.runtime.crashlog.ranking import PlacedLog
from autofix.runtime.crashlog.reading import excerpt, outputs_of
from autofix.runtime.crashlog.relatives import account_of, likely_causes
from autofix.runtime.locator import Locator
from autofix.workspace.discovery import is_notebook
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import open_workspace
from autofix.workspace.state_folder import state_folder

_NO_SOURCE = "The log's source is not here. If you have it, run `autofix explain LOG PATH`."
_NO_CAUSE = "No likely cause was found in the code that leads to that line."
_LIKELY_FILES_ONLY = (
    "The project is large, so the search covered only the likeliest {} of its {:,} files. "
    "To search all of it, run `autofix --dry-run PATH`."
)


def explain(request: FixRequest, log_name: str, *, is_path_given: bool) -> Status:
    text = _text_of(log_name)
    log = read_log(text)
    if log is None:
        print_error(
            f"{'standard input' if log_name == '-' else log_name} holds no autograd error that "
            "autofix knows, such as `modified by an inplace operation` or `backward through the "
            "graph a second time`. Give the whole traceback, with its last line. To check the "
            "code without a log, run `autofix --dry-run PATH`."
        )
        return Status.FAILURE
    if is_notebook(log_name) and not is_path_given:
        request, is_path_given = replace(request, paths=(str(Path(log_name).parent),)), True

    workspace = open_workspace(request.paths)
    (project,) = workspace.projects
    locator = Locator(Index(project.sources))
    placed = PlacedLog.of(locator, log)
    names_files = any(not each.is_library for each in (*log.raised, *log.forward))
    is_here = is_path_given or bool(placed.raised or placed.forward) or not names_files
    has_source = bool(project.targets) and is_here
    outcome, suspicions, searched = Outcome((), {}), list[Finding](), len(project.targets)
    account = account_of(log.message)
    if has_source and (account is None or account.has_rule):
        outcome, searched = search(request, workspace, placed)
    ranked = likeness.ranked(locator.project, placed, outcome.findings)
    fitting = [finding for finding in ranked if placed.fit(finding)]
    if has_source and not fitting:
        editable, unsafe = set(project.targets), request.unsafe_fixes
        outcome, suspicions = add_suspicions(locator, placed, outcome, editable, unsafe)
    if account and not (fitting or suspicions):
        outcome = Outcome((), {})
        scene = CrashScene(locator, log.message, placed.raised, placed.forward)
        causes = (likely_causes(scene) or [_NO_CAUSE]) if has_source else [_NO_SOURCE]
        verdict = [with_cells(project, each) for each in causes]
    else:
        outcome = replace(outcome, findings=(*suspicions, *ranked))
        verdict = list(_in_the_code(placed, has_source, len(fitting), len(suspicions), len(ranked)))
    if searched < len(project.targets):
        verdict.append(_LIKELY_FILES_ONLY.format(searched, len(project.targets)))

    facts, advice = facts_of(log), [] if fitting else list(advice_on(log))
    if request.format is not Format.JSON:
        is_on_stdout = request.format is Format.TEXT and not request.dry_run
        stream = sys.stdout if is_on_stdout else sys.stderr
        print_section(stream, "What the log proves", facts)
        print_section(stream, "In the code", verdict)
        print_section(stream, "What to try", advice)
    if request.format is Format.TEXT and not outcome.findings:
        return Status.FINDINGS  # "Found no bugs" would be untrue: the log shows one.

    details = {
        **_message_fields(log),
        "facts": facts,
        "notes": verdict,
        "advice": advice,
        "fitting": _fingerprints(fitting),
        "suspicions": _fingerprints(suspicions),
    }
    is_needed_again = log_name == "-" and request.format is Format.TEXT
    saved_log = _saved(text, project.root) if is_needed_again else log_name
    again = ("explain", saved_log, *scope_arguments(request))
    status = deliver(
        request, workspace, [outcome], extras={"log": details}, command=again, is_ranked=True
    )
    return Status.FINDINGS if status is Status.SUCCESS and not (fitting or suspicions) else status


def _text_of(log_name: str) -> str:
    if log_name == "-":
        return excerpt(sys.stdin.buffer)
    with open(log_name, "rb") as file:
        try:
            return outputs_of(file.read()) if is_notebook(log_name) else excerpt(file)
        except ValueError as error:
            raise WorkspaceError(f"{log_name} is no notebook: {error}") from error


def _saved(text: str, root: Path) -> str:
    """Standard input cannot be read twice, and the commands that we suggest need the log."""
    try:
        path = state_folder(root) / "crash.log"
        path.unlink(missing_ok=True)
        path.write_text(text, "utf-8", "replace")
    except OSError:
        return "-"
    return os.path.relpath(path)


def _fingerprints(findings: Sequence[Finding]) -> list[str]:
    return [finding.fingerprint for finding in findings]


def _message_fields(log: CrashLog) -> dict[str, object]:
    message = log.message
    return {
        "error": message.kind.value,
        "tensor": subject_of(log).value,
        "shape": message.shape,
        "writes": message.version and message.version - (message.expected or 0),
    }


def _in_the_code(
    placed: PlacedLog, has_source: bool, fitting: int, suspicions: int, findings: int
) -> Iterator[str]:
    if not has_source:
        yield _NO_SOURCE
        return
    if not (placed.raised or placed.forward):
        yield "No line of the log was found in this code, so only the kind of error was matched."
    if fitting:
        more = f" {counted(fitting - 1, 'other finding')} could cause the same kind of error."
        yield "The first finding fits the log." + more * (fitting > 1)
    elif suspicions:
        yield (
            "The check found no bug that fits the log. The log suggests "
            f"{counted(suspicions, 'likely line')}, shown first and not confirmed."
        )
    else:
        yield "Nothing that was found in the code fits the log."
    if others := findings - fitting:
        yield f"autofix also found {counted(others, 'other problem')} in the code, shown last."
