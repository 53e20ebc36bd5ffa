"""The run that shows a hazard, made again with every expression logged."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from autofix import limits
from autofix.analysis.diagnosis import Diagnosis
from autofix.domain.autograd import Violation
from autofix.domain.graph import Backward, Node, addends, reaching
from autofix.domain.storage import Storage
from autofix.domain.tensors import Tensor
from autofix.domain.trace import Read, Trace
from autofix.domain.values import ProgramPoint
from autofix.interpreter.machine import Machine
from autofix.repair.evidence import Cut, Expression

_ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


@dataclass(eq=False)
class Replay:
    machine: Machine
    trace: Trace
    diagnosis: Diagnosis
    diagnoses: list[Diagnosis]
    """All that the run shows."""

    @property
    def violation(self) -> Violation:
        return self.diagnosis.violations[0]

    @cached_property
    def reads_by_storage(self) -> dict[Storage | None, list[Read]]:
        found: dict[Storage | None, list[Read]] = {}
        for read in self.trace.reads:
            found.setdefault(read.storage, []).append(read)
        return found

    @cached_property
    def faulty(self) -> list[Node]:
        return [each.node for each in self.diagnosis.violations if each.node]

    @cached_property
    def tainted(self) -> set[Node]:
        """The nodes through which the first failing backward pass reaches one at fault."""
        backward = self.violation.backward
        return reaching(backward.visited, self.faulty) if backward else set()

    def has_idle_term(self, backward: Backward) -> bool:
        """Whether a term of this loss alone leads to the fault, and to nothing that a step uses.

        It was written to train something, and keeping the pass out of it would bury that.
        """
        wanted = [*(leaf.node for leaf in backward.used if leaf.node), *backward.asked_for]
        dead = reaching(backward.visited, self.faulty) - reaching(backward.visited, wanted)
        others = (each for each in self.machine.autograd.backwards if each is not backward)
        dead -= {term for each in others for root in each.roots for term in addends(root)}
        return any(term in dead for root in backward.roots for term in addends(root))


def expression_at(point: ProgramPoint) -> Expression:
    assert isinstance(point.node, ast.expr)
    return Expression(point.frame.source, point.node)


def expressions_of(reads: Iterable[Read]) -> list[Expression]:
    """Each once, however often it ran."""
    return list(dict.fromkeys(expression_at(read.point) for read in reads))


def outermost_atoms(expressions: Iterable[Expression]) -> list[Expression]:
    """The names, attributes, items and calls that lie in no other."""
    atoms = [each for each in expressions if isinstance(each.node, _ATOMS)]
    nested = {part for each in atoms for part in ast.walk(each.node) if part is not each.node}
    return [each for each in atoms if each.node not in nested]


def cuts_through(ways: list[list[Expression]]) -> Iterator[Cut]:
    """The first choice for every way into the graph, then the second, and so on."""
    for choice in range(min(limits.DETACH_PLACES, max(map(len, ways), default=0))):
        yield [each[min(choice, len(each) - 1)] for each in ways]


def can_detach(read: Read) -> bool:
    node, source = read.point.node, read.point.frame.source
    if source.is_model or not (isinstance(read.value, Tensor) and read.value.is_tensor):
        return False
    is_loaded = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    parent = source.parents[node]
    is_written = isinstance(getattr(parent, "ctx", None), ast.Store)
    return is_loaded and not is_written and not isinstance(parent, ast.Expr)
