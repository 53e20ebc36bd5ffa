"""Show changes to a person: a fix inside a report, or a whole patch on a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.model.findings import Change
from autofix.report.cells import NotebookChange, cell_name
from autofix.report.excerpt import LONGEST_LINE, Margin, indent_of
from autofix.report.style import Style, Tone, counted

_LONGEST_PREVIEW = 30
_MOST_CHANGED_LINES = 3
_TONES = {"+": Tone.ADDED, "-": Tone.REMOVED, "@": Tone.HUNK}
_Row = tuple[str, str] | None
"""A sign and a line of code, or None between two hunks."""


def preview(change: Change, margin: Margin, *, whole: bool = False) -> Iterator[str]:
    """A small diff. It has no line numbers, as earlier fixes may have shifted them."""
    for part in _parts(change):
        rows = _rows(part, context=3 if whole else 1)
        shown = rows if whole else rows[:_LONGEST_PREVIEW]
        yield margin.pointer(":::", part.path)
        yield from _drawn(shown, margin)
        if len(rows) > len(shown):
            yield margin.row(f"({counted(len(rows) - len(shown), 'more line')})")


def changed_lines(change: Change, margin: Margin) -> Iterator[str]:
    """The lines that an edit in one place removes and adds, or nothing if they are many."""
    first, *others = _parts(change)
    rows = _rows(first, context=0)
    if not others and None not in rows and len(rows) <= _MOST_CHANGED_LINES:
        # Only its neighbours show where a new line goes.
        is_insertion = all(row and row[0] == "+" for row in rows)
        yield from _drawn(_rows(first, context=1) if is_insertion else rows, margin)


def _parts(change: Change) -> list[Change]:
    if isinstance(change, NotebookChange) and change.cells:
        return [Change(cell_name(change.path, cell), *texts) for cell, *texts in change.cells]
    return [change]


def _rows(change: Change, context: int) -> list[_Row]:
    from autofix.patch.build import hunks

    rows: list[_Row] = []
    for hunk in hunks(_with_newlines(change.before), _with_newlines(change.after), context=context):
        if rows:
            rows.append(None)
        rows += [(line.line_type, line.value.rstrip()) for line in hunk if line.line_type in "+- "]
    return rows


def _drawn(rows: list[_Row], margin: Margin) -> Iterator[str]:
    indent = min((indent_of(row[1]) for row in rows if row and row[1]), default=0)
    for row in rows:
        if row is None:
            yield margin.gap()
            continue
        sign, text = row[0], row[1][indent:]
        if sign == " " and len(text) > LONGEST_LINE:
            text = text[:LONGEST_LINE] + "..."
        yield margin.row(
            margin.style.paint(f"{sign} {text}".rstrip(), _TONES.get(sign, Tone.PLAIN))
        )


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def patch_for_terminal(patch: bytes, style: Style) -> str:
    """The patch to be read rather than applied: in colour, and with no control characters."""
    rows = []
    for line in patch.decode("utf-8", "backslashreplace").split("\n"):
        is_header = line.startswith(("--- a/", "+++ b/", '--- "a/', '+++ "b/'))
        tone = Tone.STRONG if is_header else _TONES.get(line[:1], Tone.PLAIN)
        rows.append(style.paint(line.removesuffix("\r"), tone))
    return "\n".join(rows)
