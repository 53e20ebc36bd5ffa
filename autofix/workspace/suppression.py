"""`# autofix: ignore[rule]` and `# autofix: ignore-file[rule]`."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from autofix.model.findings import Finding
from autofix.syntax.dialects.lexing import TokenKind, logical_lines
from autofix.syntax.dialects.marks import CELL_MARK
from autofix.syntax.source import split_lines
from autofix.workspace.settings import ALL_RULES, names_rule

# What follows a bare `ignore` is checked, so that a slip in the brackets does not ignore all.
_COMMENT = re.compile(
    r"#\s*autofix\s*:\s*ignore(?P<file>-file)?(?:\s*\[(?P<rules>[^\]]*)\]|(?=\s*(?:$|#|--\s)))"
)


class Suppression(NamedTuple):
    lines: range
    rules: frozenset[str]


def is_suppressed(finding: Finding, comments: Iterable[Suppression]) -> bool:
    line, rule = finding.place.line, finding.rule
    return any(line in each.lines and names_rule(each.rules, rule) for each in comments)


def suppressions(text: str) -> list[Suppression]:
    """A comment covers the statement that it is in or, on a line of its own, the next one."""
    if "autofix" not in text:
        return []
    starts = list(accumulate(map(len, split_lines(text)), initial=0))
    found = []
    waiting: list[frozenset[str]] = []
    for line in logical_lines(text, ipython=CELL_MARK in text):
        for comment in (token for token in line if token.kind is TokenKind.COMMENT):
            for match in _COMMENT.finditer(comment.text):
                names = ALL_RULES if match["rules"] is None else match["rules"]
                rules = frozenset(names.replace(",", " ").split())
                if match["file"]:
                    found.append(Suppression(range(len(starts)), rules))
                else:
                    waiting.append(rules)
        if line[0].kind is not TokenKind.COMMENT:
            first, last = (
                bisect_right(starts, line[0].start),
                bisect_right(starts, line[-1].end - 1),
            )
            found += [Suppression(range(first, last + 1), rules) for rules in waiting]
            waiting = []
    return found
