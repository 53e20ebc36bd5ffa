"""The last lines of the text report: what was found, what was done, and what is left."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from heapq import nlargest

from autofix.model.findings import Finding
from autofix.report.cells import document_name
from autofix.report.contents import Report
from autofix.report.next_steps import next_steps, render_steps
from autofix.report.style import Style, Tone, counted, harmless, listed

_MOST_SUSPECTS = 3


def summary(report: Report, style: Style) -> Iterator[str]:
    files = counted(report.checked, "file")
    skipped = f" ({len(report.skipped)} skipped)" if report.skipped else ""
    if report.findings:
        found = _counted(report.findings)
        yield style.paint(f"Checked {files}{skipped} and found {found}.", Tone.STRONG)
        yield from _what_was_fixed(report, style)
        yield from _what_is_left(report, style)
        yield from _what_is_open(report)
    elif report.is_of_a_run:
        yield style.paint(
            "In the code that ran, autofix found no bugs. The rest was not checked.", Tone.STRONG
        )
    elif report.checked:
        tone = Tone.STRONG if report.examination.unexamined else Tone.GOOD
        yield style.paint(f"Checked {files}{skipped} and found no bugs.", tone)
        yield from _what_is_open(report)
        yield from _suspects(report)
    else:
        yield style.paint(f"No Python file was checked{skipped}.", Tone.WARNING)
        if not report.skipped:
            yield "The paths hold none, or `exclude` or .gitignore leaves them all out."
    if report.hidden:
        yield f"--since hides {counted(report.hidden, 'older finding')}."
    if report.base is not None and (report.findings or report.skipped):
        yield harmless(f"Paths are relative to {report.base}")
    if steps := render_steps(next_steps(report), style):
        yield from ("", *steps)


def _what_is_open(report: Report) -> Iterator[str]:
    """How far the check went: which writes it showed to be harmless, and which it did not."""
    examination = report.examination
    cleared, left = examination.harmless, len(examination.unexamined)
    if report.is_of_a_run:
        return
    if left:
        yield "There may be bugs that autofix did not find."
        if cleared and report.is_verbose and not report.findings:
            yield f"In-place writes and optimizer steps: {cleared:,} harmless, {left:,} undecided."
    elif cleared and not report.findings:
        every = "All " if cleared == examination.decided > 1 else ""
        yield f"{every}{_writes(cleared)} {'is' if cleared == 1 else 'are'} harmless."


def _writes(number: int) -> str:
    plural = "" if number == 1 else "s"
    return f"{number:,} in-place write{plural} or optimizer step{plural}"


def _suspects(report: Report) -> Iterator[str]:
    left = () if report.command else report.examination.unexamined
    likeliest = nlargest(_MOST_SUSPECTS, left, key=lambda each: each.suspicion)
    if suspects := [each for each in likeliest if each.suspicion]:
        yield "If the program crashes, look first at:"
        for each in suspects:
            yield harmless(f"  {document_name(each.place)}:{each.place.line}: {each.reason}")


def _what_was_fixed(report: Report, style: Style) -> Iterator[str]:
    fixed = [finding for finding in report.findings if finding.fixed]
    if not fixed:
        return
    what = f"{_counted(fixed)} in {listed(report.changed, 'file')}"
    if report.dry_run:
        subject = "autofix can fix" if report.is_check else "The patch would fix"
        yield style.paint(f"{subject} {what}. No file was changed.", Tone.GOOD)
    else:
        yield style.paint(f"Fixed {what}.", Tone.GOOD)
        if any(finding.place.path in report.changed for finding in report.remaining):
            yield "Line numbers above are from before the fixes."
    if unsafe := {each.fix for each in fixed if each.fix and not each.fix.is_trusted}:
        fixes, it = counted(len(unsafe), "fix is", "fixes are"), "them" if len(unsafe) > 1 else "it"
        yield style.paint(f"{fixes} unsafe: read the notes on {it} above.", Tone.WARNING)


def _what_is_left(report: Report, style: Style) -> Iterator[str]:
    remaining, unsafe = report.remaining, report.left_as_unsafe
    if bugs := [
        finding for finding in remaining if not (finding.is_warning or finding.is_suspicion)
    ]:
        fate = "crash" if any(each.error for each in bugs) else "train with wrong gradients"
        place = bugs[0].place
        cause = f"the {bugs[0].rule} bug" if len(bugs) == 1 else f"{len(bugs)} bugs, the first"
        cause = harmless(f"{cause} at {document_name(place)}:{place.line}")
        when = "Even with the patch" if report.dry_run else "Even with these fixes"
        text = f"{when}, the program will still {fate}, because of {cause}."
        yield style.paint(
            text if report.changed else f"As it is, the program will {fate}.", Tone.ERROR
        )
    if unsafe:
        yield f"{_have(unsafe)} only an unsafe fix, which may change the training."
    if held_back := [each for each in remaining if each.fix and each not in unsafe]:
        yield f"{_have(held_back)} a fix that was not applied."
    if by_hand := [finding for finding in remaining if finding.fix is None]:
        yield f"{_have(by_hand)} no automatic fix. The notes above say what to do."


def _have(findings: Sequence[Finding]) -> str:
    return f"{_counted(findings)} {'has' if len(findings) == 1 else 'have'}"


def _counted(findings: Sequence[Finding]) -> str:
    warnings = sum(finding.is_warning for finding in findings)
    suspected = sum(finding.is_suspicion and not finding.is_warning for finding in findings)
    counts = {
        "bug": len(findings) - warnings - suspected,
        "suspected bug": suspected,
        "warning": warnings,
    }
    return " and ".join(counted(number, noun) for noun, number in counts.items() if number)
