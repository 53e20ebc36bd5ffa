"""`# autofix: ignore[rule]` and `# autofix: ignore-file[rule]`."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from autofix.model.findings import Finding
from autofix.syntax.dialects.lexing import TokenKind, logical_lines
from autofix.syntax.dialects.marks import CELL_MARK
from autofix.syntax.source import split_lines
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.settings import ALL_RULES, names_rule, require_rules

# What follows a bare `ignore` is checked, so that a slip in the brackets does not ignore all.
_COMMENT = re.compile(
    r"#\s*autofix\s*:\s*ignore(?P<file>-file)?(?:\s*\[(?P<rules>[^\]]*)\]|(?=\s*(?:$|#|--\s)))"
)


class Suppression(NamedTuple):
    lines: range
    rules: frozenset[str]
    line: int = 0
    """The line of the comment itself."""


def is_suppressed(finding: Finding, comments: Iterable[Suppression]) -> bool:
    line, rule = finding.place.line, finding.rule
    return any(line in each.lines and names_rule(each.rules, rule) for each in comments)


def mistyped(text: str) -> Iterator[tuple[int, str]]:
    """For each name in an ignore comment that is no rule's: its line, and what to say."""
    named = [(each.line, name) for each in suppressions(text) for name in each.rules - {ALL_RULES}]
    for line, name in sorted(named):
        try:
            require_rules([name], f"the ignore comment on line {line}")
        except WorkspaceError as error:
            yield line, str(error)


def ignoring(text: str, line: int, rule: str) -> tuple[int, str]:
    """The line above which a comment would silence the rule at `line`, and that comment."""
    return commenting(text, line, [f"autofix: ignore[{rule}]"])


def commenting(
    text: str, line: int, remarks: Iterable[str], *, ipython: bool = False
) -> tuple[int, str]:
    """The first line of the statement at `line`, and the comment lines to put above it."""
    lines = split_lines(text)
    offset = sum(map(len, lines[:line]))
    found = logical_lines(text, ipython=ipython)
    statements = (each for each in found if each[0].kind is not TokenKind.COMMENT)
    start = max((each[0].start for each in statements if each[0].start < offset), default=0)
    first = len(split_lines(text[: start + 1]))
    row = lines[first - 1]
    indent, ending = row[: len(row) - len(row.lstrip(" \t"))], row[len(row.rstrip("\r\n")) :]
    return first, "".join(f"{indent}# {each}{ending or chr(10)}" for each in remarks)


def suppressions(text: str) -> list[Suppression]:
    """A comment covers the statement that it is in or, on a line of its own, the next one."""
    if "autofix" not in text:
        return []
    starts = list(accumulate(map(len, split_lines(text)), initial=0))
    found = []
    waiting: list[tuple[frozenset[str], int]] = []
    for line in logical_lines(text, ipython=CELL_MARK in text):
        for comment in (token for token in line if token.kind is TokenKind.COMMENT):
            for match in _COMMENT.finditer(comment.text):
                names = ALL_RULES if match["rules"] is None else match["rules"]
                rules = frozenset(names.replace(",", " ").split())
                own = bisect_right(starts, comment.start)
                if match["file"]:
                    found.append(Suppression(range(len(starts)), rules, own))
                else:
                    waiting.append((rules, own))
        if line[0].kind is not TokenKind.COMMENT:
            first, last = (
                bisect_right(starts, line[0].start),
                bisect_right(starts, line[-1].end - 1),
            )
            found += [Suppression(range(first, last + 1), *each) for each in waiting]
            waiting = []
    return found
