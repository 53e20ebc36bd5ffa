"""The stores that give one network a weight of another, which neither's own code shows."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.lowering import instruction_at
from autofix.dataflow.pointees import PointeeKind, is_weight
from autofix.dataflow.program import Program
from autofix.dataflow.variables import is_self_syntax
from autofix.index.sites import nodes_in
from autofix.syntax.source import Source

_NAMES_OF_WEIGHTS = ("bias", "parameters", "weight")


def shared_memory(program: Program) -> Iterator[Instruction]:
    """The stores such as `a.weight.data = b.weight.data`, after which a step of one moves both."""
    for store in program.named("data", Opcode.SET_ATTRIBUTE):
        target, given = (program.points_to(each, None) for each in store.operands)
        own = {each._replace(name="") for each in target}
        if any(is_weight(each) and each._replace(name="") not in own for each in given):
            yield store


def lent_weights(program: Program, edited: Source) -> list[Instruction]:
    """The stores such as `critic.extra = actor.bias`, after which both list the weight.

    In a file other than the edited one, only a statement that names a weight is looked at.
    """

    def find() -> Iterator[Instruction]:
        mentions = (each for name in _NAMES_OF_WEIGHTS for each in program.syntax_named(name))
        statements = {(s, s.statement(node)): None for s, node in mentions if s is not edited}
        targets = [(s, t) for s, node in statements for t in getattr(node, "targets", ())]
        for source, node in (*((edited, each) for each in nodes_in(edited.tree)), *targets):
            if _is_lending_form(source, node) and program.can_run(source, node):
                store = instruction_at(source, node)
                if store and store.opcode is Opcode.SET_ATTRIBUTE and _lends(program, store):
                    yield store

    return program.remembered(("lent", edited), lambda: list(find()))


def _is_lending_form(source: Source, node: ast.AST) -> bool:
    """The fields that torch's layers have anyway are followed by the points-to analysis."""
    return (
        isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr not in ("bias", "data", "grad", "weight")
        and not is_self_syntax(source, node.value)
    )


def _lends(program: Program, store: Instruction) -> bool:
    given = program.points_to(store.operands[1], None)
    return any(each.kind in (PointeeKind.WEIGHT, PointeeKind.LEAF) for each in given)
