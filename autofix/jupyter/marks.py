"""Comments that mark the unsafe fixes in repaired cells."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict

from autofix.jupyter.inquiry import NOTEBOOK, Inquiry, changed_cells
from autofix.patch.matching import differences
from autofix.syntax.source import split_lines
from autofix.workspace.suppression import commenting

_WIDTH = 80
_PLACE_IN_COPY = re.compile(rf" \({re.escape(NOTEBOOK)}:cell \d+, line \d+\)")


def marked_cells(inquiry: Inquiry) -> list[str]:
    """The repaired cells, with what each unsafe fix changes said above its edit."""
    fixes = (each["fix"] for each in inquiry.report["findings"] if each["fixed"])
    unsafe = {fix["diff"]: fix for fix in fixes if fix["safety"] == "unsafe"}
    marks: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    for diff, fix in unsafe.items():
        # A fix may quote code of several lines, and none of that may leave the comment.
        effect = _PLACE_IN_COPY.sub("", fix["effect"])
        remark = " ".join(f"Unsafe fix by autofix: {fix['summary']} {effect}".split())
        for index, before, after in changed_cells(diff):
            line = _followed(_edited_line(before, after), after, inquiry.cells[index])
            marks[index].append((line, remark))
    return [_commented(text, marks[index]) for index, text in enumerate(inquiry.cells)]


def _rows(text: str) -> list[str]:
    """Without line ends, because a cell's last line gains one when a line is added below it."""
    return [each.rstrip("\r\n") for each in split_lines(text)]


def _edited_line(before: str, after: str) -> int:
    """The index of the first new line of code, or else of the line that follows a deletion."""
    lines = _rows(after)
    changes = differences(_rows(before), lines)
    added = (index for each in changes for index in range(each.new_start, each.new_end))
    return next((i for i in added if lines[i].strip()[:1] not in ("", "#")), changes[0].new_start)


def _followed(line: int, before: str, after: str) -> int:
    """Where a line stands once the later fixes have been made too."""
    moved = line
    for change in differences(_rows(before), _rows(after)):
        if change.old_end <= line:
            moved = line + change.new_end - change.old_end
        elif change.old_start <= line:
            moved = change.new_start
    return moved


def _commented(text: str, marks: list[tuple[int, str]]) -> str:
    lines = split_lines(text)
    for line, remark in marks:
        rows = textwrap.wrap(remark, _WIDTH, break_long_words=False, break_on_hyphens=False)
        first, comment = commenting(text, line + 1, rows, ipython=True)
        lines[first - 1] = comment + lines[first - 1]
    return "".join(lines)
