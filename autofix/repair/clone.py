"""Repairs that give the write, or the save, a copy of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile
from operator import eq

from autofix import limits
from autofix.model.hazards import WriteKind
from autofix.model.locations import Line
from autofix.repair.candidates import Candidate, RepairContext, call_on, quote
from autofix.repair.evidence import Alias, Expression
from autofix.repair.hook_result import return_a_copy
from autofix.repair.idioms import is_operand, is_repeatable, is_write_syntax, written_by
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit
from autofix.syntax.source import FunctionNode, Located, Source

_WRITES_COPY = "The write goes to a copy, and everything after it reads that copy."
_SAVES_COPY = "The backward pass gets a copy, which the later write leaves alone."
_KEEPS_ORIGINAL = "The backward pass keeps the original, and the program goes on with the copy."
_IN_A_LOOP = " The copy is made in each iteration of the loop."
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.DictComp)

Place = tuple[Source, ast.AST]


def anywhere(context: RepairContext) -> Iterator[Candidate]:
    """Each way to part the save from the write, first those that no loop repeats."""
    found = [*before_write(context), *at_save(context), *result(context)]
    if (
        context.hazard.saves_and_writes_in_one_statement
        and context.hazard.write is WriteKind.INDEXED
    ):
        found.sort(key=lambda each: each.reason != _SAVES_COPY)
    yield from sorted(found, key=lambda each: each.loops)
    yield from before_write(context, attributes=True)
    yield from return_a_copy(context)


def _copy(
    context: RepairContext, edits: tuple[Edit, ...], summary: str, reason: str, *places: Place
) -> Candidate:
    passes = {(each.path, each.span[0]) for each in context.hazard.backward}

    def count(*nested: Place) -> int:
        return sum(1 for each in nested for _ in _loops_around(*each, passes))

    loops = max((count(each, *_calls_above(context, each)) for each in places), default=0)
    summary += _IN_A_LOOP * bool(loops)
    return Candidate(edits, summary, reason, loops=loops, copies=True)


def _calls_above(context: RepairContext, place: Place) -> list[Place]:
    """The calls that lead to the place from the function that holds both save and write."""
    source, hazard = place[0], context.hazard
    function = source.path, source.scope_name(place[1])
    saved, written = ([(e.path, e.scope) for e in each] for each in (hazard.saved, hazard.written))
    shared = sum(takewhile(bool, map(eq, saved, written)))
    for stack, functions in ((hazard.saved, saved), (hazard.written, written)):
        if shared and function in functions[shared:]:
            calls = stack[shared - 1 : functions.index(function, shared)]
            return [found for each in calls if (found := context.locate(each))]
    return []


def _loops_around(source: Source, node: ast.AST, passes: set[Line]) -> Iterator[ast.AST]:
    """The loops around a node in its function that are not around the backward pass too."""
    for inner, outer in pairwise(source.ancestors(node)):
        if isinstance(outer, FunctionNode):
            return
        if isinstance(outer, _LOOPS) and inner is not getattr(outer, "iter", None):
            lines = range(outer.lineno, (outer.end_lineno or 0) + 1)
            if not any(path == source.path and line in lines for path, line in passes):
                yield outer


def before_write(context: RepairContext, *, attributes: bool = False) -> Iterator[Candidate]:
    """Rebinding an attribute is seen by all who hold its object, so that is asked for apart."""
    found = {
        candidate.edits: candidate
        for alias in context.evidence.held_before_write()
        for candidate in _clones(context, alias, attributes)
    }
    yield from islice(found.values(), limits.CLONE_PLACES)


def _clones(context: RepairContext, alias: Alias, attributes: bool) -> Iterator[Candidate]:
    source, node = alias.expression
    is_attribute = isinstance(node, ast.Attribute) and node.attr != "data" and is_repeatable(node)
    is_returned = isinstance(source.parents[node], ast.Return)
    if is_attribute if attributes else alias.is_local and not is_returned:
        name, anchor = source.segment(node), source.statement(node)
        if isinstance(outer := source.parents[anchor], ast.Try) and outer.body[0] is anchor:
            anchor = outer  # a handler may well repeat the write
        edit = statements.insert_before(source, anchor, f"{name} = {name}.clone()")
        summary = f"Clone `{name}` before it is written."
        yield _copy(context, (edit,), summary, _WRITES_COPY, (source, anchor))
    elif not attributes and is_operand(source, node) and not _would_lose_write(context, node):
        edits, code = call_on("clone()", [alias.expression])
        yield _copy(context, edits, f"Add `.clone()` to {code}.", _WRITES_COPY, alias.expression)


def _would_lose_write(context: RepairContext, node: ast.expr) -> bool:
    """Whether a clone here would swallow the write, as in `self.x.clone()[0].add_(1)`."""
    located = context.hazard.written and context.locate(context.hazard.written[-1])
    if not located:
        return False
    source, write = located
    is_value_used = isinstance(write, ast.Call) and is_operand(source, write)
    return not is_value_used and is_write_syntax(write) and written_by(write) is node


def at_save(context: RepairContext) -> Iterator[Candidate]:
    if context.hazard.saved_result:
        return
    for operand in islice(dict.fromkeys(context.evidence.held_at_save()), limits.CLONE_PLACES):
        edits, code = call_on("clone()", [operand])
        summary = f"Use a clone of {code} in {quote(operand.source, _user_of(operand))}."
        yield _copy(context, edits, summary, _SAVES_COPY, operand)
    every = list(context.evidence.held_at_every_save())
    edits, _ = call_on("clone()", every)
    yield _copy(
        context,
        edits,
        "Give each operation that saves the tensor its own clone.",
        _SAVES_COPY,
        *every,
    )


def _user_of(operand: Expression) -> Located:
    """The call or operation that takes the operand, or else its statement."""
    source, node = operand
    users = (ast.Call, ast.BinOp, ast.Subscript, ast.stmt)
    return next(e for e in source.ancestors(source.parents[node]) if isinstance(e, users))


def result(context: RepairContext) -> Iterator[Candidate]:
    """Clone a saved result where it is made, which keeps every alias that the program has."""
    if not context.hazard.saved_result:
        return
    for made in context.evidence.made_result():
        if is_operand(*made):
            edits, code = call_on("clone()", [made])
            yield _copy(context, edits, f"Clone the result of {code}.", _KEEPS_ORIGINAL, made)
