"""Who may call whom, going by names and text alone."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property

from autofix import limits
from autofix.index.function_facts import FunctionFacts, called_names, has_flag, is_test_name

_TOO_COMMON = frozenset({"__init__", "forward", "backward", "apply", "get", "__call__"})
_TRAIN = re.compile(r"\b(?:(\w++)\.)?train\s*[(,)]")
_IMPORTED = re.compile(r"import (\([^)]*|.*)")
_GLOBAL = re.compile(r"\s*(\w+)\s*[:=]")
_MENTION = re.compile(r"\b(\w++)\s*[(,)]")

Owner = tuple[str, str | None]


class CallGraph:
    def __init__(self, function_facts: Sequence[FunctionFacts], texts: Mapping[str, str]) -> None:
        self.texts = texts
        self.by_path: dict[str, list[FunctionFacts]] = {}
        self.by_owner: dict[Owner, list[FunctionFacts]] = {}
        self._by_name: dict[str | None, list[FunctionFacts]] = {}
        self._builders: dict[str | None, list[FunctionFacts]] = {}
        """The constructors, by the name of their class."""
        self.heirs: dict[str, list[Owner]] = {}
        for routine in function_facts:
            self.by_path.setdefault(routine.path, []).append(routine)
            self._by_name.setdefault(routine.name, []).append(routine)
            if routine.name == "__init__":
                self._builders.setdefault(routine.class_name, []).append(routine)
            members = self.by_owner.setdefault((routine.path, routine.class_name), [])
            members.append(routine)
            for base in routine.bases if len(members) == 1 else ():
                self.heirs.setdefault(base, []).append((routine.path, routine.class_name))
        self._calls: dict[FunctionFacts, set[str]] = {}
        self._mode_setters: dict[FunctionFacts, bool] = {}
        self._mentions: dict[str, list[FunctionFacts]] = {}

    def text(self, routine: FunctionFacts) -> str:
        text = self.texts[routine.path]
        return "".join(text[start:end] for start, end in routine.spans)

    @cached_property
    def _flagged_globals(self) -> re.Pattern[str] | None:
        """Such as `ACTIVATION`, after `ACTIVATION = nn.ReLU(inplace=True)` at the top of a file."""
        statements = [
            self.texts[loose.path][start:end]
            for loose in self._by_name.get(None, ())
            if loose.has_flag
            for start, end in loose.spans
        ]
        names = {
            found[1] for each in statements if has_flag(each) and (found := _GLOBAL.match(each))
        }
        return re.compile(rf"\b(?:{'|'.join(sorted(names))})\b") if names else None

    def has_flag(self, routine: FunctionFacts) -> bool:
        """Whether it asks for an in-place layer, itself or through a global."""
        pattern = self._flagged_globals
        return routine.has_flag or bool(pattern and pattern.search(self.text(routine)))

    def called_by(self, routine: FunctionFacts) -> set[str]:
        """The names that it calls, of those that the project defines."""
        if routine not in self._calls:
            names = called_names(self.text(routine)) - _TOO_COMMON
            self._calls[routine] = {name for name in names if name in self._by_name}
        return self._calls[routine]

    def lineage(self, routine: FunctionFacts) -> list[FunctionFacts]:
        """The methods of its class and of that class's bases, going by name."""
        if routine.class_name is None:
            return []
        members = list(self.by_owner[routine.path, routine.class_name])
        bases = set(routine.bases)
        for _ in range(3):
            found = [each for base in sorted(bases) for each in self._builders.get(base, ())]
            members += found
            bases = {base for each in found for base in each.bases}
            if not bases:
                break
        return members

    def namesakes(
        self, name: str, caller: FunctionFacts, family: list[FunctionFacts]
    ) -> list[FunctionFacts]:
        named = self._by_name.get(name, [])
        near = [each for each in named if each.path == caller.path and not each.class_name]
        near += [each for each in family if each.name == name]
        if near or len(named) > limits.NAMESAKES:
            return near
        if all(each.class_name for each in named) or not self._is_method_of_part(name, caller):
            return named
        return [each for each in named if each.class_name]

    def _is_method_of_part(self, name: str, caller: FunctionFacts) -> bool:
        """Whether the file has the name only as in `self.session.run`, which no import can mean."""
        text = self.texts[caller.path]
        return 0 < text.count(f"{name}(") == len(re.findall(rf"self\.\w+\.{name}\(", text))

    @cached_property
    def _files_by_mention(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path in self.by_path:
            for name in set(_MENTION.findall(self.texts[path])):
                files.setdefault(name, []).append(path)
        return files

    def mentioning(self, name: str) -> list[FunctionFacts]:
        """The functions that call something of this name, or hand it on."""
        if name not in self._mentions:
            pattern = re.compile(rf"{name}(?<!\w{name})(?<!def {name})\s*[(,)]")
            found = self._mentions[name] = []
            is_indexed = len(self._mentions) > limits.SEARCHES_PER_INDEX
            for path in self._files_by_mention.get(name, ()) if is_indexed else self.by_path:
                text, function_facts = self.texts[path], self.by_path[path]
                if name in text and (places := [each.start() for each in pattern.finditer(text)]):
                    found += [each for each in function_facts if _holds_any(each, places)]
        return self._mentions[name]

    def needs_caller(self, update: FunctionFacts) -> bool:
        """A script, a test or a `main()` with its own loop gets nothing from whoever calls it."""
        is_closed = update.name == "main" and self.text(update).startswith("def main():")
        return update.name is not None and not is_closed and not is_test_name(update.name)

    def callers(self, update: FunctionFacts) -> list[FunctionFacts]:
        """By name alone; first the nearby ones that nothing calls in turn, as they see the most."""
        depths, level = {update: 0}, [update]
        tops: set[FunctionFacts] = set()
        for depth in range(1, limits.CALLER_DEPTH + 1):
            above: list[FunctionFacts] = []
            for routine in level:
                name = routine.class_name if routine.name == "__init__" else routine.name
                found = self.mentioning(name) if name and name not in _TOO_COMMON else []
                found = [each for each in found if self._may_call(each, routine)]
                found = found if self.needs_caller(routine) else []
                tops.update([] if found else [routine])
                above += [each for each in found if each not in depths]
            level = sorted(dict.fromkeys(above), key=lambda r: -_closeness(r, update))[
                : limits.CALLERS_A_LEVEL
            ]
            depths.update(dict.fromkeys(level, depth))

        def rank(caller: FunctionFacts) -> tuple[bool, bool, int, bool, int]:
            is_test = "test" in f"{caller.path} {caller.name}"
            names_it = (update.class_name or update.name or "") in self.texts[caller.path]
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

    def _only_sets_modes(self, caller: FunctionFacts) -> bool:
        """Whether each `train` in it is an object's method, as in `model.train()`."""
        if caller not in self._mode_setters:
            imports = " ".join(_IMPORTED.findall(self.texts[caller.path]))
            owners = _TRAIN.findall(self.text(caller))
            self._mode_setters[caller] = all(
                owner and not re.search(rf"\b{owner}\b", imports) for owner in set(owners)
            )
        return self._mode_setters[caller]

    def _may_call(self, caller: FunctionFacts, callee: FunctionFacts) -> bool:
        is_plain = callee.class_name is None
        if is_plain and callee.name == "train" and self._only_sets_modes(caller):
            return False
        if caller.path == callee.path:
            return caller is not callee
        if not is_plain:
            return True
        stem = callee.path.removesuffix(".py").rpartition("/")[2]
        is_shadowed = any(
            each.name == callee.name for each in self.by_owner.get((caller.path, None), ())
        )
        return not is_shadowed and (
            stem in self.texts[caller.path] or "import *" in self.texts[caller.path]
        )


def _holds_any(routine: FunctionFacts, places: list[int]) -> bool:
    return any(
        bisect_left(places, start) < bisect_left(places, end) for start, end in routine.spans
    )


def _closeness(one: FunctionFacts, other: FunctionFacts) -> int:
    """How many leading parts their paths share."""
    pairs = zip(one.path.split("/"), other.path.split("/"), strict=False)
    return next((n for n, (mine, theirs) in enumerate(pairs) if mine != theirs), 99)
