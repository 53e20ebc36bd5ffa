"""The cells that a kernel has run, and those that a repair needs run again."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping, Sequence

from rapidfuzz import fuzz

from autofix.jupyter.hooked import hooked_cells

_SAME_CELL = 80
"""The similarity at which a later cell is taken for another try at one that failed."""
_MAGIC = re.compile(r"^[ \t]*[%!].*\n?", re.MULTILINE)
_REBUILT = "# This is built anew, as the old one would have its hooks twice.\n"
_OURS = re.compile(r"(?:\s*%(?:autofix|(?:re)?load_ext autofix))+\s*")


def as_run(history: Mapping[int, str], failed: Collection[int]) -> dict[int, str]:
    """The cells by execution count, without the failed ones that were tried again."""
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


def _parsed(cell: str) -> ast.Module:
    try:
        return ast.parse(_MAGIC.sub("", cell))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _names(tree: ast.Module) -> tuple[set[str], set[str]]:
    """The names that a cell reads, and those that it binds."""
    read = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}
    bound = {getattr(each, "name", "") for each in tree.body}
    for statement in (each for each in tree.body if not hasattr(each, "name")):
        names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
        bound |= {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return read, bound


def to_run_again(old: Sequence[str], new: Sequence[str], holders: set[str]) -> str:
    """The repaired cells, those that built something from them, and the one that failed.

    `holders` are the variables that lead to a layer, which may have hooks.
    """
    trees = list(map(_parsed, new))
    hooked = hooked_cells(trees, holders)
    changed = {index for index, pair in enumerate(zip(old, new, strict=True)) if pair[0] != pair[1]}
    chosen = needed = _with_dependents(trees, changed | {len(new) - 1}, hooked)
    while builders := {each for index in chosen for each in hooked.get(index, ())} - chosen:
        chosen = _with_dependents(trees, chosen | builders, hooked)
    rebuilt = {each for index in chosen for each in hooked.get(index, ())} - needed
    texts: list[str] = []
    for index in sorted(chosen):
        text, is_rebuilt = new[index], index in rebuilt
        if texts or is_rebuilt:
            text = re.sub(r"\A\s*%%.*\n", "", text)
        texts.append(_REBUILT * is_rebuilt + text.strip("\n"))
    return "\n\n".join(texts).removeprefix("%%autofix\n")


def _with_dependents(
    trees: Sequence[ast.Module], given: set[int], hooked: Collection[int]
) -> set[int]:
    chosen, stale = set[int](), set[str]()
    for index, tree in enumerate(trees):
        read, bound = _names(tree)
        if index in given or ((bound - {""} or index in hooked) and read & stale):
            chosen.add(index)
            stale |= bound
    return chosen
