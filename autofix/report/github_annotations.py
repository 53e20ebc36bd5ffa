"""Workflow commands, which GitHub Actions shows as annotations."""

from __future__ import annotations

from autofix.model.findings import Finding
from autofix.report.cells import CellPlace, document_name
from autofix.report.contents import Report
from autofix.report.style import harmless


def render_github(report: Report) -> str:
    lines = [_annotation(finding, report.dry_run) for finding in report.findings]
    for entry in report.skipped:
        lines.append(_command("warning", entry.reason, title="autofix skipped it", file=entry.path))
    for note in report.notes:
        lines.append(_command("notice", note.text, title="autofix", file=note.path))
    return "".join(lines)


def _annotation(finding: Finding, dry_run: bool) -> str:
    place, is_written = finding.place, finding.fixed and not dry_run
    span = {"line": place.line_in_file if isinstance(place, CellPlace) else place.line}
    if place.end_line and not isinstance(place, CellPlace):
        span["endLine"] = place.end_line
        if place.end_line == place.line:  # GitHub refuses columns on several lines
            span |= {"col": place.column, "endColumn": place.end_column}
    rows = [f"{document_name(place)}:{place.line}: {finding.message}"]
    ends = {"Saved": finding.saved, "Written": finding.written, "Backward": finding.backward}
    rows += [f"{name}: {document_name(end)}:{end.line}" for name, end in ends.items() if end]
    if fix := finding.fix:
        rows.append(f"{'Fixed' if is_written else 'Fix'} ({fix.label}): {fix.summary}")
    elif finding.advice:
        rows.append(finding.advice)
    level, text = "notice" if is_written else finding.severity, "\n".join(map(harmless, rows))
    return _command(level, text, title=f"autofix ({finding.rule})", file=place.path, **span)


def _command(level: str, text: str, **properties: str | int) -> str:
    pairs = (
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{level} {','.join(pairs)}::{_escaped(text)}\n"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
