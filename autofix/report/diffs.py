"""Show changes to a person: a fix inside a report, or a whole patch on a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.model.findings import Change
from autofix.report.cells import NotebookChange, cell_name
from autofix.report.excerpt import LONGEST_LINE, Margin, indent_of
from autofix.report.style import Style, Tone, counted

_LONGEST_PREVIEW = 30
_TONES = {"+": Tone.ADDED, "-": Tone.REMOVED, "@": Tone.HUNK}


def preview(change: Change, margin: Margin, *, whole: bool = False) -> Iterator[str]:
    """A small diff. It has no line numbers, as earlier fixes may have shifted them."""
    if isinstance(change, NotebookChange):
        for cell, before, after in change.cells:
            yield from preview(
                Change(cell_name(change.path, cell), before, after), margin, whole=whole
            )
        return
    from autofix.patch.build import hunks

    rows: list[tuple[str, str] | None] = []
    for hunk in hunks(
        _with_newlines(change.before), _with_newlines(change.after), context=3 if whole else 1
    ):
        if rows:
            rows.append(None)
        rows += [(line.line_type, line.value.rstrip()) for line in hunk if line.line_type in "+- "]
    shown = rows if whole else rows[:_LONGEST_PREVIEW]
    texts = [row[1] for row in shown if row and row[1]]
    indent = min(map(indent_of, texts), default=0)

    yield margin.pointer(":::", change.path)
    for row in shown:
        if row is None:
            yield margin.gap()
            continue
        sign, text = row[0], row[1][indent:]
        if sign == " " and len(text) > LONGEST_LINE:
            text = text[:LONGEST_LINE] + "..."
        yield margin.row(
            margin.style.paint(f"{sign} {text}".rstrip(), _TONES.get(sign, Tone.PLAIN))
        )
    if len(rows) > len(shown):
        yield margin.row(f"({counted(len(rows) - len(shown), 'more line')})")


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
