"""What a run or a log tells of the values that carry a graph from one update to the next."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autofix.domain.autograd import Action
from autofix.index.mentions import last_name
from autofix.index.scopes import local_names, scope_of
from autofix.model.hazards import Hazard, Retainer
from autofix.model.locations import Location
from autofix.repair.blocks import Block
from autofix.repair.evidence import (
    CarriedValues,
    Cut,
    EarlyValue,
    Expression,
    Form,
    Layer,
    RefilledLists,
    Statement,
    Use,
    Variable,
)
from autofix.repair.idioms import cache_guard
from autofix.runtime.claims import TracedGraph
from autofix.runtime.locator import Locator
from autofix.runtime.recording import CarriedName
from autofix.runtime.retention import Retention, bound_by
from autofix.runtime.update_syntax import building, read_actions
from autofix.syntax.source import Source

_ONE_TENSOR: Form = (Layer.TENSOR,)
_TENSOR_TUPLE: Form = (Layer.TUPLE, Layer.TENSOR)


@dataclass(frozen=True)
class KeptGraph:
    locator: Locator
    hazard: Hazard
    retention: Retention
    graph: TracedGraph

    def stored_values(self) -> Iterator[Cut]:
        """All the members of what is stored, and then each alone, as some may be no tensors."""
        if self.retention.retainer is Retainer.STORE:
            source = self.locator.syntax(self.retention.place)[0]
            members = [
                Expression(source, each)
                for value in self.retention.values
                for each in getattr(value, "elts", [value])
                if not isinstance(each, ast.Constant | ast.Starred)
            ]
            yield members
            yield from ([each] for each in members)

    def carried_values(self) -> Iterator[CarriedValues]:
        """What may hold the old graph: first what the run saw, then guesses from the syntax."""
        source, node = self.locator.syntax(self.retention.place)
        statement = source.statement(node)
        codes = _fed_back(source, statement, self.retention.values)
        is_state = self.retention.retainer is Retainer.STATE
        for end, holders in self._holders(are_old=bool(cache_guard(source, node))):
            own = [each for each in holders if _last_word(each.path) in map(_last_word, codes)]
            yield from (CarriedValues(end, [*map(_variable, e)]) for e in (own, holders) if e)
        if self.retention.retainer is Retainer.STORE or not codes:
            return
        forms = [_ONE_TENSOR, _TENSOR_TUPLE]
        if any(_is_given_a_tuple(source, code) for code in codes):
            forms.reverse()
        home = self.retention.place.path, self.retention.place.scope
        passes = [each for each in self.hazard.backward if (each.path, each.scope) == home]
        ends = [self._end_of_update(each) for each in passes[-1:] if is_state]
        for anchor in (*ends, Statement(source, statement)):
            for form in forms:
                yield CarriedValues(anchor, [Variable(code, form) for code in codes])

    def refilled_lists(self) -> Iterator[RefilledLists]:
        for end, holders in self._holders(are_old=True):
            if lists := [e.path for e in holders if e.form[0] == "LIST" and "[*]" not in e.path]:
                yield RefilledLists(end, [*lists, *self._siblings(lists)])

    def _siblings(self, lists: list[str]) -> Iterator[str]:
        """The lists that grow beside the first, as rewards do beside log-probabilities."""
        source, store = self.locator.syntax(self.retention.place)
        prefix = lists[0].removesuffix(_last_word(lists[0]))
        for statement in source.block(source.statement(store)):
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name() | ast.Attribute() as e, "append"))):
                    yield from {prefix + last_name(e)} - {*lists}

    def lost_parameter(self) -> Statement | None:
        source, node = self.locator.syntax(self.retention.place)
        statement = source.statement(node)
        calls = (each for each in ast.walk(statement) if isinstance(each, ast.Call))
        return Statement(source, statement) if "Parameter" in map(last_name, calls) else None

    def early_value(self) -> EarlyValue | None:
        if self.retention.retainer is Retainer.STATE or not self.graph.reused:
            return None
        source, node = self.locator.syntax(self.retention.place)
        statement, home = source.statement(node), scope_of(source, node)
        block, uses = Block.around(source, statement), []
        read_actions(block)
        for place in (each for each in reversed(self.graph.reused[0]) if each.path == source.path):
            use = self.locator.syntax(place)[1]
            is_home = scope_of(source, use) is home
            hidden = frozenset() if is_home else local_names(source, home) - {"self"}
            uses.append(Use(source.statement(use), is_home, hidden))
        builders = frozenset(building(self.locator, self.graph.built, block).values())
        targets = (Expression(source, each) for each in bound_by(statement))
        return next((EarlyValue(each, block, builders, uses) for each in targets), None)

    def _holders(self, *, are_old: bool) -> Iterator[tuple[Statement, list[CarriedName]]]:
        """The holders of the graph in each function around the backward pass, innermost first."""
        for level, place in enumerate(reversed(self.hazard.backward)):
            if holders := [
                e for e in self.graph.holders if (e.level, e.is_old) == (level, are_old)
            ]:
                yield self._end_of_update(place), holders

    def _end_of_update(self, backward: Location) -> Statement:
        """A cut there lets gradients still flow through time within the update."""
        source, node = self.locator.syntax(backward)
        block = Block.around(source, statement := source.statement(node))
        read_actions(block)
        block.actions[position := block.statements.index(statement)].add(Action.BACKWARD)
        return Statement(source, block.statements[block.ends_of_update(position)[0]])


def _last_word(code: str) -> str:
    return "".join(re.findall(r"\w+", code)[-1:])


def _variable(holder: CarriedName) -> Variable:
    form = tuple(Layer[each] for each in holder.form)
    members, is_in_list, rest = holder.path.partition("[*]")
    return Variable(rest, form, members_of=members) if is_in_list else Variable(members, form)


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
