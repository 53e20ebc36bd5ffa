"""`autofix verify -- COMMAND...`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace

from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest, Format
from autofix.cli.invocation import Invocation
from autofix.cli.runtime_output import print_section, say
from autofix.cli.status import Status
from autofix.cli.streams import wants_colour, write_text
from autofix.cli.suggestions import scope_arguments
from autofix.report.json_format import VERSION
from autofix.report.next_steps import NextStep, check_command, render_steps
from autofix.report.style import Style, Tone
from autofix.runtime import retraining_report, verification
from autofix.runtime.keeper import Keeper
from autofix.runtime.process import Command
from autofix.runtime.verification import Answer, Conclusion, Contents, cannot_tell
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import Workspace, open_workspace
from autofix.workspace.revisions import contents_at

_TONES = {Answer.IDENTICAL: Tone.GOOD, Answer.CANNOT_TELL: Tone.WARNING}
_ONLY_UNSAFE = (
    "The only fixes are unsafe: add --unsafe-fixes to test those. To test an edit of your own, "
    "add --against HEAD."
)
_EXPECTED = (
    "An unsafe fix may change the training on purpose. Check that this is the change you want."
)


def verify(request: FixRequest, invocation: Invocation, against: str | None) -> Status:
    words, steps, timeout, unprotected = invocation
    workspace = open_workspace(request.paths)
    (project,) = workspace.projects
    old, new, why_same = _versions(request, workspace, against)
    are_fixes_pending = bool(old) and not why_same
    if old:
        with Keeper(project.root, unprotected, say) as keeper:
            code = tuple(project.sources)
            command = Command(words, project.root, keeper, steps, timeout, code=code)
            verdict = verification.verify(command, old, new, say)
            verdict = replace(verdict, notes=(*verdict.notes, *keeper.notes()))
    else:
        verdict = cannot_tell(f"there is nothing to compare. {why_same}")
    if request.format is Format.JSON:
        write_text(sys.stdout, json.dumps(_document(verdict, sorted(old)), indent=2) + "\n")
    else:
        style = Style(wants_colour(sys.stdout))
        answer = style.paint(verdict.answer, _TONES.get(verdict.answer, Tone.ERROR))
        write_text(sys.stdout, f"{answer}: {style.paint(verdict.reason)}\n")
        if facts := verdict.retraining:
            write_text(sys.stdout, "\n")
            print_section(sys.stdout, "The fixed program", retraining_report.sentences(facts))
            write_text(sys.stdout, retraining_report.render_gaps(facts.modules, style))
        is_expected = verdict.answer is Answer.DIFFERS and request.unsafe_fixes
        print_section(sys.stdout, "Note", [*verdict.notes, *[_EXPECTED] * is_expected])
        if are_fixes_pending:
            write_text(sys.stdout, "\n".join(render_steps(_next(request, verdict), style)) + "\n")
    return Status.SUCCESS if verdict.answer is Answer.IDENTICAL else Status.FINDINGS


def _next(request: FixRequest, verdict: Conclusion) -> Iterator[NextStep]:
    options, paths = ["--unsafe-fixes"] * request.unsafe_fixes, scope_arguments(request)
    if verdict.answer is Answer.IDENTICAL:
        yield NextStep("Apply the fixes", check_command(options, paths))
        return
    yield NextStep("Review the fixes", check_command(["--dry-run", *options], paths))
    if verdict.retraining:
        yield NextStep("If you agree with them, apply them", check_command(options, paths))


def _versions(
    request: FixRequest, workspace: Workspace, against: str | None
) -> tuple[Contents, Contents, str]:
    """The files that differ, before and after, and what to say should there be none.

    That sentence is empty if the newer files hold fixes that have not been written yet.
    """
    (project,) = workspace.projects
    old: Contents = {}
    if against is not None:
        old, why_same = contents_at(project.root, against), f"No file has changed since {against}."
    else:
        (outcome,) = outcomes_for(request, workspace)
        if outcome.sources:
            files = {name: project.sources.load(name) for name in outcome.sources}
            new = {name: files[name].encode(text) for name, text in outcome.sources.items()}
            return {name: file.content for name, file in files.items()}, new, ""
        if any(finding.fix for finding in outcome.findings):
            return (
                {},
                {},
                _ONLY_UNSAFE,
            )
        found = "has no fix for what it found" if outcome.findings else "found nothing to fix"
        why_same = (
            f"autofix {found}. To check a change that you have already made, the "
            "project must be in git: name the commit before the change with --against COMMIT."
        )
        # The fixes may have been applied already.
        with suppress(WorkspaceError):
            old = contents_at(project.root, "HEAD")
        if old:
            say("There is no fix left to make, so the code as it is will be compared with HEAD.")
    paths = {name: project.root / name for name in old}
    return (
        old,
        {name: p.read_bytes() if p.is_file() else None for name, p in paths.items()},
        why_same,
    )


def _document(verdict: Conclusion, changed: list[str]) -> dict[str, object]:
    difference = verdict.difference
    place = difference and difference.step.stack[-1:]
    return {
        "version": VERSION,
        "verdict": verdict.answer.value,
        "reason": verdict.reason,
        "steps": verdict.steps,
        "changed": changed,
        "notes": verdict.notes,
        "difference": difference
        and {
            "step": difference.step.number,
            "optimizer": difference.step.kind,
            "path": place[0].path if place else None,
            "line": place[0].line if place else None,
            "parameters": [asdict(gap) for gap in difference.gaps],
        },
        "training": verdict.retraining and retraining_report.as_json(verdict.retraining),
    }
