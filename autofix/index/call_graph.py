"""Who may call whom, through imports and classes. A method of an unknown object goes by name."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from autofix import limits
from autofix.index.catalogue import Catalogue, Owner
from autofix.index.function_facts import FunctionFacts, is_test_file

Caller = tuple[FunctionFacts, str]
"""A function, and the name under which it uses what it calls."""

CALLED_WITH_THEIR_OBJECT = (
    "forward",
    "__call__",
    "__init__",
    "__post_init__",
    "",
    "backward",
    "compute_loss",
)
_TRANSFORM_STEPS = ("_call", "_inverse")
"""What the `__call__` of a transform from `torch.distributions` runs."""
_BUILT_IN_METHODS = frozenset({*dir(dict), *dir(list), *dir(str), *dir(set), "train", "eval", "to"})


class CallGraph:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.lineage, self.subclasses = cache(self._lineage), cache(self._subclasses)
        self.users, self.callers = cache(self._users), cache(self._callers)
        self.scopes = cache(self._scopes)

    def _lineage(self, owner: Owner) -> list[Owner]:
        """The class, and then those of its bases that the project defines."""
        found = [owner]
        for path, name in found:
            for base in self.catalogue.members(path, name)[""].bases:
                if (home := self.catalogue.home(path, base)) and home not in found:
                    found.append(home)
        return found

    def _subclasses(self, owner: Owner) -> list[Owner]:
        found = [owner]
        for each in found:
            found += [
                subclass
                for user, name in self.users(*each)
                if user.name == "" and user.class_name and name in user.bases
                if (subclass := (user.path, user.class_name)) not in found
            ]
            if len(found) > limits.LISTED_SUBCLASSES:
                break
        return found[1:]

    def method(self, owner: Owner, name: str) -> FunctionFacts | None:
        """The class's method of this name, whether its own or inherited."""
        members = (self.catalogue.members(*each) for each in self.lineage(owner))
        return next((each[name] for each in members if name in each), None)

    def _scopes(self, path: str, name: str) -> dict[str, set[str]]:
        """The files that can see a top-level definition, each with the names that it has there."""
        seen, pending = {path: {name, f"'{name}", "globals"}}, [(path, name)]
        for home, own in pending:
            for other, taken, alias in self.catalogue.importers(home, own):
                if taken not in ("", "*", own):
                    continue
                new = alias if taken == own else own
                spellings = seen.setdefault(other, set())
                spellings |= {f".{own}", f"'{own}", f"{alias}.*"} if not taken else {new, f"'{new}"}
                if taken and self.catalogue.defines(other, new):
                    spellings -= {new, f"'{new}"}
                elif taken and (other, new) not in pending and len(pending) < limits.EXPORTERS:
                    pending.append((other, new))
        return seen

    def _users(self, path: str, name: str) -> list[Caller]:
        """The functions that name a top-level function, class or variable."""
        return [
            (function, _as_via(spellings & function.names, name))
            for file, spellings in self.scopes(path, name).items()
            for function in self.catalogue.facts(file).functions
            if not spellings.isdisjoint(function.names)
            if (file, function.class_name or function.name) != (path, name)
            if not _only_lists(function, spellings)
        ]

    def _callers(self, function: FunctionFacts, owner: Owner | None) -> list[Caller]:
        """The function's callers, nearest first and tests last. A method is run on `owner`."""
        found = dict(self._unsorted_callers(function, owner))
        found.pop(function, None)
        return sorted(
            found.items(),
            key=lambda each: (is_test_file(each[0].path), -closeness(each[0].path, function.path)),
        )

    def _unsorted_callers(self, function: FunctionFacts, owner: Owner | None) -> Iterator[Caller]:
        name = function.name
        if name is None:
            for variable in function.flagged_globals:
                yield from self.users(function.path, variable)
            return
        definition = self.catalogue.members(*owner)[""] if owner else function
        if owner is None or name in CALLED_WITH_THEIR_OBJECT:
            yield from self._registry_users(definition)
        if owner is None:
            yield from self.users(function.path, name)
            return
        family = [*self.lineage(owner), *self.subclasses(owner)]
        if name in (*CALLED_WITH_THEIR_OBJECT, *_TRANSFORM_STEPS) or name[:2] == name[-2:] == "__":
            for each in [owner, *self.subclasses(owner)[: limits.SUBCLASSES]]:
                yield from self.users(*each)
            return
        for member in (m for each in family for m in self.catalogue.members(*each).values()):
            if f".{name}" in member.names:
                yield member, name
        files = self.catalogue.files_mentioning(name)
        if name in _BUILT_IN_METHODS or len(files) > limits.NAMESAKE_FILES:
            kin = [owner, *self.subclasses(owner)[: limits.SUBCLASSES]]
            files = [file for each in kin for file in self.scopes(*each)]
        for other in (each for file in files for each in self.catalogue.facts(file).functions):
            if f".{name}" in other.names and not self._means_its_own(other, name):
                yield other, name

    def _registry_users(self, definition: FunctionFacts) -> Iterator[Caller]:
        """The users of a table in which a decorator of the project may enter the definition."""
        for decorator in definition.decorators:
            path, name = self.catalogue.origin(definition.path, decorator)
            functions = self.catalogue.members(path, None)
            if name not in functions:
                users = (
                    self.users(path, name)
                    if None in functions and name in functions[None].names
                    else []
                )
                yield from (each for each in users if decorator not in each[0].decorators)
                continue
            tables = {n for n in functions[name].names & functions[None].names if n.isidentifier()}
            for other in functions.values():
                if other.name not in (None, name) and not tables.isdisjoint(other.names):
                    yield other, min(tables & other.names)

    def _means_its_own(self, function: FunctionFacts, name: str) -> bool:
        calls_base = function.name == name and "super" in function.names
        return calls_base or f"self.{name}" in function.names


def _only_lists(function: FunctionFacts, spellings: set[str]) -> bool:
    """Whether a module has the name only as a string among its exports."""
    is_listing = "__all__" in function.names or function.path.endswith("__init__.py")
    used = spellings & function.names
    return function.name is None and is_listing and all(each[0] == "'" for each in used)


def _as_via(spellings: set[str], name: str) -> str:
    plain = min(spellings).lstrip(".'")
    return plain if plain.isidentifier() else name


def closeness(one: str, other: str) -> int:
    """How many leading parts two paths share."""
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return next((n for n, (mine, theirs) in enumerate(pairs) if mine != theirs), 99)
