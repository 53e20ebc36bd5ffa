"""Splicing edits into a file, and remembering where each line came from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass

from autofix.index.project import Project
from autofix.rewrite.folding import folds
from autofix.syntax.parsing import UnparsableError
from autofix.syntax.source import Located, Source, split_lines


@dataclass(frozen=True)
class Edit:
    """Replace the characters from `start` to `end` of one file."""

    path: str
    start: int
    end: int
    text: str
    lines: tuple[int, ...] = ()
    """The line that each line of a moved text stood on."""


def replace(source: Source, node: Located, text: str) -> Edit:
    return Edit(source.path, *source.offsets(node), text)


def line_at(source: Source, offset: int) -> int:
    return min(bisect_right(source.line_starts, offset), len(source.lines))


def apply_edits(project: Project, edits: Iterable[Edit]) -> Project | None:
    """The edited project, or None when edits overlap or a result does not parse."""
    by_path: dict[str, list[Edit]] = {}
    for edit in dict.fromkeys(edits):
        by_path.setdefault(edit.path, []).append(edit)
    edited = {}
    for path, own in by_path.items():
        source = project.source(path)
        result = source and _spliced(source, sorted(own, key=lambda edit: (edit.start, edit.end)))
        if result is None:
            return None
        edited[path] = result
    return project.edited(edited)


def _spliced(source: Source, edits: list[Edit]) -> Source | None:
    pieces: list[tuple[str, int]] = []
    position = 0
    for edit in [*edits, Edit(source.path, len(source.text), len(source.text), "")]:
        if edit.start < position:
            return None
        first = line_at(source, position)
        pieces += [
            (t, first + n) for n, t in enumerate(split_lines(source.text[position : edit.start]))
        ]
        first, last = line_at(source, edit.start), line_at(source, max(edit.start, edit.end - 1))
        for n, text in enumerate(split_lines(edit.text)):
            pieces.append((text, edit.lines[n] if n < len(edit.lines) else min(first + n, last)))
        position = edit.end
    origins, starts_line = [], True
    for text, line in pieces:
        if starts_line:
            origins.append(source.origin(line))
        starts_line = text.endswith(("\n", "\r"))
    try:
        return _folded(source, Source(source.path, "".join(text for text, _ in pieces), origins))
    except UnparsableError:
        return None


def _folded(before: Source, after: Source) -> Source:
    if not (folded := folds(before, after)):
        return after
    rows = [(row, n) for n, text in enumerate(after.lines, 1) for row in folded.get(n, [text])]
    return Source(after.path, "".join(row for row, _ in rows), [after.origin(n) for _, n in rows])
