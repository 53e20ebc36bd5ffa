"""Change the paths in findings from the engine's names to those that the user should see."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from autofix.model.findings import Finding, Fix, Place


def relocated(findings: Iterable[Finding], rename: Callable[[str], str]) -> list[Finding]:
    def move(place: Place) -> Place:
        return replace(place, path=rename(place.path), via=tuple(map(move, place.via)))

    def move_fix(fix: Fix) -> Fix:
        changes = tuple(replace(change, path=rename(change.path)) for change in fix.changes)
        return replace(fix, changes=changes)

    return [
        replace(
            finding,
            place=move(finding.place),
            saved=finding.saved and move(finding.saved),
            written=finding.written and move(finding.written),
            backward=finding.backward and move(finding.backward),
        ).with_fixes(move_fix)
        for finding in findings
    ]
