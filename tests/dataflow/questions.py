"""Asks the dataflow analysis about small programs. No other module here imports it."""

import ast
from textwrap import dedent

from autofix.dataflow.analysis import AnalysedProgram
from autofix.dataflow.dtypes import Dtypes
from autofix.dataflow.effects import effects_of
from autofix.dataflow.gradients import Staleness, readers
from autofix.dataflow.holders import HolderSearch
from autofix.dataflow.instructions import Opcode, ScopeNode
from autofix.dataflow.lowering import instruction_at, lower, procedure_around
from autofix.dataflow.memo import BoundSpentError, QueryMemo
from autofix.dataflow.pointees import Placed, may_be_same
from autofix.dataflow.solver import Definitions, Liveness
from autofix.index.project import Project

__all__ = ["BoundSpentError", "Opcode", "QueryMemo", "Questions", "ScopeNode", "lower"]

IMPORTS = "import copy, numpy as np, torch, torch.nn as nn, torch.nn.functional as F; "
"""They share the program's first line, so that a line's number is the one that a test shows."""


def with_imports(code):
    return IMPORTS + "pass" + ("" if code.startswith("\n") else "; ") + dedent(code)


class Questions:
    """About `main.py`. A question with no line is about the one that ends in `# here`."""

    def __init__(self, code, files=None):
        self.text = with_imports(code)
        project = Project({"main.py": self.text, **(files or {})})
        self.source = project.source("main.py")
        self.program = AnalysedProgram(project, ["main.py"])
        self.lines = self.text.split("\n")
        self.statements = {
            node.lineno: node for node in ast.walk(self.source.tree) if isinstance(node, ast.stmt)
        }

    def statement(self, line=None):
        if line is None:
            [line] = (n for n, text in enumerate(self.lines, 1) if text.endswith("# here"))
        return self.statements[line]

    def instructions(self, line=None):
        node = self.statement(line)
        procedure = procedure_around(self.source, node)
        return [each for each in procedure.instructions if each.statement is node]

    def value(self, line=None):
        """The instruction of an augmented assignment, or of another statement's expression."""
        node = self.statement(line)
        return instruction_at(self.source, node if isinstance(node, ast.AugAssign) else node.value)

    def marks(self, nodes):
        """The comments on the nodes' lines."""
        return {self.lines[each.lineno - 1].partition("# ")[2] for each in nodes}

    def reaching(self):
        """The marks of the stores that the variable may read."""
        load = self.value()
        return self.marks(e.node for e in Definitions(load.procedure).stores_of.get(load, ()))

    def live(self):
        """The variables that may be read after the statement."""
        last = self.instructions()[-1]
        return {each for each in Liveness(last.procedure).after(last) if isinstance(each, str)}

    def objects(self):
        """The kind of each object that the expression may be, with the mark of where it is made."""
        return {
            " ".join(
                [each.kind.name, *self.marks([each.site.node] if self._is_own(each) else [])]
            ).strip()
            for each in self.program.points_to(self.value(), None)
        }

    def _is_own(self, pointee):
        return pointee.site is not None and pointee.site.procedure.source is self.source

    def may_be_same(self):
        """Whether the two members of the tuple may be one object."""
        ones, others = (self.program.points_to(each, None) for each in self.value().operands)
        assert ones and others
        return any(may_be_same(one, other) for one in ones for other in others)

    def callers(self):
        """The marks of the function's calls, and `unseen` for a caller that is out of sight."""
        found = self.program.callers(lower(self.source, self.statement()))
        calls = [each.call.node for each in found if each]
        return self.marks(calls) | ({"unseen"} if None in found else set())

    def holders(self, line=None):
        """How else the tensor is held that `h += y`, `rows[0] += y` or `h.add_(y)` writes."""
        write, search = self.value(line), HolderSearch(self.program)
        target = write.operands[0]
        if write.opcode is not Opcode.AUGMENT:
            return _holds(search.after(write, target))
        if target.opcode is Opcode.ITEM:
            return _holds(search.of_member(write, target))
        return _holds(search.after(write, target, [target.name]))

    def input_holders(self, line=None):
        """How else the input is held of the layer with an `inplace` flag that the line makes."""
        [made] = (
            each
            for each in self.instructions(line)
            if each.opcode is Opcode.CALL and "inplace" in each.labels
        )
        return _holds(HolderSearch(self.program).of_layer_input(made))

    def may_be_wider(self, line=None):
        """Whether the `y` of `h += y` may have a wider dtype than `h`."""
        target, operand = self.value(line).operands
        return Dtypes(self.program).wider(operand, target) is not None

    def writes(self, line=None):
        """The subjects that the statement may change."""
        effects = effects_of(self.program, self.instructions(line))
        return {each.subject.name for each in effects if each.is_write}

    def gradient_readers(self):
        """The marks of the readers that the gradients of the backward pass may reach."""
        staleness = Staleness(self.program, [Placed(self.value(), None)])
        reached = filter(staleness.reaches, readers(self.program))
        return self.marks(each.where.instruction.node for each in reached)


def _holds(holders):
    return {f"{each.hold.name} {each.name}".strip() for each in holders}
