"""Working out from one run what a plan must change to reach a piece of syntax."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

from autofix import limits
from autofix.index.function_facts import top_level_parts
from autofix.index.mentions import last_name
from autofix.index.scopes import Scope, own_nodes
from autofix.index.sites import names_in, nodes_in
from autofix.interpreter.branches import BranchKey, Reversal, branch_key
from autofix.interpreter.state import Log
from autofix.syntax.source import FunctionNode, Source, per_source

_LEAVES = (ast.Return, ast.Raise, ast.Break, ast.Continue)


class Obstacle(NamedTuple):
    """The branch at which a run turned away from its goal."""

    key: BranchKey
    reversals: Iterable[Reversal]
    """The changes to the plan that may turn the branch, likeliest first."""


def obstacle(log: Log, source: Source, goal: ast.AST) -> Obstacle | None:
    """The branch of the goal's own function that kept the run from it, if there is one."""
    route = list(source.ancestors(goal))[::-1]
    for outer, node in pairwise(route):
        if isinstance(outer, ast.IfExp) and node is not outer.test:
            if (outer.test, node is outer.body) not in log.tests:
                return _turn(log, source, outer.test, node is outer.body)
        elif isinstance(node, ast.stmt) and node not in log.statements:
            is_definition = isinstance(node, (FunctionNode, ast.ClassDef))
            if not (is_definition and _is_entered(log, route, node)):
                return _before(log, source, outer, node)
    return None


def are_exclusive(source: Source, one: ast.AST, other: ast.AST) -> bool:
    """Whether the two stand in different arms of one `if`."""
    first, second = (
        {
            outer: inner in outer.body
            for inner, outer in pairwise(source.ancestors(node))
            if isinstance(outer, ast.If) and inner is not outer.test
        }
        for node in (one, other)
    )
    return any(second.get(test, arm) != arm for test, arm in first.items())


def _is_entered(log: Log, route: list[ast.AST], definition: ast.AST) -> bool:
    """Whether the run entered a definition.

    That runs on demand, so the code around it may not have.
    """
    return any(each in log.functions for each in route[route.index(definition) :])


def _before(log: Log, source: Source, outer: ast.AST, statement: ast.stmt) -> Obstacle | None:
    block = source.block(statement)
    earlier = [each for each in block[: block.index(statement)] if each in log.statements]
    if earlier:
        return next(_exits(log, source, earlier[-1]), None)
    if isinstance(outer, ast.If):
        return _turn(log, source, outer.test, statement in outer.body)
    if isinstance(outer, (ast.ExceptHandler, ast.match_case)):
        key = branch_key(source, block[0])
        cases = getattr(source.parents[outer], "cases", ())
        taken = [branch_key(source, c.body[0]) for c in cases if c.body[0] in log.statements]
        return Obstacle(key, [*((each, False) for each in taken), (key, True)])
    return None


def _turn(log: Log, source: Source, test: ast.expr, wanted: bool) -> Obstacle | None:
    reversals = log.tests.get((test, not wanted))
    if reversals is None:
        return None
    earlier = (
        reversal
        for each in _tests_behind(log, source, test)
        for outcome in (True, False)
        for reversal in log.tests.get((each, outcome), ())[::-1]
    )
    return Obstacle(branch_key(source, test), chain(reversals[::-1], earlier))


def _tests_behind(log: Log, source: Source, test: ast.expr) -> Iterator[ast.expr]:
    """The tests that decided what a test reads, as in `self.gate = Gate() if gated else None`."""
    level, seen = [(source, test)], set[tuple[object, str]]()
    for _ in range(limits.DEFINITIONS_BEHIND_A_TEST):
        found: list[tuple[Source, ast.expr]] = []
        for home, node in level[: limits.TESTS_BEHIND_A_TEST]:
            own = home.function(node) or home.tree
            for name in sorted(names_in(home, node)):
                is_attribute = name.startswith("self.")
                if (key := (is_attribute or own, name)) in seen:
                    continue
                seen.add(key)
                for scope, file in log.functions.items() if is_attribute else [(own, home)]:
                    for statement, tests in _definitions(file, scope).get(name, ()):
                        yield from tests
                        found += [(file, each) for each in tests or [statement.value]]
        level = found


@per_source
def _definitions(
    source: Source, scope: ast.AST
) -> dict[str, list[tuple[ast.Assign, list[ast.expr]]]]:
    """The assignments to each variable or field of `self`, with the tests in and around them."""
    found: dict[str, list[tuple[ast.Assign, list[ast.expr]]]] = {}
    for node in own_nodes(scope) if isinstance(scope, Scope) and not source.is_model else ():
        if isinstance(node, ast.Assign):
            around = takewhile(lambda each: each is not scope, source.ancestors(node))
            branches = (*nodes_in(node.value), *around)
            tests = [each.test for each in branches if isinstance(each, (ast.If, ast.IfExp))]
            for name in names_in(source, node.targets[0]) - {"self"}:
                found.setdefault(name, []).append((node, tests))
    return found


def _exits(log: Log, source: Source, statement: ast.stmt) -> Iterator[Obstacle]:
    """The branches within a statement that led out of its block, innermost first."""
    for node in ast.walk(statement):
        if isinstance(node, _LEAVES) and node in log.statements:
            inner: ast.AST = node
            while inner is not statement and not isinstance(inner, FunctionNode):
                outer = source.parents[inner]
                if isinstance(outer, ast.If):
                    wanted = inner not in outer.body
                    found = _turn(log, source, outer.test, wanted)
                    yield from [found] if found and (outer.test, wanted) not in log.tests else []
                inner = outer


def uses(source: Source, scope: ast.AST, names: Collection[str]) -> list[ast.AST]:
    """Where a function, or a module's own statements, name one of these."""
    index = _uses(source, scope)
    return [node for name in names for node in index.get(name, ())]


@per_source
def _uses(source: Source, scope: ast.AST) -> dict[str, list[ast.AST]]:
    parts = top_level_parts(scope.body) if isinstance(scope, ast.Module) else [scope]
    index: dict[str, list[ast.AST]] = {}
    for part in parts:
        if part is scope or not isinstance(part, (FunctionNode, ast.ClassDef)):
            for node in nodes_in(part):
                if type(node) is ast.Name or type(node) is ast.Attribute:
                    index.setdefault(last_name(node), []).append(node)
                elif type(node) is ast.ImportFrom:  # a module goes by its last name
                    index.setdefault((node.module or "").rpartition(".")[2], []).append(node)
    return index
