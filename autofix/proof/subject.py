"""What a proof is about: an edit, the hazard that it repairs, and the program before the edit."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from autofix.dataflow.instructions import Instruction
from autofix.dataflow.lowering import instruction_at, procedure_around
from autofix.dataflow.program import Program
from autofix.model.hazards import Hazard
from autofix.model.locations import Location
from autofix.proof.changes import Difference, EditKind
from autofix.syntax.source import Source


class UnreadableError(Exception):
    """The edited code has no single instruction, or the edit is of no known kind."""


@dataclass(frozen=True)
class ProofSubject:
    program: Program
    hazard: Hazard
    differences: Sequence[Difference]

    def of_kind(self, *kinds: EditKind) -> list[Difference]:
        return [each for each in self.differences if each.kind in kinds]

    def calls_at(self, place: Location) -> list[Instruction]:
        """The instructions of the statement at one level of the hazard's stacks."""
        source = self.program.project.source(place.path)
        if source is None:
            return []
        for line in source.lines_from(place.line):
            for node in source.parents.near(line):
                if isinstance(node, ast.Call) and source.origin(node.lineno) == place.line:
                    return instructions_of(source, source.statement(node))
        return []


def instruction_of(source: Source, node: ast.AST) -> Instruction:
    found = instruction_at(source, node)
    if found is None or node in found.procedure.copies:
        raise UnreadableError
    return found


def instructions_of(source: Source, statement: ast.AST) -> list[Instruction]:
    """The instructions of the statement and of the statements inside it, in order."""
    procedure = procedure_around(source, statement)
    if procedure is None:
        return []
    inside = {each for each in ast.walk(statement) if isinstance(each, ast.stmt)}
    return [each for each in procedure.instructions if each.statement in inside]
