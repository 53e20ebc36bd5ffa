"""Who reads gradients, and whether a change to one can reach a reader before it is zeroed.

From each reader in the program, the search goes backwards, and up into the callers. A path ends at
a `zero_grad` that surely covers the reader's parameters. In

    opt_g.zero_grad()
    loss_g.backward()
    opt_g.step()

nothing that an earlier pass left on the generator reaches this step, so that gradient is dead.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from autofix.dataflow.calls import entered
from autofix.dataflow.classes import FieldAccess, class_of_method, field_access, outside_bases
from autofix.dataflow.containers import may_lose_members
from autofix.dataflow.gradient_calls import CLIPS, gradient_call
from autofix.dataflow.groups import ParameterGroup, covers, group_of, is_optimizer, owners_of
from autofix.dataflow.instructions import Instruction, Opcode, Procedure
from autofix.dataflow.pointees import ANYTHING, CallContext, Placed, Pointee, PointeeKind, may_meet
from autofix.dataflow.program import Program
from autofix.dataflow.references import Reference, instructions_in
from autofix.dataflow.side_effects import Aspect, SideEffect
from autofix.dataflow.solver import before
from autofix.dataflow.variables import definitions
from autofix.index.neighbours import imported_files

_CALLER_DEPTH = 3


class GradientReader(NamedTuple):
    """A step, a clip or a read of `.grad`."""

    where: Placed
    group: ParameterGroup


def readers(program: Program) -> list[GradientReader]:
    def find() -> Iterator[GradientReader]:
        reads = program.named("grad", Opcode.ATTRIBUTE)
        by_name = (each for each in program.on_others("grad", (Opcode.CALL,)) if not each.name)
        for each in (*program.calls_of("step", *CLIPS), *reads, *filter(_gradient_read, by_name)):
            if not _is_in_optimizer(program, each.procedure):
                yield from _in_contexts(program, each, None, 0)

    return program.remembered("readers", lambda: list(find()))


def for_any_caller(program: Program, reader: GradientReader) -> GradientReader:
    """The reader as its own function sees it, where its names can be compared with others there."""
    where = Placed(reader.where.instruction, None)
    group = _reader(program, where)
    return GradientReader(where, group) if group else reader


def for_each_caller(program: Program, reader: GradientReader) -> list[GradientReader]:
    """The reader at each call of its function, where a `zero_grad` of the same object may lie."""
    each, context = reader.where
    is_open = context is None and not isinstance(each.procedure.node, ast.Module)
    callers = list(program.callers(each.procedure)) if is_open else []
    if not callers or None in callers:
        return [reader]
    places = (Placed(each, caller) for caller in callers)
    return [GradientReader(e, _reader(program, e) or reader.group) for e in places]


def _is_in_optimizer(program: Program, procedure: Procedure) -> bool:
    """Whether a procedure belongs to an optimizer, whose `step` counts where it is called."""
    cls = class_of_method(procedure)
    bases = outside_bases(program, cls) if cls and procedure.name in ("step", "zero_grad") else ()
    return any(each.startswith("torch.optim.") for each in bases)


def _gradient_read(each: Instruction) -> FieldAccess | None:
    """The read of a gradient that the instruction makes: `p.grad`, or `getattr(p, "grad")`."""
    access = None if each.opcode is Opcode.CALL and each.name else field_access(each)
    return access if access and access.name == "grad" else None


def _reader(program: Program, where: Placed) -> ParameterGroup | None:
    each, context = where
    if (read := _gradient_read(each)) is None:
        found = gradient_call(program, where) or ()
        group = next((e.group for e in found if e.subject is Aspect.GRADIENTS), None)
        return group and _with_any_network(group)
    objects = program.points_to(read.owner, context)
    if all(one.kind is PointeeKind.IMPORTED for one in objects) or _only_clears(each):
        return None
    wholes, optimizer = _listed_from(program, where), _optimizer_of(program, objects)
    return _with_any_network(ParameterGroup(owners_of(program, objects), wholes, optimizer))


def _optimizer_of(program: Program, weights: Collection[Pointee]) -> Reference | None:
    """The optimizer from whose `param_groups` all of the weights were taken, if there is one."""
    holders = {each.parent if each.kind is PointeeKind.WEIGHT else None for each in weights}
    optimizers = frozenset(each for each in holders if each and is_optimizer(program, each))
    return Reference((optimizers,), optimizers) if holders and optimizers == holders else None


def _with_any_network(group: ParameterGroup) -> ParameterGroup:
    """The group, widened to any network if it has no optimizer and an unseen caller gives it."""
    is_given = group.optimizer is None and any(
        e.root.kind is PointeeKind.GIVEN for e in group.owners
    )
    return group._replace(owners=group.owners | {ANYTHING}) if is_given else group


def _only_clears(gradient: Instruction) -> bool:
    """Whether `.grad` is only tested or zeroed, as in `if p.grad is not None: p.grad.zero_()`."""
    users = (u for each in gradient.users for u in (each.users if each.name == "data" else [each]))
    return all(
        each.name in ("zero_", "detach_") or (each.opcode is Opcode.TEST and _guards_clearing(each))
        for each in users
    )


def _guards_clearing(test: Instruction) -> bool:
    body = test.statement.body if isinstance(test.statement, ast.If) else []
    return bool(body) and all(
        ast.unparse(each).endswith(("zero_()", "detach_()", "grad = None")) for each in body
    )


def _listed_from(program: Program, where: Placed) -> tuple[Reference, ...]:
    """The network whose `parameters()` a loop goes over, for a `p.grad` in that loop."""
    variable = where.instruction.operands[0]
    stores = definitions(variable.procedure).stores_of.get(variable, ())
    value = stores[0].operands[0] if len(stores) == 1 else variable
    if value.opcode is not Opcode.ELEMENT:
        return ()
    return group_of(program, value.operands[0], where.context).wholes


def _in_contexts(
    program: Program, each: Instruction, context: CallContext | None, depth: int
) -> Iterator[GradientReader]:
    """The reader in each calling context, since a helper may serve several optimizers."""
    group = _reader(program, Placed(each, context))
    if group is None:
        return
    names = [group.optimizer] if group.optimizer else group.wholes
    is_vague = not names or not all(name.is_definite for name in names)
    deeper: list[CallContext | None] = []
    if is_vague and depth < _CALLER_DEPTH:
        deeper += _with_callers(program, each.procedure, context)
    if not deeper or None in deeper:
        yield GradientReader(Placed(each, context), group)
    else:
        for inner in deeper:
            yield from _in_contexts(program, each, inner, depth + 1)


def _with_callers(
    program: Program, procedure: Procedure, context: CallContext | None
) -> Iterator[CallContext | None]:
    """The context, made longer by each call of its outermost function."""
    if context is None or context.call is None:
        if not isinstance(procedure.node, ast.Module):
            yield from program.callers(procedure)
        return
    for outer in _with_callers(program, context.call.procedure, context.caller):
        yield outer and program.context(
            procedure, context.receiver, context.call, outer, context.closure, context.skipped
        )


def zeroes_surely(zero: SideEffect, until: Placed | None, outer: Instruction) -> bool:
    """Whether a `zero_grad` below the statement of `outer` has run once `until` is reached.

    With no `until`, the question is about the end of that statement.
    """
    own = list(zero.where.calls())[::-1]
    other = list(until.calls())[::-1] if until else []
    shared = next(
        (n for n, pair in enumerate(zip(own, other, strict=False)) if pair[0] is not pair[1]), 0
    )
    first, *inner = own[shared:]
    is_beside = bool(other) and other[shared].procedure is first.procedure
    guards = other[shared].guards if is_beside else outer.guards
    is_rooted = own[0].procedure is outer.procedure
    return (
        is_rooted and first.guards == guards[: len(first.guards)] and all(map(_always_runs, inner))
    )


def _always_runs(each: Instruction) -> bool:
    earlier = each.procedure.instructions[: each.procedure.instructions.index(each)]
    return not each.guards and all(one.opcode is not Opcode.RETURN for one in earlier)


class _Search(NamedTuple):
    start: Placed
    group: ParameterGroup
    may_be_inside: bool
    """Whether the search has yet to leave the window through its start."""
    is_same_round: bool


class Staleness:
    """Whether what some instructions leave in `.grad` can reach a reader."""

    def __init__(self, program: Program, changed: Collection[Placed]) -> None:
        self._program = program
        self._changed: dict[Instruction, list[CallContext | None]] = {}
        for each in changed:
            self._add(each)

    def _add(self, placed: Placed) -> None:
        each, context = placed
        known = self._changed.setdefault(each, [])
        if context in known:
            return
        known.append(context)
        if context is not None and context.call is not None:
            self._add(Placed(context.call, context.caller))
        elif not isinstance(each.procedure.node, ast.Module):
            for caller in self._program.callers(each.procedure):
                if caller is not None and caller.call is not None:
                    self._add(Placed(caller.call, None))

    def reaches(
        self,
        reader: GradientReader,
        window: Sequence[Instruction] = (),
        *,
        only_others: bool = False,
    ) -> bool:
        """A reader inside the `window` is reached only by what comes in at the window's start.

        With `only_others`, the change counts only in another round of the reader's loop, in which
        an expression such as `agents[i]` meant another object.
        """
        names = [*filter(None, [reader.group.optimizer]), *reader.group.wholes]
        anchors = {e for name in names if not name.is_definite for e in instructions_in(name.path)}
        pending = [_Search(reader.where, reader.group, bool(window), only_others)]
        seen, inside = set(pending), set(window)
        while pending:
            search = pending.pop()
            point, context = search.start
            first = window[0] if search.may_be_inside and point in inside else None

            def is_changed(
                each: Instruction, search: _Search = search, first: object = first
            ) -> bool:
                return not (first or search.is_same_round) and self._is_changed(
                    each, search.start.context
                )

            def stops(each: Instruction, search: _Search = search, first: object = first) -> bool:
                is_edge = each is first or each in anchors or is_changed(each)
                return is_edge or self._zeroes(each, search.start.context, search.group, 0)

            for found in [first] if point is first else before(point, stops):
                if found is None:
                    later = self._at_callers(search)
                    if later is None:
                        return True
                elif is_changed(found):
                    return True
                elif found is first:
                    later = [search._replace(start=Placed(found, context), may_be_inside=False)]
                elif found in anchors:
                    later = [
                        _Search(
                            Placed(found, context),
                            definite_only(search.group),
                            first is not None,
                            False,
                        )
                    ]
                else:
                    later = []
                pending += (each for each in later if each not in seen)
                seen.update(later)
        return False

    def _at_callers(self, search: _Search) -> list[_Search] | None:
        """Where the search goes on above its function. None if anything may have run there."""
        procedure, context = search.start.instruction.procedure, search.start.context
        if isinstance(procedure.node, ast.Module):
            return None if self._is_changed_by_imports(procedure) else []
        is_exact = context is not None and context.call is not None
        found = []
        for each in [context] if is_exact else self._program.callers(procedure):
            if each is None or each.call is None:
                return None
            is_same_round = search.is_same_round and is_exact
            found.append(
                search._replace(start=Placed(each.call, each.caller), is_same_round=is_same_round)
            )
        return found

    def _is_changed_by_imports(self, module: Procedure) -> bool:
        homes = {e.procedure for e in self._changed if isinstance(e.procedure.node, ast.Module)}
        imported = imported_files(self._program.project, module.source.path)
        return any(each is not module and each.source.path in imported for each in homes)

    def _is_changed(self, each: Instruction, context: CallContext | None) -> bool:
        return any(may_meet(context, other) for other in self._changed.get(each, ()))

    def _zeroes(
        self, each: Instruction, context: CallContext | None, group: ParameterGroup, depth: int
    ) -> bool:
        program = self._program
        if each.opcode is not Opcode.CALL:
            return any(
                covers(program, zeroed, group) for zeroed in zeroed_by_loop(program, each, context)
            )
        if each.name == "zero_grad" and (found := gradient_call(program, Placed(each, context))):
            return any(e.group is not None and covers(program, e.group, group) for e in found)
        if any(covers(program, zeroed, group) for zeroed in zeroed_by_loop(program, each, context)):
            return True
        if depth >= _CALLER_DEPTH or (each.name or each.operands[0].name) not in _zeroing_functions(
            program
        ):
            return False
        inner = list(entered(program, each, context))
        return bool(inner) and all(
            any(
                _always_runs(i) and self._zeroes(i, one, group, depth + 1)
                for i in one.procedure.instructions
                if not i.guards
            )
            for one in inner
        )


def definite_only(group: ParameterGroup) -> ParameterGroup:
    """The group, without the expressions that may mean another object in another round."""
    optimizer = group.optimizer if group.optimizer and group.optimizer.is_definite else None
    return ParameterGroup(group.owners, tuple(e for e in group.wholes if e.is_definite), optimizer)


def _zeroing_functions(program: Program) -> set[str]:
    """The names of the functions that call `zero_grad`, directly or through one other."""

    def find() -> set[str]:
        direct = {each.procedure.name for each in program.calls_of("zero_grad")} - {""}
        return direct | {each.procedure.name for each in program.calls_of(*sorted(direct))}

    return program.remembered("zeroing", find)


def zeroed_by_loop(
    program: Program, rows: Instruction, context: CallContext | None
) -> Iterator[ParameterGroup]:
    """The groups of the members of the list in `for opt in (a, b): opt.zero_grad()`."""
    loop = rows.statement
    if (
        not isinstance(loop, ast.For)
        or rows.node is not loop.iter
        or rows.opcode is Opcode.ELEMENT
        or not isinstance(loop.target, ast.Name)
    ):
        return
    name, body = loop.target.id, [ast.unparse(each) for each in loop.body]
    if body == [f"{name}.grad = None"]:
        yield group_of(program, rows, context)
    elif body == [f"{name}.zero_grad()"]:
        listed = program.points_to(rows, context)
        site = listed[0].site if len({each.site for each in listed}) == 1 else None
        if site is None or site.opcode is not Opcode.BUILD or site.name not in ("list", "tuple"):
            return
        if not any(may_lose_members(program, each) for each in listed):
            yield from (group_of(program, each, listed[0].context) for each in site.operands)
