"""One line for each finding, as editors and `grep` read them."""

from __future__ import annotations

from autofix.model.findings import Finding
from autofix.report.cells import document_name
from autofix.report.contents import Report
from autofix.report.style import harmless


def render_concise(report: Report) -> str:
    lines = [finding_line(finding, is_written=not report.dry_run) for finding in report.findings]
    lines += [f"{each.path}:1:1: skipped: {each.reason}" for each in report.skipped]
    lines += [f"{each.path}:{each.line}:1: note: {each.text}" for each in report.notes]
    return "".join(f"{harmless(line)}\n" for line in lines)


def finding_line(finding: Finding, *, is_written: bool = False) -> str:
    place, fix = finding.place, finding.fix
    remedy = " [fixed]" if finding.fixed and is_written else f" [{fix.label} fix]" if fix else ""
    where = f"{document_name(place)}:{place.line}:{place.column}"
    return f"{where}: {finding.severity}[{finding.rule}]: {finding.message}{remedy}"
