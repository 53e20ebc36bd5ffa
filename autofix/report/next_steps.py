"""The commands with which a report ends."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from autofix.report.contents import Report
from autofix.report.style import Style, Tone


class NextStep(NamedTuple):
    purpose: str
    command: str


def render_steps(steps: Iterable[NextStep], style: Style) -> list[str]:
    rows = [f"  {each.purpose}: {style.paint(each.command, Tone.STRONG)}" for each in steps]
    return [style.paint("Next", Tone.STRONG), *rows] if rows else []


def check_command(options: Sequence[str], arguments: Sequence[str]) -> str:
    """`autofix PATH...`, with each option once."""
    return shlex.join(["autofix", *(o for o in options if o not in arguments), *arguments])


def next_steps(report: Report) -> Iterator[NextStep]:
    if not report.findings:
        yield from _searches(report)
        return
    yield from (NextStep("Undo", command) for command in report.undo)
    if not report.dry_run and any(
        e.fixed and e.fix and not e.fix.is_trusted for e in report.findings
    ):
        yield NextStep("See what learns now", _run_command(report, "--steps=5"))
    if report.dry_run and report.changed:
        command = report.apply_command or _again(report, writes=True, unsafe=report.unsafe_fixes)
        yield NextStep("Apply the fixes" if report.is_check else "Apply the patch", command)
        if report.base is not None and not report.is_check:
            command = f"git -C {shlex.quote(report.base)} apply < PATCH"
            yield NextStep("Or apply a copy that you saved", command)
    if report.left_as_unsafe:
        yield NextStep("Review the unsafe fixes", _again(report, writes=False, unsafe=True))
        yield NextStep("Apply the unsafe fixes", _again(report, writes=True, unsafe=True))
    if not report.command and any(each.error and not each.fix for each in report.findings):
        yield NextStep("Look for a fix in a real run", _run_command(report))
    if any(each.alternatives and (report.dry_run or not each.fixed) for each in report.findings):
        # The named commands have no `--interactive`.
        command = check_command(["--interactive", "--unsafe-fixes"], report.arguments)
        yield NextStep("Choose between the fixes", command)


def _searches(report: Report) -> Iterator[NextStep]:
    """For a user whose program has crashed, though nothing was found."""
    if report.is_of_a_run:
        yield NextStep("Check the rest of the code", check_command(["--check"], report.arguments))
    if report.command or not report.examination.unexamined:
        return
    yield NextStep("If the program crashes, trace it", _run_command(report))
    if "statistics" not in report.extras or not report.is_thorough:
        purpose = (
            "List them all"
            if report.is_thorough
            else "Or search further, and list the unproved lines"
        )
        command = check_command(["--check", "--thorough", "--statistics"], report.arguments)
        yield NextStep(purpose, command)


def _run_command(report: Report, *options: str) -> str:
    path = [] if report.base is None else [f"--path={report.base}"]
    own = report.command[report.command.index("--") + 1 :] if report.is_of_a_run else ()
    return shlex.join(["autofix", "run", *options, *path, "--", *(own or ("python", "SCRIPT"))])


def _again(report: Report, *, writes: bool, unsafe: bool) -> str:
    """The command that made the report. The plain one writes by default, and the others do not."""
    options = ["--unsafe-fixes"] * unsafe
    if not report.command:
        return check_command([*["--dry-run"] * (not writes), *options], report.arguments)
    name, *arguments = report.command
    return shlex.join(["autofix", name, *["--fix"] * writes, *options, *arguments])
