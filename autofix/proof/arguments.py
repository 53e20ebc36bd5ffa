"""Picking the argument for each difference that an edit makes. No argument needs a run."""

from __future__ import annotations

import ast
from itertools import groupby

from autofix.dataflow import machinery
from autofix.dataflow.calls import targets
from autofix.dataflow.instructions import Instruction
from autofix.dataflow.library import PLAIN_DECORATORS
from autofix.dataflow.lowering import instruction_at
from autofix.dataflow.memo import BoundSpentError
from autofix.dataflow.pointees import PointeeKind
from autofix.dataflow.program import Program
from autofix.index.mentions import last_name
from autofix.index.scopes import scope_of
from autofix.proof import sole_holder, summed_passes
from autofix.proof.changes import Difference, EditKind
from autofix.proof.cleared_flags import cleared_flag
from autofix.proof.commuting_updates import updates_commute
from autofix.proof.dead_gradient import detach
from autofix.proof.deferred_steps import deferred_steps
from autofix.proof.doubts import Doubt, Doubts, code_at, doubt, variable_named
from autofix.proof.handlers import handler_doubts
from autofix.proof.leaves import no_consumer
from autofix.proof.read_only_copy import is_only_read, is_read_before_any_write, tensor_doubts
from autofix.proof.repeatable_pass import released_graph, repeatable_pass
from autofix.proof.same_dtype import cast_back, same_dtype
from autofix.proof.subject import ProofSubject, UnreadableError, instruction_of
from autofix.syntax.source import FunctionNode

TOO_MUCH_CODE = Doubt(
    "many places reach the edited lines, and one of them may need the old behaviour"
)
NO_ARGUMENT = Doubt("another caller or branch may need the old behaviour of the edited lines")
_KNOWN_DECORATORS = (*PLAIN_DECORATORS, "functools.", "torch.compile")
_ABOUT_UPDATES = (EditKind.MOVE, EditKind.INPUTS, EditKind.DROPPED_PASS, EditKind.ADDED_ZERO)


def first_doubt(subject: ProofSubject) -> Doubt | None:
    """What stands in the way of a proof, or None if the edit is exact."""
    return next(all_doubts(subject), None)


def all_doubts(subject: ProofSubject) -> Doubts:
    try:
        yield from _doubts(subject)
    except BoundSpentError:
        yield TOO_MUCH_CODE
    except UnreadableError:
        yield NO_ARGUMENT


def _doubts(subject: ProofSubject) -> Doubts:
    yield from handler_doubts(subject.program, subject.hazard, ())
    for change in subject.differences:
        if change.kind is not EditKind.RENAMED_ARGUMENT:
            yield from _decorator_doubts(subject, change)
            yield from _of_change(subject, change)
    updates = subject.of_kind(*_ABOUT_UPDATES)
    for _, changes in groupby(updates, lambda each: scope_of(each.before, each.old[0])):
        yield from updates_commute(subject, list(changes))


def _of_change(subject: ProofSubject, change: Difference) -> Doubts:
    match change.kind:
        case EditKind.OUT_OF_PLACE:
            yield from sole_holder.out_of_place(subject, change)
            yield from same_dtype(subject, change)
        case EditKind.OUT_OF_PLACE_AND_CAST:
            yield from sole_holder.out_of_place(subject, change)
            yield from cast_back(subject, change)
        case EditKind.CLONE:
            yield from _clone(subject, change)
        case EditKind.CLEARED_FLAG:
            yield from cleared_flag(subject, change)
        case EditKind.INDEXED_LOOP:
            yield from _indexed_loop(subject, change)
        case EditKind.NO_GRAD:
            yield from no_consumer(subject, change)
        case EditKind.DETACH if change.old and not change.inserted_before:
            yield from detach(subject, change)
        case EditKind.RETAIN_GRAPH:
            yield from repeatable_pass(subject, change)
        case EditKind.RELEASED_GRAPH:
            yield from released_graph(subject, change)
        case EditKind.JOINED_PASSES:
            yield from summed_passes.joined_passes(subject, change)
        case EditKind.GATHERED_PASSES:
            yield from summed_passes.gathered_passes(subject, change)
        case EditKind.SPLIT_PASS:
            yield from summed_passes.split_pass(subject, change)
        case EditKind.DEFERRED_STEPS:
            yield from deferred_steps(subject, change)
        case kind if kind not in _ABOUT_UPDATES:
            raise UnreadableError


def _clone(subject: ProofSubject, change: Difference) -> Doubts:
    if not change.old:
        raise UnreadableError
    program, value = subject.program, instruction_of(change.before, change.old[0])
    yield from tensor_doubts(program, value)
    path, scope = change.before.path, change.before.scope_name(change.old[0])
    is_beside_write = any(
        (each.path, each.scope) == (path, scope) for each in subject.hazard.written
    )
    # A compiler that sees both the clone and the write keeps them apart.
    if scope and not is_beside_write:
        for each in machinery.compilers(program, with_script=True):
            yield doubt("{} may compile the function, and optimize the clone away", code_at(*each))
    if change.inserted_before or not (
        is_only_read(program, value) or is_read_before_any_write(program, value)
    ):
        yield from sole_holder.clone(subject, change)


def _indexed_loop(subject: ProofSubject, change: Difference) -> Doubts:
    """The doubts about indexing what a loop iterated. A tensor's rows are the same either way."""
    old, new = change.old[0], change.new[0]
    assert isinstance(old, ast.For) and isinstance(new, ast.For)
    first = new.body[0]
    assert isinstance(first, ast.Assign) and isinstance(first.value, ast.Subscript)
    rows, index = first.value.value, first.value.slice
    twin = next(each for each in ast.walk(old.iter) if ast.dump(each) == ast.dump(rows))
    yield from tensor_doubts(subject.program, instruction_of(change.before, twin))
    if isinstance(rows, ast.Subscript):
        yield doubt(
            "`{}` would be evaluated in each iteration, and may change in between",
            ast.unparse(rows),
        )
        return
    for node in ast.walk(old):
        if isinstance(getattr(node, "ctx", None), ast.Store) and last_name(node) == last_name(rows):
            yield doubt(
                "the loop assigns to {}, which the fix indexes in each iteration",
                variable_named(last_name(rows)),
            )
    if any(last_name(node) == last_name(index) for node in ast.walk(scope_of(change.before, old))):
        yield doubt(
            "the new loop variable {} would overwrite a variable of that name",
            variable_named(last_name(index)),
        )


def _decorator_doubts(subject: ProofSubject, change: Difference) -> Doubts:
    """The doubts from another package's decorator, which may compile the function as Triton's."""
    if not change.old:
        return
    source = change.before
    functions = (each for each in source.ancestors(change.old[0]) if isinstance(each, FunctionNode))
    for function in functions:
        for decorator in function.decorator_list:
            value = instruction_at(source, decorator)
            if value and value.users and _may_compile(subject.program, value.users[-1]):
                yield doubt(
                    "the decorator {} may compile the function, and treat the new code differently",
                    code_at(source, decorator),
                )


def _may_compile(program: Program, call: Instruction) -> bool:
    """Whether the call applies a decorator that is neither the project's own nor a known one."""
    roots = (each.root for each in targets(program, call, None))
    outside = (root for root in roots if root.kind not in (PointeeKind.FUNCTION, PointeeKind.CLASS))
    return not all(root.name.startswith(_KNOWN_DECORATORS) for root in outside)
