"""Follows tensors through the statements of one function, along every branch of its source."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass, field

from autofix.backports import TryStar
from autofix.domain.values import Bound, Instance
from autofix.index.mentions import last_name
from autofix.index.scopes import Scope, parameters, scope_of
from autofix.proof.callees import Callees, Effect, Selection
from autofix.proof.holdings import (
    MISSING,
    NUMBER,
    OUTSIDE,
    VIEWED,
    Holders,
    Holding,
    Origin,
    Trait,
    joined,
    union,
)
from autofix.proof.ownership import CopyReport, Ownership
from autofix.proof.sight import called_as
from autofix.syntax.source import FunctionNode, Source


def copy_report(
    callees: Callees, source: Source, operation: ast.AST, operand: ast.expr | None = None
) -> CopyReport:
    """What may notice if a call or an operator gets a copy of an operand, by default its first."""
    scope, copier = scope_of(source, operation), (operation, operand)
    report = _Flow(callees, source, scope, copier).run().report
    if report.original is None:
        report.sharers.append("the code there could not be followed")
        report.users.append(report.sharers[-1])
    # One level of callers is enough for a helper, and cannot go round in a circle.
    given_up = {
        p for p in report.parameters if not operand and _is_given_up(callees, source, scope, p)
    }
    if given_up and given_up == report.parameters:
        report.sharers = _Flow(callees, source, scope, copier).run(given_up).report.sharers
    return report


def _is_given_up(callees: Callees, source: Source, function: Scope, parameter: ast.arg) -> bool:
    """Whether every call of the function is known, and none has another use for this argument."""
    sight = callees.sight
    if (
        not isinstance(function, ast.FunctionDef)
        or function.decorator_list
        or sight.hazard.is_assumed
    ):
        return False
    ordered = [*function.args.posonlyargs, *function.args.args]
    uses = _calls_of(callees, function)
    for home, call in uses:
        seen = sight.coverage.callees.get(call, ()) if call else ()
        if call is None or not seen or any(isinstance(each, ast.Starred) for each in call.args):
            return False
        positions = dict(
            zip(ordered[isinstance(seen[0], (Bound, Instance)) :], call.args, strict=False)
        )
        named = {each.arg: each.value for each in call.keywords}
        argument = positions.get(parameter) or named.get(parameter.arg)
        if argument is None or copy_report(callees, home, call, argument).sharers:
            return False
    return bool(uses)


def _calls_of(callees: Callees, function: ast.FunctionDef) -> list[tuple[Source, ast.Call | None]]:
    """None stands for a use that is no plain call."""
    sight, coverage = callees.sight, callees.sight.coverage
    if function.name != "forward":
        found = () if function.name.startswith("__") else sight.mentions(function.name)
        return [(s, called_as(s, n)) for s, n in found if not isinstance(n, ast.ImportFrom)]
    # It is called by no name, so only runs that have met all the code can list its calls.
    made = {call for one in coverage.runs for call in one.machine.log.calls.get(function, ())}
    calls: list[tuple[Source, ast.Call | None]] = []
    for call in made if callees.trusts_runs else ():
        home = next((each for each in coverage.scopes.values() if call in each.parents), None)
        if home is None or not isinstance(call, ast.Call):
            return []
        is_direct = all(
            callees.runs_only(each, function) for each in coverage.callees.get(call, ())
        )
        calls.append((home, call if is_direct else None))
    return calls


def summarise(callees: Callees, source: Source, function: Scope, skip: int) -> Effect:
    flow = _Flow(callees, source, function, None).run()
    given = parameters(function)
    positional = (
        []
        if isinstance(function, ast.Module)
        else [*function.args.posonlyargs, *function.args.args]
    )

    def selection(origins: set[Origin]) -> Selection:
        found: set[int | str] = set()
        for position, parameter in enumerate(given[skip:]):
            if Origin(parameter) in origins:
                found |= {position, parameter.arg} if parameter in positional else {"*"}
        return frozenset(found)

    elsewhere = {Origin(None), *map(Origin, given[:skip])}
    returned = flow.result.origins
    return Effect(
        keeps=selection(flow.kept),
        writes=selection(flow.written),
        returns=selection(returned),
        is_result_held=not returned.isdisjoint(elsewhere) or flow.returns_kept,
        writes_elsewhere=not flow.written.isdisjoint(elsewhere),
        traits=flow.result.traits,
        passes_numbers=True,
        parts_may_overlap=flow.returns_overlapping,
    )


def _as_given(function: Scope, parameter: ast.arg, maker: ast.AST) -> Holding:
    assert not isinstance(function, ast.Module)
    signature = function.args
    ordered = [*signature.posonlyargs, *signature.args]
    defaults: dict[ast.arg, ast.expr | None] = dict(
        zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
    )
    defaults.update(zip(reversed(ordered), reversed(signature.defaults), strict=False))
    holding, default = Holding.made_by(maker, OUTSIDE.traits), defaults.get(parameter)
    hints = ast.walk(parameter.annotation) if parameter.annotation else ()
    if any(last_name(each) in ("int", "float") for each in hints):
        holding |= NUMBER
    if isinstance(default, ast.Constant):
        return holding | (MISSING if default.value is None else NUMBER)
    return holding | OUTSIDE if default else holding  # all calls share a default


@dataclass
class _Exits:
    breaks: list[Holders] = field(default_factory=list)
    continues: list[Holders] = field(default_factory=list)


class _Flow(Ownership):
    def run(self, given_up: Collection[ast.arg] = ()) -> _Flow:
        """No caller has another use for the parameters that are `given_up`."""
        self.returns_kept = self.returns_overlapping = False
        self._loops: list[_Exits] = []
        self._tried: list[list[Holders]] = []
        """For each `try` around the current point, the states in which it may be left."""
        for parameter in parameters(self.scope):
            maker = ast.Pass() if parameter in given_up else parameter
            self.bind(parameter.arg, _as_given(self.scope, parameter, maker), self.scope)
        if isinstance(self.scope, ast.Lambda):
            self._return(self.scope.body)
        else:
            self._block(self.scope.body, self.state)
        return self

    def _block(self, block: list[ast.stmt], state: Holders | None) -> Holders | None:
        state = state and state.copy()
        for statement in block:
            if state is None:
                break
            self.state = state
            state = self._statement(statement)
            for exits in self._tried:
                exits.append(self.state.copy())
        return state

    def _statement(self, node: ast.stmt) -> Holders | None:
        match node:
            case ast.Assign(targets, value):
                self._assign_all(targets, value, node)
            case ast.AnnAssign(target, _, value) if value:
                self._assign_all([target], value, node)
            case ast.AugAssign():
                self._augment(node)
            case ast.Return(value):
                return self._return(value) if value else None
            case ast.If(test, body, orelse):
                self.value(test)
                start = self.state
                return joined(self._block(body, start), self._block(orelse, start))
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for item in items:
                    self.keep(self.value(item.context_expr), item.context_expr)
                    if item.optional_vars:
                        self._assign(item.optional_vars, OUTSIDE, node)
                # `suppress` goes on after the block, from wherever in it an error arose.
                is_caught = any(last_name(each.context_expr) == "suppress" for each in items)
                return joined(*self._attempt(body)) if is_caught else self._block(body, self.state)
            case ast.Try() | TryStar():
                return self._try(node)
            case ast.Match(subject, cases):
                self.keep(self.value(subject), subject)
                for pattern in (each for case in cases for each in ast.walk(case.pattern)):
                    self.state.names.pop(getattr(pattern, "name", None) or "", None)
                self.operands(case.guard for case in cases if case.guard)
                start = self.state
                return joined(start, *(self._block(case.body, start) for case in cases))
            case ast.Break() | ast.Continue() if self._loops:
                exits = self._loops[-1]
                (exits.breaks if isinstance(node, ast.Break) else exits.continues).append(
                    self.state
                )
                return None
            case ast.Delete(targets):
                for deleted in targets:
                    self.state.names.pop(getattr(deleted, "id", ""), None)
            case _ if not isinstance(node, (FunctionNode, ast.ClassDef)):
                parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
                held = union(self.operands(parts))
                if isinstance(node, ast.Raise):
                    self.keep(held, node)
                    return None
        return self.state

    def _return(self, value: ast.expr) -> Holders | None:
        holding = self.value(value)
        self.use(holding, value)
        self.result |= holding
        self.returns_overlapping |= value not in self.disjoint
        self.returns_kept |= not holding.origins.isdisjoint(self.state.kept)
        return None

    def _assign_all(self, targets: list[ast.expr], value: ast.expr, node: ast.stmt) -> None:
        target = targets[0]
        if isinstance(target, ast.Tuple) and len(targets) == 1 and not _has_star(target):
            if isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts):
                pieces = self.operands(value.elts)
            else:
                whole, numbers = self.value(value), range(len(target.elts))
                pieces = [
                    whole.piece(value, n) if value in self.disjoint else whole for n in numbers
                ]
                pieces = [each.plus(Trait.STRIDED) for each in pieces]
            for inner, piece in zip(target.elts, pieces, strict=True):
                self._assign(inner, piece, node)
        else:
            holding = self.value(value)
            for each in targets:
                self._assign(each, holding, node)

    def _assign(self, target: ast.expr, holding: Holding, node: ast.AST) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, holding, node)
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._assign(part, holding.plus(Trait.STRIDED), node)
            case ast.Starred(inner):
                self._assign(inner, holding.plus(Trait.CONTAINER), node)
            case ast.Subscript(owner, key):
                container, index = self.operands([owner, key])
                self.write(container, node)
                if container.traits & (Trait.OPAQUE | Trait.CONTAINER):
                    self.keep(holding | index, node)
                    self._grow(owner, holding)
            case ast.Attribute(owner, name):
                held = self.value(owner)
                if name != "requires_grad":
                    self.keep(holding | held, node)

    def _grow(self, container: ast.expr, member: Holding) -> None:
        if isinstance(container, ast.Name) and container.id in self.state.names:
            self.state.names[container.id] |= member

    def _augment(self, node: ast.AugAssign) -> None:
        target, operand = self.operands([node.target, node.value])
        self.write(target, node)
        is_known = not target.traits & Trait.OPAQUE or Trait.NUMBER in target.traits
        if Trait.CONTAINER in (target | operand).traits or not is_known:
            self.keep(operand, node)
            self._grow(node.target, operand)
        if Trait.NUMBER in target.traits and isinstance(node.target, ast.Name):
            # A number is replaced, where a tensor is written.
            self.state.names[node.target.id] = target | self.new(
                node, operand.traits & Trait.STRIDED
            )

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> Holders | None:
        rest = f"<rest {id(node)}>"
        if not isinstance(node, ast.While):
            target, iterable = self._without_counter(node.target, node.iter)
            members = self.value(iterable)
            self.use(members, iterable)
            # A tensor's rows, like its chunks, do not overlap.
            is_disjoint = iterable in self.disjoint or self.callees.sight.is_always_tensor(iterable)
            self.state.names[rest] = members.piece(node, 0) if is_disjoint else members
        exits, start = _Exits(), self.state
        inside = {each for statement in node.body for each in ast.walk(statement)}
        self._loops.append(exits)
        while True:
            self.state = start.copy()
            # A maker in an arm that this round skips has made an older tensor all the same.
            for maker in inside & self.state.makers():
                self.state.age(maker)
            if isinstance(node, ast.While):
                self.value(node.test)
            else:
                member = self.read(rest, iterable).plus(VIEWED)
                self._assign(node.target, NUMBER, iterable)
                self._assign(target, member.next_piece(node), iterable)
            entered = self.state
            again = joined(start, self._block(node.body, entered), *exits.continues)
            assert again is not None
            if again.names == start.names and again.kept.keys() == start.kept.keys():
                break
            start = again
        self._loops.pop()
        end = joined(self._block(node.orelse, joined(start, entered)), *exits.breaks)
        if end is not None:
            end.names.pop(rest, None)
        return end

    def _without_counter(self, target: ast.expr, iterable: ast.expr) -> tuple[ast.expr, ast.expr]:
        match target, iterable:
            case ast.Tuple([ast.Name(), member]), ast.Call(ast.Name("enumerate"), [members, *_]):
                return member, members
        return target, iterable

    def _attempt(self, block: list[ast.stmt]) -> tuple[Holders | None, Holders | None]:
        """The state at the block's end, and that at an error anywhere in it."""
        self._tried.append([self.state.copy()])
        end = self._block(block, self.state)
        return end, joined(*self._tried.pop())

    def _try(self, node: ast.Try | TryStar) -> Holders | None:
        self._tried.append([self.state.copy()])
        end, failed = self._attempt(node.body)
        ends = [self._block(handler.body, failed) for handler in node.handlers]
        end = joined(self._block(node.orelse, end), *ends)
        anywhere = joined(*self._tried.pop())
        if not node.finalbody:
            return end
        # The last block also runs on the way out, after which a `break` or a handler goes on.
        leaving = self._block(node.finalbody, anywhere)
        return end and joined(self._block(node.finalbody, end), leaving)


def _has_star(target: ast.Tuple) -> bool:
    return any(isinstance(each, ast.Starred) for each in target.elts)
