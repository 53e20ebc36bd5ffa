"""The last lines of the text report: what was done, what is left, and what to run next."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import nlargest

from autofix.model.findings import Finding
from autofix.report.cells import document_name
from autofix.report.contents import Report
from autofix.report.style import Style, Tone, counted, harmless, listed

_MOST_SUSPECTS = 3


def summary(report: Report, style: Style) -> Iterator[str]:
    files = counted(report.checked, "file")
    skipped = f" ({len(report.skipped)} skipped)" if report.skipped else ""
    if report.findings:
        found = _counted(report.findings)
        yield style.paint(f"Checked {files}{skipped} and found {found}.", Tone.STRONG)
        yield from _what_was_decided(report)
        yield from _what_was_fixed(report, style)
        yield from _what_is_left(report, style)
        yield from _what_may_be_chosen(report, style)
    elif report.checked:
        tone = Tone.STRONG if report.examination.unexamined else Tone.GOOD
        yield style.paint(f"Checked {files}{skipped} and found no bugs.", tone)
        yield from _what_was_decided(report)
        yield from _where_to_look(report, style)
    else:
        yield style.paint(f"No Python file was checked{skipped}.", Tone.WARNING)
        if not report.skipped:
            yield "The paths hold none, or `exclude` or .gitignore leaves them all out."
    if report.hidden:
        yield f"--since hides {counted(report.hidden, 'older finding')}."
    if report.base is not None and (report.findings or report.skipped):
        yield harmless(f"Paths are relative to {report.base}")
        if report.dry_run and report.changed:
            command = f"git -C {shlex.quote(report.base)} apply < PATCH"
            yield f"  Apply a saved patch there: {style.paint(command, Tone.STRONG)}"


def _what_was_decided(report: Report) -> Iterator[str]:
    decided, left = report.examination.decided, len(report.examination.unexamined)
    if decided or left:
        verdict = "Reported above, or harmless" if report.findings else "Harmless"
        share = f"{decided:,} of {decided + left:,}"
        yield f"{verdict} on every path: {share} in-place writes and optimizer steps."
    if left:
        further = "" if report.is_thorough else ", and --thorough searches further"
        yield f"  A bug may hide in the rest. --statistics lists them{further}."


def _where_to_look(report: Report, style: Style) -> Iterator[str]:
    """For a user whose program has crashed, though nothing was found."""
    left = () if report.command else report.examination.unexamined
    likeliest = nlargest(_MOST_SUSPECTS, left, key=lambda each: each.suspicion)
    if suspects := [each for each in likeliest if each.suspicion]:
        yield "If the program crashes, look first at:"
        for each in suspects:
            yield harmless(f"  {document_name(each.place)}:{each.place.line}: {each.reason}")
    if left:
        command = style.paint("autofix run -- python SCRIPT", Tone.STRONG)
        yield f"To find the cause of a crash, trace the real program: {command}"


def _what_was_fixed(report: Report, style: Style) -> Iterator[str]:
    fixed = [finding for finding in report.findings if finding.fixed]
    if not fixed:
        return
    changed = report.changed
    files = listed(changed, "file")
    bugs = _counted(fixed)
    if report.dry_run:
        yield style.paint(f"The patch fixes {bugs} in {files}. Nothing was written.", Tone.GOOD)
        options = ["--unsafe-fixes"] if report.unsafe_fixes else []
        kept = report.apply_command and style.paint(report.apply_command, Tone.STRONG)
        yield f"  Apply it: {kept or _command(report, options, style)}"
    else:
        yield style.paint(f"Fixed {bugs} in {files}.", Tone.GOOD)
        yield from (f"  Undo: {style.paint(command, Tone.STRONG)}" for command in report.undo)
        if any(finding.place.path in changed for finding in report.remaining):
            yield "Line numbers above are from before the fixes."
    if unsafe := {finding.fix for finding in fixed if _has_unsafe_fix(finding)}:
        fixes = counted(len(unsafe), "fix is", "fixes are")
        yield style.paint(f"{fixes} unsafe: check what changes, as told above.", Tone.WARNING)


def _what_is_left(report: Report, style: Style) -> Iterator[str]:
    remaining = report.remaining
    if not remaining:
        return
    crashes = any(finding.error is not None for finding in remaining)
    fate = "crash" if crashes else "train with wrong gradients"
    subject = "Even with the patch, the" if report.dry_run and report.changed else "The"
    if all(finding.is_warning for finding in remaining):
        yield style.paint(
            "The program runs, but not as its author is likely to mean:", Tone.WARNING
        )
    else:
        yield style.paint(f"{subject} program will still {fate}:", Tone.ERROR)

    undecided = [finding for finding in remaining if finding.fix is None]
    unsafe = [f for f in remaining if _has_unsafe_fix(f) and not report.unsafe_fixes]
    if undecided:
        yield f"  {_have(undecided)} no automatic fix; the notes above say what to decide."
    if held_back := [
        f for f in remaining if f.fix and (report.unsafe_fixes or not _has_unsafe_fix(f))
    ]:
        yield f"  {_have(held_back)} a fix that was not applied."
    if unsafe:
        yield f"  {_have(unsafe)} only an unsafe fix, which may change what is trained."
        yield f"  Review: {_command(report, ['--dry-run', '--unsafe-fixes'], style)}"
        yield f"  Apply:  {_command(report, ['--unsafe-fixes'], style)}"


def _what_may_be_chosen(report: Report, style: Style) -> Iterator[str]:
    open_to_choice = [
        f for f in report.findings if f.alternatives and (report.dry_run or not f.fixed)
    ]
    if open_to_choice:
        # Only the plain command has `--interactive`.
        command = _command(replace(report, command=()), ["--interactive", "--unsafe-fixes"], style)
        yield f"{_have(open_to_choice)} a second repair. Choose: {command}"


def _has_unsafe_fix(finding: Finding) -> bool:
    return finding.fix is not None and not finding.fix.is_trusted


def _have(findings: Sequence[Finding]) -> str:
    return f"{_counted(findings)} {'has' if len(findings) == 1 else 'have'}"


def _counted(findings: Sequence[Finding]) -> str:
    warnings = sum(finding.is_warning for finding in findings)
    counts = {"bug": len(findings) - warnings, "warning": warnings}
    return " and ".join(counted(number, noun) for noun, number in counts.items() if number)


def _command(report: Report, options: Sequence[str], style: Style) -> str:
    words = [*options, *report.arguments]
    if report.command:
        name, *arguments = report.command
        switches = options[1:] if "--dry-run" in options else ["--fix", *options]
        words = [name, *switches, *arguments]
    return style.paint(shlex.join(["autofix", *words]), Tone.STRONG)
