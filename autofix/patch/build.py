"""Build unified diffs that `git apply` and `patch -p1` take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from os import fsencode

from unidiff.constants import (
    DEV_NULL,
    LINE_TYPE_ADDED,
    LINE_TYPE_CONTEXT,
    LINE_TYPE_NO_NEWLINE,
    LINE_TYPE_REMOVED,
    LINE_VALUE_NO_NEWLINE,
)
from unidiff.patch import Hunk, Line, PatchedFile

from autofix.patch.matching import LineChange, differences

CONTEXT_LINES = 3
_PATH_ESCAPES = {code: f"\\{code:03o}" for code in (*range(0x20), 0x7F)} | {
    ord('"'): '\\"',
    ord("\\"): "\\\\",
}


def diff_bytes(
    path: str, before: bytes | None, after: bytes | None, headings: Sequence[str] = ()
) -> bytes:
    """A patch for the file as it is on disk, whatever its encoding. None stands for no file."""
    # Latin-1 gives each byte a character of its own, so nothing is lost on the way back.
    name = fsencode(path).decode("latin-1")
    old, new = (None if each is None else each.decode("latin-1") for each in (before, after))
    texts = [heading.encode(errors="replace").decode("latin-1") for heading in headings]
    return diff_text(name, old, new, texts).encode("latin-1")


def diff_text(
    path: str, before: str | None, after: str | None, headings: Sequence[str] = ()
) -> str:
    """A patch for decoded text, which is empty when nothing changes."""
    # No `diff --git` line: in a subfolder of a repository, git would silently skip that patch.
    patched = PatchedFile(
        source=DEV_NULL if before is None else _header_path("a/" + path),
        target=DEV_NULL if after is None else _header_path("b/" + path),
    )
    patched.extend(hunks(before or "", after or ""))
    for hunk, heading in zip(patched, headings, strict=False):
        hunk.section_header = heading
    return str(patched)


def hunks(before: str, after: str, context: int = CONTEXT_LINES) -> list[Hunk]:
    old, new = split_lines(before), split_lines(after)
    return [_hunk(group, old, new, context) for group in _grouped(differences(old, new), context)]


def split_lines(text: str) -> list[str]:
    """Split as git does: `str.splitlines` would also split at form feeds and lone CRs."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _header_path(path: str) -> str:
    escaped = path.translate(_PATH_ESCAPES)
    if escaped != path:
        return f'"{escaped}"'
    # GNU patch ends a name at the first space unless a tab follows it.
    return path + "\t" if " " in path else path


def _grouped(found: list[LineChange], context: int) -> list[list[LineChange]]:
    groups: list[list[LineChange]] = []
    for difference in found:
        if groups and difference.old_start - groups[-1][-1].old_end <= 2 * context:
            groups[-1].append(difference)
        else:
            groups.append([difference])
    return groups


def _hunk(group: list[LineChange], old: list[str], new: list[str], context: int) -> Hunk:
    first, last = group[0], group[-1]
    leading, trailing = min(context, first.old_start), min(context, len(old) - last.old_end)
    old_start, new_start = first.old_start - leading, first.new_start - leading
    old_length = last.old_end + trailing - old_start
    new_length = last.new_end + trailing - new_start
    # An empty range is numbered by the line before it.
    hunk = Hunk(old_start + bool(old_length), old_length, new_start + bool(new_length), new_length)

    position = old_start
    for difference in group:
        hunk.extend(_lines(LINE_TYPE_CONTEXT, old[position : difference.old_start]))
        hunk.extend(_lines(LINE_TYPE_REMOVED, old[difference.old_start : difference.old_end]))
        hunk.extend(_lines(LINE_TYPE_ADDED, new[difference.new_start : difference.new_end]))
        position = difference.old_end
    hunk.extend(_lines(LINE_TYPE_CONTEXT, old[position : position + trailing]))
    return hunk


def _lines(line_type: str, texts: Sequence[str]) -> Iterator[Line]:
    for text in texts:
        if text.endswith("\n"):
            yield Line(text, line_type)
        else:
            yield Line(text + "\n", line_type)
            yield Line(LINE_VALUE_NO_NEWLINE + "\n", LINE_TYPE_NO_NEWLINE)
