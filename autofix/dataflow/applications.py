"""A summary as it applies to one call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from autofix.dataflow.instructions import Instruction
from autofix.dataflow.regions import (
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
