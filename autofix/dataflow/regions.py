"""Regions of memory, and what is known of them at one point of a function.

A region stands for a tensor with all of its views, or for a container. The latest one that an
instruction has made is kept apart from the older ones, so a list of earlier rounds' results does
not seem to hold this round's.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from autofix.dataflow.instructions import Instruction, Key, Label, keys_match
from autofix.dataflow.solver import Slot


class RegionKind(IntEnum):
    TENSOR = auto()
    CONTAINER = auto()
    OBJECT = auto()
    """Something new that may be a tensor, and may hold tensors."""
    ARGUMENT = auto()
    """What the caller has given for the parameter at the site."""
    CONTENTS = auto()
    """Whatever that argument holds, at any depth."""
    SHARED = auto()
    """Something that the site has read from a field or a global, which still holds it."""


FRESH = (RegionKind.TENSOR, RegionKind.CONTAINER, RegionKind.OBJECT)
FROM_CALLER = (RegionKind.ARGUMENT, RegionKind.CONTENTS)
ALL_PARTS = -1
"""The position that stands for the whole tuple that a `chunk` or a `split` returns."""


class MemoryRegion(NamedTuple):
    kind: RegionKind
    site: Instruction
    number: int = 0
    """The number tells apart the regions that one call makes."""
    is_old: bool = False
    part: tuple[Instruction, int] | None = None
    """The `chunk` or `split`, and the position in its result, if only that part is meant."""

    @property
    def whole(self) -> MemoryRegion:
        return MemoryRegion(*self[:4]) if self.part else self

    def overlaps(self, other: MemoryRegion) -> bool:
        if self.part and other.part and self.part[0] is other.part[0]:
            positions = {self.part[1], other.part[1]}
            if len(positions) == 2 and ALL_PARTS not in positions:
                return False
        return self[:4] == other[:4]


Regions = frozenset[MemoryRegion]
Members = frozenset[tuple[Key, MemoryRegion]]
NO_REGIONS: Regions = frozenset()


@dataclass
class RegionState:
    values: dict[Slot, Regions] = field(default_factory=dict)
    members: dict[MemoryRegion, Members] = field(default_factory=dict)
    escaped: dict[MemoryRegion, Instruction] = field(default_factory=dict)
    """The regions that code outside the function can reach, each with the cause."""
    saved: dict[MemoryRegion, Instruction] = field(default_factory=dict)
    """The regions that a backward pass may need, each with an op that saves it."""
    repeated: dict[MemoryRegion, Instruction] = field(default_factory=dict)
    """The regions that may stand twice in one container, each with the cause."""

    def copy(self) -> RegionState:
        return RegionState(
            {**self.values}, {**self.members}, {**self.escaped}, {**self.saved}, {**self.repeated}
        )

    def joined(self, other: RegionState) -> RegionState:
        result = self.copy()
        for slot, regions in other.values.items():
            result.values[slot] = result.values.get(slot, NO_REGIONS) | regions
        for region, members in other.members.items():
            result.members[region] = result.members.get(region, frozenset()) | members
        result.escaped, result.saved = other.escaped | self.escaped, other.saved | self.saved
        result.repeated = other.repeated | self.repeated
        return result

    def of(self, slot: Slot) -> Regions:
        return self.values.get(slot, NO_REGIONS)

    def contents(self, holders: Iterable[MemoryRegion], key: Key = Label.ANY) -> Regions:
        found: set[MemoryRegion] = set()
        for holder in holders:
            whole = holder.whole
            if members := self.members.get(whole):
                is_any = key is Label.ANY
                found.update([each for label, each in members if is_any or keys_match(label, key)])
            if holder.kind in FROM_CALLER:
                found.add(MemoryRegion(RegionKind.CONTENTS, holder.site))
            elif holder.kind is RegionKind.SHARED:
                found.add(holder)
            elif holder.kind is not RegionKind.TENSOR and whole in self.escaped:
                found.add(MemoryRegion(RegionKind.SHARED, self.escaped[whole]))
        return frozenset(found)

    def reachable(self, roots: Iterable[MemoryRegion]) -> Regions:
        found = new = frozenset(roots)
        while new := self.contents(new) - found:
            found |= new
        return found

    def escape(self, regions: Iterable[MemoryRegion], cause: Instruction) -> None:
        for each in self.reachable(regions):
            self.escaped.setdefault(each.whole, cause)

    def repeat(self, regions: Iterable[MemoryRegion], cause: Instruction) -> None:
        for each in self.reachable(regions):
            self.repeated.setdefault(each.whole, cause)

    def add(self, holders: Regions, key: Key, added: Regions, cause: Instruction) -> None:
        for holder in holders:
            if holder.kind not in FRESH or holder.whole in self.escaped:
                self.escape(added, cause)
            elif holder.kind is not RegionKind.TENSOR and added:
                known = self.members.get(holder.whole, frozenset())
                self.members[holder.whole] = known | {(key, each) for each in added}

    def age(self, site: Instruction) -> None:
        """Note that the site runs again, so that what it made before is no longer the latest."""

        def aged(region: MemoryRegion) -> MemoryRegion:
            is_made_here = region.site is site and region.kind in FRESH
            return region._replace(is_old=True) if is_made_here else region

        for slot, regions in self.values.items():
            if any(each.site is site for each in regions):
                self.values[slot] = frozenset(map(aged, regions))
        members, self.members = self.members, {}
        for holder, held in members.items():
            known = self.members.get(aged(holder), frozenset())
            self.members[aged(holder)] = known | {(key, aged(each)) for key, each in held}
        self.escaped = {aged(each): cause for each, cause in self.escaped.items()}
        self.saved = {aged(each): cause for each, cause in self.saved.items()}
        self.repeated = {aged(each): cause for each, cause in self.repeated.items()}

    def keep_only(self, live: frozenset[Slot]) -> None:
        self.values = {slot: held for slot, held in self.values.items() if held and slot in live}
        known = {each.whole for each in self.reachable(NO_REGIONS.union(*self.values.values()))}
        self.members = {each: held for each, held in self.members.items() if each in known}
        self.escaped = {
            r: c for r, c in self.escaped.items() if r in known or r.kind in FROM_CALLER
        }
        self.saved = {r: c for r, c in self.saved.items() if r in known or r.kind in FROM_CALLER}
        self.repeated = {r: c for r, c in self.repeated.items() if r in known}


class Summary(NamedTuple):
    """What a call does, in terms of its ARGUMENT and CONTENTS regions and the ones it makes."""

    result: Regions = NO_REGIONS
    members: Mapping[MemoryRegion, Members] = {}
    kept: Mapping[MemoryRegion, Instruction] = {}
    written: Regions = NO_REGIONS
    """The regions that may be written. A SHARED one means memory that was not given."""
    saved: Regions = NO_REGIONS
    repeated: Regions = NO_REGIONS
    """The regions that may stand twice in a container of the result."""
