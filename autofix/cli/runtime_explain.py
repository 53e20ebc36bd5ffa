"""`autofix explain LOG [PATH]`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest, Format
from autofix.cli.arguments import scope_arguments
from autofix.cli.delivery import deliver
from autofix.cli.runtime_output import print_section
from autofix.cli.status import Status
from autofix.cli.streams import print_error
from autofix.index.project import Project as Index
from autofix.model.findings import Finding, Outcome
from autofix.report.style import counted
from autofix.runtime.crashlog.explain import advice_on, facts_of, subject_of
from autofix.runtime.crashlog.guesses import add_suspicions
from autofix.runtime.crashlog.parser import CrashLog, decode_log, read_log
from autofix.runtime.crashlog.ranking import PlacedLog
from autofix.runtime.locator import Locator
from autofix.workspace.project_files import open_workspace


def explain(request: FixRequest, log_name: str, *, is_path_given: bool) -> Status:
    content = sys.stdin.buffer.read() if log_name == "-" else Path(log_name).read_bytes()
    log = read_log(decode_log(content))
    if log is None:
        print_error(
            f"{'standard input' if log_name == '-' else log_name} holds no autograd error that "
            "autofix knows, such as `modified by an inplace operation` or `backward through the "
            "graph a second time`. Give the whole traceback, with its last line. To check the "
            "code without a log, run `autofix --dry-run PATH`."
        )
        return Status.FAILURE

    workspace = open_workspace(request.paths)
    (project,) = workspace.projects
    locator = Locator(Index(project.sources))
    placed = PlacedLog.of(locator, log)
    has_source = bool(project.targets) and (is_path_given or bool(placed.raised or placed.forward))
    outcome = outcomes_for(request, workspace)[0] if has_source else Outcome((), {})
    ranked = sorted(outcome.findings, key=lambda finding: -placed.fit(finding))
    fitting = [finding for finding in ranked if placed.fit(finding)]
    suspicions: list[Finding] = []
    if has_source and not fitting:
        editable = set(project.targets)
        outcome, suspicions = add_suspicions(
            locator, placed, outcome, editable, request.unsafe_fixes
        )
    outcome = replace(outcome, findings=(*suspicions, *ranked))

    facts, advice = facts_of(log), [] if fitting else list(advice_on(log))
    verdict = list(_in_the_code(placed, has_source, len(fitting), len(suspicions), len(ranked)))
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
    again = ("explain", log_name, *scope_arguments(request))
    status = deliver(request, workspace, [outcome], extras={"log": details}, command=again)
    return Status.FINDINGS if status is Status.SUCCESS and not (fitting or suspicions) else status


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
        yield "The program's source is not here. If you have it, run `autofix explain LOG PATH`."
        return
    if not (placed.raised or placed.forward):
        yield "No line of the log was found in this code, so only the kind of error was matched."
    if fitting:
        subject = "The first finding fits" if fitting == 1 else f"The first {fitting} findings fit"
        yield f"{subject} the log."
    elif suspicions:
        yield (
            f"No finding fits the log, but it backs {counted(suspicions, 'suspicion')}, shown "
            "first. A suspicion is not proven."
        )
    else:
        yield "Nothing that was found in the code fits the log."
    if others := findings - fitting:
        yield f"The report ends with {counted(others, 'other bug')} that this log does not show."
