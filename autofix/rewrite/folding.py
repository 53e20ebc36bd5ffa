"""Breaking a statement that an edit has made too long for its file."""

from __future__ import annotations

import ast
import re
from itertools import pairwise

from autofix import limits
from autofix.syntax.source import Source


def folds(before: Source, after: Source) -> dict[int, list[str]]:
    """For each line that has grown too long, the lines that replace it."""
    longest = max(len(each.rstrip()) for each in before.lines)
    width = next((each for each in limits.LINE_LENGTHS if each >= longest), longest)
    found = {}
    for line in (n for n, text in enumerate(after.lines, 1) if len(text.rstrip()) > width):
        statements = [
            each
            for each in after.parents.near(line)
            if isinstance(each, ast.stmt) and each.lineno == line
        ]
        match statements:
            case [ast.Assign(value=value) | ast.Expr(value) | ast.Return(ast.expr() as value)]:
                if statements[0].end_lineno == line and (rows := _fold(after, value, width)):
                    found[line] = rows
    return found


def unfolded(code: str) -> str:
    """A call that `folds` has broken, on one line again."""
    if "#" in code:
        return code
    return re.sub(r"\s*\n\s*", "", re.sub(r",\s*\n\s*", ", ", code))


def _fold(source: Source, value: ast.expr, width: int) -> list[str] | None:
    """Fold a value inside its last brackets, or new ones. A comment stays on the first line."""
    text, (start, end) = source.lines[value.lineno - 1], source.offsets(value)
    head, code = source.text[source.line_starts[value.lineno - 1] : start], source.segment(value)
    rest = text[len(head) + end - start :]
    comment, ending = rest.rstrip("\r\n"), rest[len(rest.rstrip("\r\n")) :]
    if len(head + code) <= width or comment.strip()[:1] not in ("", "#") or not ending:
        return None
    indent = text[: len(text) - len(text.lstrip())]
    inner = indent + ("\t" if "\t" in indent else "    ")
    opening, parts, closing = _brackets(source, value) or ("(", _clauses(source, value), ")")
    joined = " ".join(parts)
    rows = [inner + each for each in ([joined] if len(inner + joined) <= width else parts)]
    return [each + ending for each in (head + opening + comment, *rows, indent + closing)]


def _brackets(source: Source, value: ast.expr) -> tuple[str, list[str], str] | None:
    """Split a value into the text up to its last opening bracket, the pieces, and the closer."""
    start, end = source.offsets(value)
    if isinstance(value, ast.Call) and (value.args or value.keywords):
        inside = source.text.index("(", source.offsets(value.func)[1]) + 1
        given: list[ast.expr] = [*value.args, *(each.value for each in value.keywords)]
        ends = sorted(source.offsets(each)[1] for each in given)[:-1]
        cuts = [inside, *(source.text.index(",", each) + 1 for each in ends), end - 1]
    elif isinstance(value, (ast.List, ast.ListComp, ast.DictComp)):
        cuts = [start + 1, end - 1]
    else:
        return None
    parts = [source.text[a:b].strip() for a, b in pairwise(cuts)]
    return source.text[start : cuts[0]], parts, source.text[end - 1]


def _clauses(source: Source, value: ast.expr) -> list[str]:
    start, end = source.offsets(value)
    cuts = [start, end]
    if isinstance(value, ast.IfExp):
        cuts[1:1] = (
            source.text.index(word, source.offsets(part)[1])
            for word, part in (("if", value.body), ("else", value.test))
        )
    return [source.text[a:b].strip() for a, b in pairwise(cuts)]
