"""What the call stacks of a traced run or a crash log tell a repair.

Stacks name lines and no values, so these answers are guesses from the syntax on those lines. A run
also has the stacks at which the graph at fault was built.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from autofix.domain.autograd import Action
from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.model.locations import Stack
from autofix.repair.blocks import Block, common_block
from autofix.repair.candidates import RepairContext
from autofix.repair.evidence import (
    Alias,
    CarriedValues,
    Cut,
    EarlyValue,
    Evidence,
    Expression,
    Ordering,
    OwnedParameters,
    ParameterHolder,
    RefilledLists,
    Statement,
    SteppedPass,
)
from autofix.repair.idioms import called_name, loop_bindings, written_by
from autofix.repair.retain_graph import is_also_overwritten
from autofix.runtime import bounds
from autofix.runtime.carried_values import KeptGraph
from autofix.runtime.claims import Claim, TracedGraph
from autofix.runtime.locator import Locator, shared_depth
from autofix.runtime.retention import bound_by
from autofix.runtime.update_syntax import (
    building,
    read_actions,
    shadowed_fields,
    shared_terms,
    stepping_after,
)
from autofix.syntax.source import Located, Source


def context_of(locator: Locator, claim: Claim, others: Iterable[Claim] = ()) -> RepairContext:
    hazards = [each.hazard for each in others]
    retention = claim.retention
    kept = KeptGraph(locator, claim.hazard, retention, claim.graph) if retention else None
    evidence = StackEvidence(locator, claim.hazard, kept, claim.graph, hazards)
    return RepairContext(locator.project, claim.hazard, evidence)


@dataclass(eq=False)
class StackEvidence(Evidence):
    locator: Locator
    hazard: Hazard
    kept: KeptGraph | None
    graph: TracedGraph
    others: Sequence[Hazard]

    def other_hazards(self) -> Sequence[Hazard]:
        return self.others

    def sources(self) -> Iterable[Source]:
        hazard = self.hazard
        return {self.locator.syntax(each)[0] for each in (*hazard.saved, *hazard.backward)}

    def held_before_write(self) -> Iterator[Alias]:
        written, saved = self.hazard.written, self.hazard.saved
        if self.hazard.written_in and saved[: len(written)] == written:
            return  # The package's call has made the tensor, and was not handed it.
        for source, node in map(self.locator.syntax, written[-1:]):
            target = written_by(node)
            if target is not None and source.segment(target) != "self":
                yield Alias(Expression(source, target), isinstance(target, ast.Name))

    def _saving_calls(self) -> Iterator[tuple[Source, Located]]:
        """The calls that saved, but not a package's that also write, where no copy helps."""
        around = self.hazard.written if self.hazard.written_in else ()
        calls = (each for each in self.hazard.saved[-bounds.SAVING_CALLS :] if each not in around)
        return map(self.locator.syntax, reversed(list(calls)))

    def held_at_save(self) -> Iterator[Expression]:
        """The operands of the saving calls, first those that are named like what is written."""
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

    def iterating_loop(self) -> Statement | None:
        for alias in self.held_before_write():
            source, node = alias.expression
            for loop in (each for each in source.ancestors(node) if isinstance(each, ast.For)):
                rows = (row.id for row, _ in loop_bindings(loop.target, loop.iter))
                if source.segment(node) in rows:
                    return Statement(source, loop)
        return None

    def is_derivative_in_loss(self) -> bool:
        """A derivative by the weights is a step, as in MAML. Any other counts as in the loss."""
        calls = (self.locator.syntax(each)[1] for each in self.hazard.freed[-1:])
        return any(called_name(e) == "grad" and "parameters" not in _names_in(e) for e in calls)

    def is_gradient_handed_on(self) -> bool:
        calls = (self.locator.syntax(each)[1] for each in self.hazard.backward[-1:])
        return any("grad" in _names_in(seed) for e in calls for seed in getattr(e, "args", ())[:1])

    def shared_terms(self) -> Iterable[Expression]:
        order = self.ordering()
        return shared_terms(order.block, order.backward) if order else ()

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
        for use in islice(_later_uses(source, node), bounds.LATER_USES):
            yield [Expression(source, use)]

    def _common_block(self, first: Stack, second: Stack) -> tuple[Block, int, int] | None:
        """`second` leads to a backward pass, whatever its statement may look like."""
        if not first or not second:
            return None
        depth = shared_depth(first, second)
        source, node = self.locator.syntax(first[depth])
        found = common_block(source, node, self.locator.syntax(second[depth])[1])
        if found:
            read_actions(found[0])
            found[0].actions[found[2]].add(Action.BACKWARD)
        return found

    def ordering(self) -> Ordering | None:
        hazard = self.hazard
        if (found := self._common_block(hazard.freed or hazard.written, hazard.backward)) is None:
            return None
        block, write, backward = found
        if hazard.on_weights:
            is_step = hazard.write is WriteKind.STEP
            block.actions[write].add(Action.STEP if is_step else Action.WRITE_WEIGHTS)
        built = building(self.locator, self.graph.built, block)
        earlier = frozenset(each for each, position in built.items() if position < write)
        builders = frozenset(built.values())
        return Ordering(block, write, backward, builders, self.graph.is_stepped, earlier)

    def stepped_pass(self) -> SteppedPass | None:
        for source, call in map(self.locator.syntax, self.hazard.backward[-1:]):
            if isinstance(call, ast.Call) and (optimizers := stepping_after(source, call)):
                owned = [OwnedParameters(each, ParameterHolder.OPTIMIZER) for each in optimizers]
                return SteppedPass(Expression(source, call), [owned], has_unseen_parameters=True)
        return None

    def stale_attributes(self) -> Cut:
        places = dict.fromkeys(each[-1] for each in self.graph.built if each)
        reads = (each for place in places for each in shadowed_fields(*self.locator.syntax(place)))
        return list(dict.fromkeys(reads))

    def stored_values(self, *, nearby: bool) -> Iterable[Cut]:
        return self.kept.stored_values() if self.kept and nearby else ()

    def carried_values(self) -> Iterable[CarriedValues]:
        return self.kept.carried_values() if self.kept else ()

    def refilled_lists(self) -> Iterable[RefilledLists]:
        return self.kept.refilled_lists() if self.kept else ()

    def lost_parameter(self) -> Statement | None:
        return self.kept.lost_parameter() if self.kept else None

    def early_value(self) -> EarlyValue | None:
        return self.kept.early_value() if self.kept else None


def _names_in(node: ast.AST) -> list[str]:
    """The node's attributes and variables, outermost first."""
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
