"""Choosing the entries that are worth running, in waves that each learn from the one before.

First come the functions that hold a backward pass and the forward passes that may write. Then come
a few callers of each of the former, and the modules around those that write to their input.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.records import Record
from autofix.analysis.syntax import Routine, called_names, has_flag

_RETURNS_A_GRAPH = re.compile(
    r"(?:forward(?:_train)?|__call__|(?:\w*_)?(?:loss|losses|criterion)(?:_\w*)?)$"
)
_FRAMEWORK_HOOKS = ("training_step", "compute_loss")
_TOO_COMMON = frozenset({"__init__", "forward", "backward", "apply", "get", "__call__"})
_TRAIN = re.compile(r"(?:(\w+)\.)?\btrain\s*[(,)]")
_IMPORTED = re.compile(r"import (\([^)]*|.*)")
_GLOBAL = re.compile(r"\s*(\w+)\s*[:=]")
_MOST_HEIRS = 3
_MOST_NAMESAKES = 4
_MOST_PARENTS = 6
_CALLER_DEPTH = 5
_CALLER_WAVES = 4
_MOST_CALLERS = 3

Owner = tuple[str, str | None]


class Schedule:
    def __init__(self, routines: Sequence[Routine], texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._by_path: dict[str, list[Routine]] = {}
        self._by_owner: dict[Owner, list[Routine]] = {}
        self._by_name: dict[str | None, list[Routine]] = {}
        self._builders: dict[str | None, list[Routine]] = {}
        """The constructors, by the name of their class."""
        self._heirs: dict[str, list[Owner]] = {}
        for routine in routines:
            self._by_path.setdefault(routine.path, []).append(routine)
            self._by_name.setdefault(routine.name, []).append(routine)
            if routine.name == "__init__":
                self._builders.setdefault(routine.class_name, []).append(routine)
            members = self._by_owner.setdefault((routine.path, routine.class_name), [])
            members.append(routine)
            for base in routine.bases if len(members) == 1 else ():
                self._heirs.setdefault(base, []).append((routine.path, routine.class_name))
        self._updates = [r for r in routines if r.has_backward and r.name != "backward"]
        self._routines = routines
        self._calls: dict[Routine, set[str]] = {}
        self._ranked: dict[Routine, list[Routine]] = {}
        self._mentions: dict[str, list[Routine]] = {}
        self._screened: dict[Entry, list[Routine]] = {}
        """The forward passes that call each helper which writes."""
        self._issued: set[Entry] = set()

    def waves(self, records: list[Record]) -> Iterator[list[Entry]]:
        """The caller adds each wave's records to the list before it asks for the next."""
        yield self._new([*self._first_wave(), *self._screened])
        for _ in range(_CALLER_WAVES):
            wave = self._new([*self._next_callers(records), *self._parents(records)])
            if not wave:
                return
            yield wave

    def _needs_caller(self, update: Routine) -> bool:
        """A script, a test or a `main()` with its own loop gets nothing from whoever calls it."""
        is_closed = update.name == "main" and self._text(update).startswith("def main():")
        return (
            update.name is not None and not is_closed and not Entry.of(update, Mode.TRAIN).is_test
        )

    def _new(self, entries: Iterable[Entry]) -> list[Entry]:
        wave = [entry for entry in dict.fromkeys(entries) if entry not in self._issued]
        self._issued.update(wave)
        return wave

    def _text(self, routine: Routine) -> str:
        text = self._texts[routine.path]
        return "".join(text[start:end] for start, end in routine.spans)

    def _called_by(self, routine: Routine) -> set[str]:
        """The names that it calls, of those that the project defines."""
        if routine not in self._calls:
            names = called_names(self._text(routine)) - _TOO_COMMON
            self._calls[routine] = {name for name in names if name in self._by_name}
        return self._calls[routine]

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
                and not any(map(_is_forward, self._by_owner[routine.path, routine.class_name]))
            ):
                yield Entry(routine.path, routine.class_name, "forward", Mode.FORWARD)

    def _with_heirs(self, routine: Routine, mode: Mode) -> Iterator[Entry]:
        """A base class's method also runs on subclasses, which supply its hooks and its parts."""
        yield Entry.of(routine, mode)
        if routine.class_name is None or (mode is Mode.FORWARD and not routine.has_write):
            return
        pending, count = list(self._heirs.get(routine.class_name, ())), 0
        while pending and count < _MOST_HEIRS:
            path, name = pending.pop(0)
            if name and all(each.name != routine.name for each in self._by_owner[path, name]):
                count += 1
                pending += self._heirs.get(name, ())
                yield Entry(path, name, routine.name, mode)

    def _lineage(self, routine: Routine) -> list[Routine]:
        """The methods of its class and of that class's bases, going by name."""
        if routine.class_name is None:
            return []
        members = list(self._by_owner[routine.path, routine.class_name])
        bases = set(routine.bases)
        for _ in range(3):
            found = [each for base in sorted(bases) for each in self._builders.get(base, ())]
            members += found
            bases = {base for each in found for base in each.bases}
            if not bases:
                break
        return members

    def _may_write(self, routine: Routine) -> bool:
        if routine.has_write or routine.has_flag:
            return True
        family = self._lineage(routine)
        builders = [each for each in family if each.name == "__init__"]
        if any(each.has_flag for each in family) or any(each.has_write for each in builders):
            return True
        if self._uses_global_flag(routine, builders[:1]):
            return True
        for builder in builders[:1]:
            names = self._called_by(builder)
            helpers = [each for name in names for each in self._namesakes(name, routine, family)]
            if any(each.has_flag or (each.has_write and each in family) for each in helpers):
                return True
        level = [routine]
        for _ in range(2):
            names = set().union(*map(self._called_by, level))
            level = [
                each for name in sorted(names) for each in self._namesakes(name, routine, family)
            ]
            if any(each.has_flag or (each.has_write and each.class_name) for each in level):
                return True
            for helper in level:
                if helper.has_write:
                    self._screened.setdefault(Entry.of(helper, Mode.SCREEN), []).append(routine)
        return False

    def _uses_global_flag(self, routine: Routine, builders: list[Routine]) -> bool:
        """As with `ACTIVATION = nn.ReLU(inplace=True)` at the top of its file."""
        loose, text = self._by_path[routine.path][-1], self._texts[routine.path]
        statements = [text[start:end] for start, end in loose.spans] if loose.has_flag else []
        names = [
            found[1] for each in statements if has_flag(each) and (found := _GLOBAL.match(each))
        ]
        return any(name in self._text(each) for name in names for each in (routine, *builders))

    def _namesakes(self, name: str, caller: Routine, family: list[Routine]) -> list[Routine]:
        named = self._by_name.get(name, [])
        near = [each for each in named if each.path == caller.path and not each.class_name]
        near += [each for each in family if each.name == name]
        if near or len(named) > _MOST_NAMESAKES:
            return near
        if all(each.class_name for each in named) or not self._is_method_of_part(name, caller):
            return named
        return [each for each in named if each.class_name]

    def _is_method_of_part(self, name: str, caller: Routine) -> bool:
        """Whether the file has the name only as in `self.session.run`, which no import can mean."""
        text = self._texts[caller.path]
        return 0 < text.count(f"{name}(") == len(re.findall(rf"self\.\w+\.{name}\(", text))

    def _mentioning(self, name: str) -> list[Routine]:
        """The routines that call something of this name, or hand it on."""
        if name not in self._mentions:
            pattern = re.compile(rf"{name}(?<!\w{name})(?<!def {name})\s*[(,)]")
            found = self._mentions[name] = []
            for path, routines in self._by_path.items():
                text = self._texts[path]
                if name in text and (places := [each.start() for each in pattern.finditer(text)]):
                    found += [each for each in routines if _holds_any(each, places)]
        return self._mentions[name]

    def _callers(self, update: Routine) -> list[Routine]:
        """By name alone; first the nearby ones that nothing calls in turn, as they see the most."""
        depths, level = {update: 0}, [update]
        tops: set[Routine] = set()
        for depth in range(1, _CALLER_DEPTH + 1):
            above: list[Routine] = []
            for routine in level:
                name = routine.class_name if routine.name == "__init__" else routine.name
                found = self._mentioning(name) if name and name not in _TOO_COMMON else []
                found = [each for each in found if self._may_call(each, routine)]
                found = found if self._needs_caller(routine) else []
                tops.update([] if found else [routine])
                above += [each for each in found if each not in depths]
            level = sorted(dict.fromkeys(above), key=lambda r: -_closeness(r, update))[:20]
            depths.update(dict.fromkeys(level, depth))

        def rank(caller: Routine) -> tuple[bool, bool, int, bool, int]:
            is_test = "test" in f"{caller.path} {caller.name}"
            names_it = (update.class_name or update.name or "") in self._texts[caller.path]
            return (
                is_test,
                caller not in tops,
                -_closeness(caller, update),
                not names_it,
                depths[caller],
            )

        ranked = sorted((each for each in depths if each is not update), key=rank)
        # Should the topmost lose its way, the direct caller may still get there.
        direct = [each for each in ranked[1:] if depths[each] == 1 and "test" not in each.path][:1]
        return list(dict.fromkeys([*ranked[:1], *direct, *ranked[1:]]))

    def _only_sets_modes(self, caller: Routine) -> bool:
        """Whether each `train` in it is an object's method, as in `model.train()`."""
        imported = set(re.findall(r"\w+", " ".join(_IMPORTED.findall(self._texts[caller.path]))))
        return all(owner and owner not in imported for owner in _TRAIN.findall(self._text(caller)))

    def _may_call(self, caller: Routine, callee: Routine) -> bool:
        is_plain = callee.class_name is None
        if is_plain and callee.name == "train" and self._only_sets_modes(caller):
            return False
        if caller.path == callee.path:
            return caller is not callee
        if not is_plain:
            return True
        stem = callee.path.removesuffix(".py").rpartition("/")[2]
        is_shadowed = any(
            each.name == callee.name for each in self._by_owner.get((caller.path, None), ())
        )
        return not is_shadowed and (
            stem in self._texts[caller.path] or "import *" in self._texts[caller.path]
        )

    def _next_callers(self, records: list[Record]) -> Iterator[Entry]:
        reached = {
            update
            for record in records
            if record.sees_updates
            for update in record.updates
            if update[1] != (record.entry.name or "")
        }
        for update in self._updates:
            if (update.path, update.name or "") not in reached and self._needs_caller(update):
                if update not in self._ranked:
                    self._ranked[update] = self._callers(update)
                waiting = self._ranked[update]
                entries = (Entry.of(caller, Mode.TRAIN) for caller in waiting[:_MOST_CALLERS])
                yield from [entry for entry in entries if entry not in self._issued][:1]

    def _parents(self, records: list[Record]) -> Iterator[Entry]:
        """A module that writes to its input may spoil what the module around it had saved."""
        for record in records:
            if record.writes_argument:
                yield from (Entry.of(r, Mode.FORWARD) for r in self._screened.get(record.entry, ()))
        for name in dict.fromkeys(r.entry.class_name for r in records if r.writes_argument):
            owners = (
                [(each.path, each.class_name) for each in self._mentioning(name)] if name else []
            )
            for path, owner in list(dict.fromkeys(owners))[:_MOST_PARENTS]:
                if owner not in (None, name):
                    yield Entry(path, owner, "forward", Mode.FORWARD)


def _holds_any(routine: Routine, places: list[int]) -> bool:
    return any(
        bisect_left(places, start) < bisect_left(places, end) for start, end in routine.spans
    )


def _is_forward(routine: Routine) -> bool:
    name = routine.name or ""
    return bool(_RETURNS_A_GRAPH.match(name)) and (routine.class_name is not None or "loss" in name)


def _closeness(one: Routine, other: Routine) -> int:
    """How many leading parts their paths share."""
    pairs = zip(one.path.split("/"), other.path.split("/"), strict=False)
    return next((n for n, (mine, theirs) in enumerate(pairs) if mine != theirs), 99)
