"""What the call stacks of a traced run or a crash log tell a repair.

Stacks name lines and no values, so these answers are guesses from the syntax on those lines.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from autofix import limits
from autofix.domain.autograd import Action
from autofix.model.hazards import Hazard, HazardKind, Retainer, WriteKind
from autofix.model.locations import Stack
from autofix.repair.blocks import Block, common_block
from autofix.repair.candidates import RepairContext
from autofix.repair.evidence import (
    Alias,
    CarriedValues,
    Cut,
    Evidence,
    Expression,
    Form,
    Layer,
    Ordering,
    Statement,
    Variable,
)
from autofix.repair.idioms import actions_in, called_name, written_by
from autofix.repair.retain_graph import is_also_overwritten
from autofix.runtime.claims import Claim
from autofix.runtime.locator import Locator, shared_depth
from autofix.runtime.retention import Retention, bound_by
from autofix.syntax.source import Located, Source

_ONE_TENSOR: Form = (Layer.TENSOR,)
_TENSOR_TUPLE: Form = (Layer.TUPLE, Layer.TENSOR)


def context_of(locator: Locator, claim: Claim, others: Iterable[Claim] = ()) -> RepairContext:
    evidence = StackEvidence(
        locator, claim.hazard, claim.retention, [each.hazard for each in others]
    )
    return RepairContext(locator.project, claim.hazard, evidence)


@dataclass(eq=False)
class StackEvidence(Evidence):
    locator: Locator
    hazard: Hazard
    retention: Retention | None
    others: Sequence[Hazard]

    def other_hazards(self) -> Sequence[Hazard]:
        return self.others

    def sources(self) -> Iterable[Source]:
        hazard = self.hazard
        return {self.locator.syntax(each)[0] for each in (*hazard.saved, *hazard.backward)}

    def held_before_write(self) -> Iterator[Alias]:
        for source, node in map(self.locator.syntax, self.hazard.written[-1:]):
            target = written_by(node)
            if target is not None and source.segment(target) != "self":
                yield Alias(Expression(source, target), isinstance(target, ast.Name))

    def _saving_calls(self) -> Iterator[tuple[Source, Located]]:
        return map(self.locator.syntax, reversed(self.hazard.saved[-limits.SAVING_CALLS :]))

    def held_at_save(self) -> Iterator[Expression]:
        """First the operands that are spelt like what is written."""
        written = {_names_in(alias.expression.node)[0] for alias in self.held_before_write()}
        for source, node in self._saving_calls():
            operands = _operands(source, node)
            yield from sorted(operands, key=lambda each: written.isdisjoint(_names_in(each.node)))

    def made_result(self) -> Iterator[Expression]:
        for source, node in self._saving_calls():
            if isinstance(node, ast.Call | ast.BinOp):
                yield Expression(source, node)

    def held_before_conversion(self) -> Iterator[Expression]:
        for source, node in _operands(*self.locator.syntax(self.hazard.blame)):
            yield Expression(source, node)
            if called_name(node) == "cpu":
                yield from _operands(source, node)

    def unused_paths(self) -> Iterator[Cut]:
        """The result of the saving call, and its first uses."""
        hazard = self.hazard
        # Stacks do not show that a gradient is unused, and keeping the graph needs no such guess.
        may_be_kept = hazard.kind is HazardKind.FREED and not is_also_overwritten(
            hazard, self.others
        )
        if may_be_kept or not hazard.saved or not hazard.backward:
            return
        source, node = self.locator.syntax(
            hazard.saved[shared_depth(hazard.saved, hazard.backward)]
        )
        if isinstance(node, ast.Call):
            yield [Expression(source, node)]
        for use in islice(_later_uses(source, node), limits.LATER_USES):
            yield [Expression(source, use)]

    def _common_block(self, first: Stack, second: Stack) -> tuple[Block, int, int] | None:
        """`second` leads to a backward pass, whatever its statement may look like."""
        if not first or not second:
            return None
        depth = shared_depth(first, second)
        source, node = self.locator.syntax(first[depth])
        found = common_block(source, node, self.locator.syntax(second[depth])[1])
        if found:
            _read_actions(found[0])
            found[0].actions[found[2]].add(Action.BACKWARD)
        return found

    def ordering(self) -> Ordering | None:
        hazard = self.hazard
        if (found := self._common_block(hazard.written, hazard.backward)) is None:
            return None
        block, write, backward = found
        if hazard.on_weights:
            is_step = hazard.write is WriteKind.STEP
            block.actions[write].add(Action.STEP if is_step else Action.WRITE_WEIGHTS)
        return Ordering(block, write, backward)

    def stored_values(self, *, nearby: bool) -> Iterator[Cut]:
        """All the members of what is stored, and then each alone, as some may be no tensors."""
        retention = self.retention
        if not nearby or retention is None or retention.retainer is not Retainer.STORE:
            return
        source = self.locator.syntax(retention.place)[0]
        members = [
            Expression(source, each)
            for value in retention.values
            for each in getattr(value, "elts", [value])
            if not isinstance(each, ast.Constant | ast.Starred)
        ]
        yield members
        yield from ([each] for each in members)

    def carried_values(self) -> Iterator[CarriedValues]:
        retention = self.retention
        if retention is None or retention.retainer is Retainer.STORE:
            return
        source, node = self.locator.syntax(retention.place)
        statement = source.statement(node)
        codes = _fed_back(source, statement, retention.values)
        forms = [_ONE_TENSOR, _TENSOR_TUPLE]
        if any(_is_given_a_tuple(source, code) for code in codes):
            forms.reverse()
        for anchor in (*self._end_of_update(retention), statement):
            for form in forms:
                yield CarriedValues(Statement(source, anchor), [Variable(c, form) for c in codes])

    def _end_of_update(self, retention: Retention) -> Iterator[ast.stmt]:
        """A cut there lets gradients still flow through time within the update."""
        place = retention.place
        passes = [s for s in self.hazard.backward if (s.path, s.scope) == (place.path, place.scope)]
        found = self._common_block((place,), tuple(passes[-1:]))
        if found and retention.retainer is Retainer.STATE:
            block, _, backward = found
            yield block.statements[block.ends_of_update(backward)[0]]


def _names_in(node: ast.expr) -> list[str]:
    """Its attributes and variables, outermost first."""
    parts = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return [each.id if isinstance(each, ast.Name) else each.attr for each in parts]


def _operands(source: Source, node: ast.AST) -> list[Expression]:
    """The expressions that may hand a tensor to the operation."""
    given: list[ast.AST | None] = [getattr(node, name, None) for name in ("left", "right", "slice")]
    if isinstance(node, ast.AugAssign):
        given = [node.value]
    elif isinstance(node, ast.Call):
        given = [*node.args, getattr(node.func, "value", None), *(k.value for k in node.keywords)]
    imported = {
        (alias.asname or alias.name).partition(".")[0]
        for alias in ast.walk(source.tree)
        if isinstance(alias, ast.alias)
    }
    return [
        Expression(source, each)
        for each in given
        if isinstance(each, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
        if isinstance(each, ast.Call) or source.segment(each).partition(".")[0] not in imported
        if source.segment(each) != "self"
    ]


def _later_uses(source: Source, node: Located) -> Iterator[ast.expr]:
    """Where the variables that the node's statement binds are handed on."""
    bound = {each.id for each in bound_by(source.statement(node)) if isinstance(each, ast.Name)}
    return (
        each
        for each in ast.walk(source.function(node) or source.tree)
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)
        if each.id in bound and each.lineno > node.lineno
        if not isinstance(source.parents[each], ast.Attribute)
    )


