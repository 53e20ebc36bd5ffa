"""Where runs start: scripts, whatever leads to a backward pass, and forward passes and losses."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from autofix.analysis.project import top_level
from autofix.analysis.source import Source
from autofix.analysis.syntax import Routine, routines

_RETURNS_A_GRAPH = re.compile(r"forward|__call__$|(?:\w*_)?(?:loss|losses|criterion)(?:_\w*)?$")
_FRAMEWORK_HOOKS = ("training_step", "compute_loss")
_TOO_COMMON = frozenset({"__init__", "forward", "backward", "apply", "get"})
_MOST_HEIRS = 3


class Mode(Enum):
    TRAIN = auto()
    """It leads to a backward pass. A function is called twice, so that carried state shows."""
    FORWARD = auto()
    """What it returns is taken to be backpropagated."""
    FRAMEWORK = auto()
    """A framework's training loop calls it."""
    PROBE = auto()
    """It is run only to see whether a repair changes the values that it computes."""


@dataclass(frozen=True)
class Entry:
    path: str
    class_name: str | None
    name: str | None
    mode: Mode

    @classmethod
    def of(cls, routine: Routine, mode: Mode) -> Entry:
        return cls(routine.source.path, routine.class_name, routine.name, mode)


def find_entries(sources: Iterable[Source]) -> list[Entry]:
    sources = list(sources)
    everything = [routine for source in sources for routine in routines(source)]
    training = _leading_to_backward(everything)
    entries = []
    for routine in everything:
        name = routine.name or ""
        if routine.class_name and name in _FRAMEWORK_HOOKS:
            entries.append(Entry.of(routine, Mode.FRAMEWORK))
        elif routine in training and name != "backward":
            entries.append(Entry.of(routine, Mode.TRAIN))
        elif _RETURNS_A_GRAPH.match(name) and (routine.class_name or "loss" in name):
            entries.append(Entry.of(routine, Mode.FORWARD))
    return list(dict.fromkeys([*entries, *_inherited(sources, everything, entries)]))


def _leading_to_backward(everything: list[Routine]) -> set[Routine]:
    """By name alone: a routine that calls something named like one that does."""
    found = {routine for routine in everything if routine.has_backward}
    latest = found
    while latest:
        names = {each.class_name if each.name == "__init__" else each.name for each in latest}
        wanted = sorted(name for name in names if name and name not in _TOO_COMMON)
        if not wanted:
            break
        # `model.train()` and `totals.update(...)` are everywhere, but so are real trainers'.
        pattern = re.compile(rf"(?<!def )\b(?:{'|'.join(wanted)})\s*[(,)]")
        latest = {r for r in everything if r not in found and pattern.search(r.text)}
        found |= latest
    return found


def _inherited(
    sources: list[Source], everything: list[Routine], entries: list[Entry]
) -> Iterator[Entry]:
    """A base class's method, run on the subclasses that supply its hooks and its parts."""
    heirs: dict[str, list[tuple[str, str]]] = {}
    for source in sources:
        for node in top_level(source.tree.body):
            for base in node.bases if isinstance(node, ast.ClassDef) else ():
                name = getattr(base, "id", None) or getattr(base, "attr", "")
                heirs.setdefault(name, []).append((source.path, getattr(node, "name", "")))
    defined = {(each.source.path, each.class_name, each.name): each for each in everything}
    for entry in entries:
        routine = defined[entry.path, entry.class_name, entry.name]
        if entry.class_name and (routine.has_write or entry.mode is not Mode.FORWARD):
            pending, count = list(heirs.get(entry.class_name, ())), 0
            while pending and count < _MOST_HEIRS:
                path, name = pending.pop(0)
                if (path, name, entry.name) not in defined:
                    count += 1
                    pending += heirs.get(name, ())
                    yield Entry(path, name, entry.name, entry.mode)
