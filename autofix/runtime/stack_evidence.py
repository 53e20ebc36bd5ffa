"""What the call stacks of a traced run or a crash log tell a repair.

Stacks name lines and no values, so these answers are guesses from the syntax on those lines. A run
also has the stacks at which the graph at fault was built.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from autofix import limits
from autofix.domain.autograd import Action
from autofix.index.scopes import local_names, scope_of
from autofix.model.hazards import Hazard, HazardKind, Retainer, WriteKind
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
    Form,
    Layer,
    Ordering,
    OwnedParameters,
    ParameterHolder,
    RefilledLists,
    Statement,
    SteppedPass,
    Use,
    Variable,
)
from autofix.repair.idioms import called_name, loop_bindings, written_by
from autofix.repair.retain_graph import is_also_overwritten
from autofix.runtime.claims import Claim, TracedGraph
from autofix.runtime.locator import Locator, shared_depth
from autofix.runtime.retention import Retention, bound_by
from autofix.runtime.update_syntax import read_actions, receiver_of, shared_terms, stepping_after
from autofix.syntax.source import Located, Source

_ONE_TENSOR: Form = (Layer.TENSOR,)
_TENSOR_TUPLE: Form = (Layer.TUPLE, Layer.TENSOR)


def context_of(locator: Locator, claim: Claim, others: Iterable[Claim] = ()) -> RepairContext:
    hazards = [each.hazard for each in others]
    evidence = StackEvidence(locator, claim.hazard, claim.retention, claim.graph, hazards)
    return RepairContext(locator.project, claim.hazard, evidence)


@dataclass(eq=False)
class StackEvidence(Evidence):
    locator: Locator
    hazard: Hazard
    retention: Retention | None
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
        """Not those of a package that also hold the write, as no copy there parts the two."""
        around = self.hazard.written if self.hazard.written_in else ()
        calls = (each for each in self.hazard.saved[-limits.SAVING_CALLS :] if each not in around)
        return map(self.locator.syntax, reversed(list(calls)))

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
            read_actions(found[0])
            found[0].actions[found[2]].add(Action.BACKWARD)
        return found

    def _building(self, block: Block) -> dict[ast.stmt, int]:
        """The statements in the block that built the graph at fault, each with its position."""
        path = block.source.path
        places = {each for stack in self.graph.built for each in stack if each.path == path}
        statements = (block.source.statement(self.locator.syntax(each)[1]) for each in places)
        return {each: n for each in statements if (n := block.position(each)) is not None}

    def ordering(self) -> Ordering | None:
        hazard = self.hazard
        if (found := self._common_block(hazard.freed or hazard.written, hazard.backward)) is None:
            return None
        block, write, backward = found
        if hazard.on_weights:
            is_step = hazard.write is WriteKind.STEP
            block.actions[write].add(Action.STEP if is_step else Action.WRITE_WEIGHTS)
        building = self._building(block)
        earlier = frozenset(each for each, position in building.items() if position < write)
        builders = frozenset(building.values())
        return Ordering(block, write, backward, builders, self.graph.is_stepped, earlier)

    def stepped_pass(self) -> SteppedPass | None:
        for source, call in map(self.locator.syntax, self.hazard.backward[-1:]):
            if isinstance(call, ast.Call) and (optimizers := stepping_after(source, call)):
                owned = [OwnedParameters(each, ParameterHolder.OPTIMIZER) for each in optimizers]
                return SteppedPass(Expression(source, call), [owned], has_unseen_parameters=True)
        return None

    def refilled_lists(self) -> Iterator[RefilledLists]:
        if self.retention and self.retention.retainer is Retainer.STORE and self.hazard.backward:
            source, store = self.locator.syntax(self.retention.place)
            appended = (
                e.value for e in source.block(source.statement(store)) if type(e) is ast.Expr
            )
            codes = [receiver_of(each) for each in appended if called_name(each) == "append"]
            for anchor in self._end_of_update(self.retention) if codes else ():
                yield RefilledLists(Statement(source, anchor), codes)

    def early_value(self) -> EarlyValue | None:
        retention = self.retention
        if retention is None or retention.retainer is Retainer.STATE or not self.graph.reused:
            return None
        source, node = self.locator.syntax(retention.place)
        statement, home = source.statement(node), scope_of(source, node)
        block, uses = Block.around(source, statement), []
        read_actions(block)
        for place in (each for each in reversed(self.graph.reused[0]) if each.path == source.path):
            use = self.locator.syntax(place)[1]
            is_home = scope_of(source, use) is home
            hidden = frozenset() if is_home else local_names(source, home) - {"self"}
            uses.append(Use(source.statement(use), is_home, hidden))
        builders = frozenset(self._building(block).values())
        targets = (Expression(source, each) for each in bound_by(statement))
        return next((EarlyValue(each, block, builders, uses) for each in targets), None)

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
        ends = self._end_of_update(retention) if retention.retainer is Retainer.STATE else ()
        for anchor in (*ends, statement):
            for form in forms:
                yield CarriedValues(Statement(source, anchor), [Variable(c, form) for c in codes])

    def _end_of_update(self, retention: Retention) -> Iterator[ast.stmt]:
        """A cut there lets gradients still flow through time within the update."""
        place = retention.place
        passes = [s for s in self.hazard.backward if (s.path, s.scope) == (place.path, place.scope)]
        found = self._common_block((place,), tuple(passes[-1:]))
        if found:
            block, _, backward = found
            yield block.statements[block.ends_of_update(backward)[0]]


def _names_in(node: ast.AST) -> list[str]:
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
