"""The report for programs. Keys may be added, but never renamed or removed."""

from __future__ import annotations

import json

from autofix.model.findings import Finding, Fix, Place
from autofix.report.cells import CellPlace, diff_in_file
from autofix.report.contents import Report

VERSION = 1

JsonObject = dict[str, object]


def render_json(report: Report) -> str:
    fixes = {fix: _fix(fix) for fix in {finding.fix for finding in report.findings} if fix}
    document: JsonObject = {
        "version": VERSION,
        "findings": [_finding(finding, fixes) for finding in report.findings],
        "skipped": [{"path": entry.path, "reason": entry.reason} for entry in report.skipped],
        "notes": [{"path": note.path, "text": note.text} for note in report.notes],
        "decided": report.examination.decided,
        "unexamined": [
            {**_line(each.place), "reason": each.reason} for each in report.examination.unexamined
        ],
        "hidden": report.hidden,
        "undo": list(report.undo),
        **report.extras,
    }
    if report.base is not None:
        document["base"] = report.base
    # ASCII output survives any terminal, pipe and locale.
    return json.dumps(document, indent=2, ensure_ascii=True) + "\n"


def _finding(finding: Finding, fixes: dict[Fix, JsonObject]) -> JsonObject:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        **_span(finding.place),
        "message": finding.message,
        "why": finding.why,
        "error": finding.error,
        "fingerprint": finding.fingerprint,
        "saved": _place(finding.saved),
        "written": _place(finding.written),
        "backward": _place(finding.backward),
        "fix": fixes[finding.fix] if finding.fix else None,
        "alternatives": [_fix(each) for each in finding.alternatives],
        "fixed": finding.fixed,
        "advice": finding.advice or None,
    }


def _line(place: Place) -> JsonObject:
    cell = {"cell": place.cell} if isinstance(place, CellPlace) else {}
    return {"path": place.path, **cell, "line": place.line}


def _span(place: Place) -> JsonObject:
    return {
        **_line(place),
        "column": place.column,
        "end_line": place.end_line or None,
        "end_column": place.end_column or None,
    }


def _place(place: Place | None) -> JsonObject | None:
    if place is None:
        return None
    via = [_line(call) for call in place.via]
    return {**_span(place), "label": place.label, "via": via}


def _fix(fix: Fix) -> JsonObject:
    diff = "".join(map(diff_in_file, fix.changes))
    return {
        "safety": fix.safety.value,
        "summary": fix.summary,
        "effect": fix.effect,
        "diff": diff,
        "verified": {"steps": fix.verified_steps, "how": fix.check} if fix.verified_steps else None,
    }