def _read_actions(block: Block) -> None:
    """An optimizer's name stands in for its parameters."""
    scalers: set[str] = set()
    for statement, actions, parameters in zip(
        block.statements, block.actions, block.parameters, strict=True
    ):
        for action, call in actions_in(statement):
            actions.add(action)
            if action in (Action.ZERO, Action.STEP):
                parameters.add(_receiver(call))
    optimizers = {str(name) for each in block.parameters for name in each}
    for position, statement in enumerate(block.statements):
        # Under mixed precision the step is `scaler.step(optimizer)`, and `scaler.update()` follows.
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(owner, "step"), [given])) if (
                ast.unparse(given) in optimizers
            ):
                scalers.add(ast.unparse(owner))
                block.actions[position].add(Action.STEP)
                block.parameters[position].add(ast.unparse(given))
            case ast.Expr(ast.Call(ast.Attribute(owner, "update"))) if (
                ast.unparse(owner) in scalers
            ):
                block.actions[position].add(Action.SCHEDULE)


def _receiver(call: ast.Call) -> str:
    return ast.unparse(getattr(call.func, "value", call.func))


def _fed_back(source: Source, statement: ast.stmt, bound: Sequence[ast.expr]) -> list[str]:
    """What a recurrent call is given and gives back is the state; failing that, its last result."""
    value = getattr(statement, "value", statement)
    read = {source.segment(each) for each in ast.walk(value) if isinstance(each, ast.expr)}
    codes = [source.segment(each) for each in reversed(bound)]
    return [code for code in codes if code in read] or codes[:1]


def _is_given_a_tuple(source: Source, name: str) -> bool:
    return any(
        isinstance(node.value, ast.Tuple) and name in map(source.segment, node.targets)
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Assign)
    )
