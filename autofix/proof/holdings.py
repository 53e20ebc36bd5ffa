"""Which storages an expression or a variable may hold, on any path through a function."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import NamedTuple


class Trait(Flag):
    """What a value may be, besides a contiguous tensor."""

    NONE = 0
    STRIDED = auto()
    VIEW = auto()
    GAPPED = auto()
    """A view that skips or repeats elements, unlike any copy of it."""
    NUMBER = auto()
    MISSING = auto()
    """None."""
    CONTAINER = auto()
    OPAQUE = auto()
    """An object of any class, whose methods are not a tensor's."""
    UNSURE = auto()
    """The source does not show it to be a tensor."""
    OVERLAPPING = auto()
    """A view in which several elements are one."""
    STALE = auto()
    """It would have seen the write, and after the edit it does not."""


VIEWED = Trait.VIEW | Trait.STRIDED | Trait.GAPPED
UNSEEN = Trait.OPAQUE | Trait.UNSURE


class Origin(NamedTuple):
    maker: ast.AST | None
    """The expression that makes the storage, a parameter, or None for what lies outside."""
    is_old: bool = False
    """Whether the maker has run again since."""

    @property
    def is_foreign(self) -> bool:
        return self.maker is None or isinstance(self.maker, ast.arg)


class Region(NamedTuple):
    origin: Origin
    part: tuple[ast.AST, int] | None = None
    """Which of the disjoint pieces that one `chunk` or one loop gives."""

    def overlaps(self, other: Region) -> bool:
        if self.origin != other.origin:
            return self.origin.is_foreign and other.origin.is_foreign
        mine, theirs = self.part, other.part
        return not (mine and theirs and mine[0] is theirs[0] and mine[1] != theirs[1])


@dataclass(frozen=True)
class Holding:
    regions: frozenset[Region] = frozenset()
    traits: Trait = Trait.NONE

    @classmethod
    def made_by(cls, maker: ast.AST | None, traits: Trait = Trait.NONE) -> Holding:
        return cls(frozenset({Region(Origin(maker))}), traits)

    def __or__(self, other: Holding) -> Holding:
        return Holding(self.regions | other.regions, self.traits | other.traits)

    @property
    def origins(self) -> set[Origin]:
        return {region.origin for region in self.regions}

    def overlaps(self, other: Holding) -> bool:
        return any(mine.overlaps(theirs) for mine in self.regions for theirs in other.regions)

    def plus(self, traits: Trait) -> Holding:
        return Holding(self.regions, self.traits | traits)

    def minus(self, traits: Trait) -> Holding:
        return Holding(self.regions, self.traits & ~traits)

    def piece(self, splitter: ast.AST, number: int) -> Holding:
        """A piece of a piece keeps the first name, which is still true of it."""
        pieces = (Region(each.origin, each.part or (splitter, number)) for each in self.regions)
        return Holding(frozenset(pieces), self.traits)

    def next_piece(self, loop: ast.AST) -> Holding:
        """A loop's current member is piece 1, where those to come are piece 0."""
        pieces = (Region(a.origin, (loop, 1)) if a.part == (loop, 0) else a for a in self.regions)
        return Holding(frozenset(pieces), self.traits)


NOTHING = Holding()
NUMBER = Holding(traits=Trait.NUMBER)
MISSING = Holding(traits=Trait.MISSING)
OUTSIDE = Holding.made_by(None, VIEWED | UNSEEN)


def union(holdings: Iterable[Holding]) -> Holding:
    return reduce(or_, holdings, NOTHING)


@dataclass
class Holders:
    """The state at one point of a function, over all the paths that lead there."""

    names: dict[str, Holding] = field(default_factory=dict)
    kept: dict[Origin, ast.AST] = field(default_factory=dict)
    """The storages that something besides the names may hold, and the code that passed them on."""

    def copy(self) -> Holders:
        return Holders(dict(self.names), dict(self.kept))

    def makers(self) -> set[ast.AST]:
        origins = {*self.kept, *union(self.names.values()).origins}
        return {each.maker for each in origins if each.maker and not each.is_old}

    def age(self, maker: ast.AST) -> None:
        """The maker runs again, so what it made before is another storage."""
        new, old = Origin(maker), Origin(maker, is_old=True)
        if new in self.kept:
            self.kept.setdefault(old, self.kept.pop(new))
        for name, holding in self.names.items():
            if any(region.origin == new for region in holding.regions):
                aged = (Region(old, a.part) if a.origin == new else a for a in holding.regions)
                self.names[name] = replace(holding, regions=frozenset(aged))


def joined(*states: Holders | None) -> Holders | None:
    """None stands for a point that no path reaches."""
    live = [each for each in states if each is not None]
    if not live:
        return None
    result = live[0].copy()
    for other in live[1:]:
        result.kept = other.kept | result.kept
        for name, holding in other.names.items():
            if (known := result.names.get(name, NOTHING)) is not holding:
                result.names[name] = known | holding
    return result
