"""Choosing the entries that are worth running, in waves that each learn from the one before.

First come the functions that hold a backward pass and the forward passes that may write. Then come
a few callers of each of the former, and the modules around those that write to their input.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from autofix import limits
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.records import RunRecord
from autofix.index.call_graph import CallGraph
from autofix.index.function_facts import FunctionFacts

_RETURNS_A_GRAPH = re.compile(
    r"(?:forward(?:_train)?|__call__|(?:\w*_)?(?:loss|losses|criterion)(?:_\w*)?)$"
)
_FRAMEWORK_HOOKS = ("training_step", "compute_loss")


class Schedule:
    def __init__(self, function_facts: Sequence[FunctionFacts], texts: Mapping[str, str]) -> None:
        self._names = CallGraph(function_facts, texts)
        self._updates = [r for r in function_facts if r.has_backward and r.name != "backward"]
        self._routines = function_facts
        self._ranked: dict[FunctionFacts, list[FunctionFacts]] = {}
        self._screened: dict[Entry, list[FunctionFacts]] = {}
        """The forward passes that call each helper which writes."""
        self._issued: set[Entry] = set()

    def waves(self, records: list[RunRecord]) -> Iterator[list[Entry]]:
        """The caller adds each wave's records to the list before it asks for the next."""
        yield self._new([*self._first_wave(), *self._screened])
        for _ in range(limits.CALLER_WAVES):
            wave = self._new([*self._next_callers(records), *self._parents(records)])
            if not wave:
                return
            yield wave

    def _new(self, entries: Iterable[Entry]) -> list[Entry]:
        wave = [entry for entry in dict.fromkeys(entries) if entry not in self._issued]
        self._issued.update(wave)
        return wave

    def _first_wave(self) -> Iterator[Entry]:
        for routine in self._routines:
            if routine.class_name and routine.name in _FRAMEWORK_HOOKS:
                yield from self._with_heirs(routine, Mode.FRAMEWORK)
            elif routine.has_backward and routine.name != "backward":
                # A test that only backpropagates shows nothing that the code under test does not.
                if routine.has_write or not Entry.of(routine, Mode.TRAIN).is_test:
                    yield from self._with_heirs(routine, Mode.TRAIN)
            elif _is_forward(routine) and self._may_write(routine):
                yield from self._with_heirs(routine, Mode.FORWARD)
            elif (
                routine.name == "__init__"
                and (routine.has_flag or routine.has_write)
                and not any(
                    map(_is_forward, self._names.by_owner[routine.path, routine.class_name])
                )
            ):
                yield Entry(routine.path, routine.class_name, "forward", Mode.FORWARD)

    def _with_heirs(self, routine: FunctionFacts, mode: Mode) -> Iterator[Entry]:
        """A base class's method also runs on subclasses, which supply its hooks and its parts."""
        yield Entry.of(routine, mode)
        if routine.class_name is None or (mode is Mode.FORWARD and not routine.has_write):
            return
        pending, count = list(self._names.heirs.get(routine.class_name, ())), 0
        while pending and count < limits.HEIRS:
            path, name = pending.pop(0)
            if name and all(each.name != routine.name for each in self._names.by_owner[path, name]):
                count += 1
                pending += self._names.heirs.get(name, ())
                yield Entry(path, name, routine.name, mode)

    def _may_write(self, routine: FunctionFacts) -> bool:
        if routine.has_write or routine.has_flag:
            return True
        family = self._names.lineage(routine)
        builders = [each for each in family if each.name == "__init__"]
        if any(each.has_flag for each in family) or any(each.has_write for each in builders):
            return True
        if any(map(self._names.has_flag, [routine, *builders])):
            return True
        for builder in builders[:1]:
            names = self._names.called_by(builder)
            helpers = [
                each for name in names for each in self._names.namesakes(name, routine, family)
            ]
            if any(self._names.has_flag(h) or (h.has_write and h in family) for h in helpers):
                return True
        level = [routine]
        for _ in range(2):
            names = set().union(*map(self._names.called_by, level))
            level = [
                each
                for name in sorted(names)
                for each in self._names.namesakes(name, routine, family)
            ]
            if any(each.has_flag or (each.has_write and each.class_name) for each in level):
                return True
            for helper in level:
                if helper.has_write:
                    self._screened.setdefault(Entry.of(helper, Mode.SCREEN), []).append(routine)
        return False

    def _next_callers(self, records: list[RunRecord]) -> Iterator[Entry]:
        reached = {
            update
            for record in records
            if record.sees_updates
            for update in record.updates
            if update[1] != (record.entry.name or "")
        }
        for update in self._updates:
            if (update.path, update.name or "") not in reached and self._names.needs_caller(update):
                if update not in self._ranked:
                    self._ranked[update] = self._names.callers(update)
                waiting = self._ranked[update]
                entries = (
                    Entry.of(caller, Mode.TRAIN)
                    for caller in waiting[: limits.CALLERS_OF_AN_UPDATE]
                )
                yield from [entry for entry in entries if entry not in self._issued][:1]

    def _parents(self, records: list[RunRecord]) -> Iterator[Entry]:
        """A module that writes to its input may spoil what the module around it had saved."""
        for record in records:
            if record.writes_argument:
                yield from (Entry.of(r, Mode.FORWARD) for r in self._screened.get(record.entry, ()))
        for name in dict.fromkeys(r.entry.class_name for r in records if r.writes_argument):
            owners = (
                [(each.path, each.class_name) for each in self._names.mentioning(name)]
                if name
                else []
            )
            for path, owner in list(dict.fromkeys(owners))[: limits.PARENT_MODULES]:
                if owner not in (None, name):
                    yield Entry(path, owner, "forward", Mode.FORWARD)


def _is_forward(routine: FunctionFacts) -> bool:
    name = routine.name or ""
    return bool(_RETURNS_A_GRAPH.match(name)) and (routine.class_name is not None or "loss" in name)
