"""The program, with its mutually recursive analyses tied together."""

from __future__ import annotations

import ast

from autofix.dataflow.callers import callers
from autofix.dataflow.instructions import Instruction, Opcode, Procedure
from autofix.dataflow.pointees import CallContext, Placed, Pointee
from autofix.dataflow.points_to import points_to
from autofix.dataflow.program import Program
from autofix.dataflow.uses import uses
from autofix.dataflow.variables import owner_of


class AnalysedProgram(Program):
    def points_to(self, value: Instruction, context: CallContext | None) -> tuple[Pointee, ...]:
        is_global = value.opcode is Opcode.LOAD and isinstance(
            owner_of(value.procedure, value.name).node, ast.Module
        )
        return points_to(
            self, value, None if is_global or value.opcode is Opcode.CONSTANT else context
        )

    def uses(self, value: Instruction, context: CallContext | None) -> tuple[Placed, ...]:
        return uses(self, value, context)

    def callers(self, procedure: Procedure) -> tuple[CallContext | None, ...]:
        return callers(self, procedure)
