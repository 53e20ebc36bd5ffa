"""The cells that a kernel has run, and those that a repair needs run again."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping, Sequence

from rapidfuzz import fuzz

_SAME_CELL = 80
"""The similarity at which a later cell is taken for another try at one that failed."""
_MAGIC = re.compile(r"^[ \t]*[%!].*\n?", re.MULTILINE)
_OURS = re.compile(r"(?:\s*%(?:autofix|(?:re)?load_ext autofix))+\s*")


def as_run(history: Mapping[int, str], failed: Collection[int]) -> dict[int, str]:
    """By execution count, without the failed ones that were tried again."""
    cells = {n: text for n, text in history.items() if text.strip() and not _OURS.fullmatch(text)}
    return {
        number: text
        for number, text in cells.items()
        if not any(
            later > number
            and (
                other == text
                or (number in failed and fuzz.partial_ratio(text, other) >= _SAME_CELL)
            )
            for later, other in cells.items()
        )
    }


def _names(cell: str) -> tuple[set[str], set[str]]:
    """Those that it reads, and those that it binds."""
    try:
        tree = ast.parse(_MAGIC.sub("", cell))
    except (SyntaxError, ValueError):
        return set(), set()
    read = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}
    bound = {getattr(each, "name", "") for each in tree.body}
    for statement in (each for each in tree.body if not hasattr(each, "name")):
        names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
        bound |= {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return read, bound


def to_run_again(old: Sequence[str], new: Sequence[str]) -> str:
    """The repaired cells, those that built something from them, and the one that failed."""
    chosen, stale = list[str](), set[str]()
    for position, (before, after) in enumerate(zip(old, new, strict=True), 1):
        read, bound = _names(after)
        if before != after or (bound - {""} and read & stale) or position == len(new):
            chosen.append(after if not chosen else re.sub(r"\A\s*%%.*\n", "", after))
            stale |= bound
    return "\n\n".join(each.strip("\n") for each in chosen).removeprefix("%%autofix\n")
