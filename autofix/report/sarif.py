"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from autofix import __version__
from autofix.model.findings import Change, Finding, Fix, Place
from autofix.patch.lineage import Lineage
from autofix.patch.matching import differences
from autofix.report.cells import CellPlace, in_file, quotes_outputs
from autofix.report.contents import Report
from autofix.report.json_format import JsonObject
from autofix.rule import load_rules
from autofix.syntax.source import split_lines


def render_sarif(report: Report) -> str:
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.summary},
            "help": {"text": rule.page, "markdown": rule.page},
        }
        for rule in load_rules()
    ]
    notifications = [
        _notification("warning", s.path, f"skipped: {s.reason}") for s in report.skipped
    ]
    notifications += [_notification("note", note.path, note.text) for note in report.notes]
    run: JsonObject = {
        "tool": {"driver": {"name": "autofix", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [_result(finding, report) for finding in report.findings],
    }
    if report.base is not None:
        run["originalUriBaseIds"] = {
            "%SRCROOT%": {"uri": Path(report.base).as_uri().rstrip("/") + "/"}
        }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _notification(level: str, path: str, text: str) -> JsonObject:
    location = {"physicalLocation": {"artifactLocation": _artifact(path)}}
    return {"level": level, "message": _message(text), "locations": [location]}


def _result(finding: Finding, report: Report) -> JsonObject:
    named = {"saved": finding.saved, "written": finding.written, "backward": finding.backward}
    ends = {name: place for name, place in named.items() if place}
    fix = finding.fix
    remedy = f"Fix ({fix.label}): {fix.summary} {fix.effect}" if fix else finding.advice
    text = _message(f"{finding.message}. {finding.why} {remedy}".strip())
    # GitHub shows a related location only if the message links to it.
    links = " ".join(f"[{name}]({number})" for number, name in enumerate(ends, 1))
    result: JsonObject = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": f"{text['text']} {links}".strip()},
        "locations": [_location(finding.place)],
        "relatedLocations": [
            {"id": number, **_location(place), "message": _message(f"{name}: {place.label}")}
            for number, (name, place) in enumerate(ends.items(), 1)
        ],
        "partialFingerprints": {"autofix/v1": finding.fingerprint},
        "properties": {"fixed": finding.fixed and not report.dry_run},
    }
    if ends:
        result["codeFlows"] = [{"threadFlows": [{"locations": list(_flow(ends))}]}]
    if fix and (described := _fix(fix, report.sources)):
        result["fixes"] = [described]
    return result


def _flow(ends: Mapping[str, Place]) -> Iterator[JsonObject]:
    for name, end in ends.items():
        for depth, place in enumerate((*end.via, end)):
            text = (place.label or name) if place is end else "through this call"
            yield {
                "location": {**_location(place), "message": _message(text)},
                "nestingLevel": depth,
            }


def _message(text: str) -> JsonObject:
    # In SARIF's plain text, `[text](target)` is a link.
    return {"text": text.replace("](", "\\](")}


def _artifact(path: str) -> JsonObject:
    return {"uri": quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"}


def _location(place: Place) -> JsonObject:
    region = {"startLine": place.line, "startColumn": place.column}
    extra: JsonObject = {}
    if isinstance(place, CellPlace):
        region = {
            "startLine": place.line_in_file,
            "startColumn": 1,
            "endLine": place.line_in_file,
            "endColumn": 2,
        }
        extra = {"properties": {"cell": place.cell, "line": place.line}}
    elif place.end_line:
        region |= {"endLine": place.end_line, "endColumn": place.end_column}
    else:
        region |= {"endLine": place.line, "endColumn": place.column + 1}
    return {
        "physicalLocation": {"artifactLocation": _artifact(place.path), "region": region},
        **extra,
    }


def _fix(fix: Fix, originals: Mapping[str, str]) -> JsonObject | None:
    """A fix in SARIF, or None if it edits lines that an earlier one wrote."""
    changes = []
    for change in fix.changes:
        replacements = _replacements(change, originals)
        if not replacements:
            return None
        changes.append({"artifactLocation": _artifact(change.path), "replacements": replacements})
    description, properties = _message(fix.summary), {"safety": fix.safety.value}
    return {"description": description, "artifactChanges": changes, "properties": properties}


def _replacements(change: Change, originals: Mapping[str, str]) -> list[JsonObject]:
    whole = in_file(change)
    original = originals.get(whole.path, whole.before)
    lines, before, after = map(split_lines, (original, whole.before, whole.after))
    lineage = Lineage(lines)
    lineage.advance(before)
    replacements: list[JsonObject] = []
    for start, end, new_start, new_end in differences(before, after):
        first, last = lineage.span(start, end)
        if not all(lineage.is_original[start:end]) or last - first != end - start:
            return []
        if quotes_outputs(change, sum(map(len, after[new_start:new_end]))):
            return []
        region = dict(zip(("startLine", "startColumn"), _position(lines, first), strict=True))
        region.update(zip(("endLine", "endColumn"), _position(lines, last), strict=True))
        content = {"text": "".join(after[new_start:new_end])}
        replacements.append({"deletedRegion": region, "insertedContent": content})
    return replacements


def _position(lines: list[str], index: int) -> tuple[int, int]:
    """The line and column just after the first `index` lines."""
    if index and not lines[index - 1].endswith(("\n", "\r")):
        return index, len(lines[index - 1]) + 1
    return index + 1, 1
