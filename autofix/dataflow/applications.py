"""A summary as it applies to one call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from autofix.dataflow.instructions import Instruction
from autofix.dataflow.regions import (
    FRESH,
    FROM_CALLER,
    MemoryRegion,
    Summary,
)


class AppliedSummary(NamedTuple):
    """A summary, and the operands of a call that its ARGUMENT regions stand for."""

    summary: Summary
    operands: dict[Instruction, list[tuple[Instruction, bool]]] | None = None
    """The operands of each parameter, each with whether it is spread. A library has none."""
    defaulted: frozenset[Instruction] = frozenset()
    """The parameters that may get a default or a bound value, which other calls get too."""

    def bound(self, symbol: MemoryRegion) -> list[tuple[Instruction, bool]] | None:
        """The operands that a symbol stands for, or None if there is no argument, as for `self`."""
        return [(symbol.site, False)] if self.operands is None else self.operands.get(symbol.site)

    def may_be_shared(self, symbol: MemoryRegion) -> bool:
        """Whether a symbol may stand for something that is no operand of the call."""
        return self.bound(symbol) is None or symbol.site in self.defaulted

    def operands_in(self, symbols: Iterable[MemoryRegion]) -> set[Instruction]:
        given = (each for each in symbols if each.kind in FROM_CALLER)
        return {operand for symbol in given for operand, _ in self.bound(symbol) or ()}

    def passed_on(self) -> set[Instruction]:
        """The operands that the result, or another operand, may hold afterwards."""
        members = self.summary.members
        held = (region for each in members.values() for _, region in each)
        return self.operands_in([*self.summary.result, *members, *held])

    def roles(self) -> dict[MemoryRegion, Hashable]:
        """A distinct key for each region that the call makes, from its places in the result.

        The callees of one call share the regions that have equal keys, which bounds their number.
        So the first member of one callee's tuple is not taken for the second of another's.
        """
        summary = self.summary
        places: dict[MemoryRegion, set[Hashable]] = {}
        held = (pair for members in summary.members.values() for pair in members)
        others = (*summary.result, *summary.members, *summary.kept, *summary.written)
        unplaced = ((None, each) for each in (*others, *summary.saved, *summary.repeated))
        for key, region in (*held, *unplaced):
            if region.kind in FRESH:
                own = places.setdefault(region.whole, set())
                if key is not None or region.part:
                    own.add((key, region.part))
        counts = Counter[Hashable]()
        roles: dict[MemoryRegion, Hashable] = {}
        for region, own in places.items():
            place = region.kind, frozenset(own)
            counts[place] += 1
            roles[region] = place, counts[place]
        return roles
