"""Tell the findings that a change introduces from those that it merely moves or edits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from autofix.bot.work_repo import WorkRepo
from autofix.model.findings import Finding, Place
from autofix.patch.build import split_lines
from autofix.patch.matching import LineChange, differences
from autofix.report.cells import CellPlace


def line_in_file(place: Place) -> int:
    return place.line_in_file if isinstance(place, CellPlace) else place.line


def lines_of(content: bytes | None) -> list[str]:
    return split_lines((content or b"").decode(errors="surrogateescape"))


def introduced(
    work_repo: WorkRepo, old: str, before: Sequence[Finding], new: str, after: Sequence[Finding]
) -> list[Finding]:
    """The findings `after`, at the commit `new`, that were not there `before`, at `old`."""
    renames = work_repo.renames(old, new)

    @cache
    def changes(path: str) -> list[LineChange]:
        moved = work_repo.read(new, renames.get(path, path))
        return differences(lines_of(work_repo.read(old, path)), lines_of(moved))

    def is_in_its_place(earlier: Finding, later: Finding) -> bool:
        path = earlier.place.path
        if (earlier.rule, renames.get(path, path)) != (later.rule, later.place.path):
            return False
        return line_in_file(later.place) in _successors(line_in_file(earlier.place), changes(path))

    # The place goes first, as the fingerprints of identical lines depend on their order.
    tests: list[Callable[[Finding, Finding], bool]] = [
        is_in_its_place,
        lambda earlier, later: earlier.fingerprint == later.fingerprint,
    ]
    unmatched, fresh = list(before), list(after)
    for is_same in tests:
        for earlier in list(unmatched):
            if twin := next((later for later in fresh if is_same(earlier, later)), None):
                unmatched.remove(earlier)
                fresh.remove(twin)
    return fresh


def _successors(line: int, changes: Sequence[LineChange]) -> range:
    """Where a line has gone: one line if it is unchanged, else the lines that replace it."""
    shift = 0
    for change in changes:
        if line <= change.old_start:
            break
        if line <= change.old_end:
            return range(change.new_start + 1, change.new_end + 1)
        shift = change.new_end - change.old_end
    return range(line + shift, line + shift + 1)
