"""Dead gradient: a gradient may be left out if it is zeroed before any step, clip or read.

    loss_d = D(fake.detach())     # exact: what this left on the generator
    loss_d.backward()             # is wiped by `opt_g.zero_grad()` before `opt_g.step()`

A detach before a conversion to numpy is exact if no loss is computed from the array.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable

from autofix.dataflow import machinery
from autofix.dataflow.calls import targets
from autofix.dataflow.escape import Escapes
from autofix.dataflow.fields import is_data
from autofix.dataflow.flows import Following
from autofix.dataflow.freezing import freezes_of_all
from autofix.dataflow.gradients import Staleness, readers
from autofix.dataflow.graphs import loss_of, passes_through, sources, trainable
from autofix.dataflow.groups import may_overlap
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import called_name
from autofix.dataflow.pointees import Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.region_analysis import RegionAnalysis
from autofix.dataflow.ties import lent_weights
from autofix.dataflow.watchers import outside_holders
from autofix.model.hazards import HazardKind
from autofix.proof.changes import Difference
from autofix.proof.doubts import Doubts, code_at, code_of, doubt, in_source_order, variable_named
from autofix.proof.read_only_copy import is_only_read, tensor_doubts
from autofix.proof.subject import ProofSubject, instruction_of


def distributor_doubts(program: Program) -> Doubts:
    for each in machinery.distributors(program):
        yield doubt(
            "{} averages gradients between processes, and may do so after only some of "
            "the backward passes",
            code_at(*each),
        )


def machinery_doubts(program: Program) -> Doubts:
    """What makes the number, the order or the reach of backward passes matter."""
    yield from distributor_doubts(program)
    for each in machinery.compilers(program):
        yield doubt("under {}, the compiled backward pass may behave differently", code_at(*each))
    for each in machinery.impure_backwards(program):
        yield doubt(
            "a custom `backward` has a side effect in {}, which may happen at another "
            "time or not at all",
            code_at(*each),
        )


def observer_doubts(program: Program, owners: Iterable[Pointee]) -> Doubts:
    """What may see a gradient of these parameters before it is zeroed."""
    yield from machinery_doubts(program)
    yield from watcher_doubts(program, owners)


def watcher_doubts(program: Program, owners: Iterable[Pointee]) -> Doubts:
    """The hooks, scalers and packages that are given the gradients of these parameters."""
    for each in machinery.gradient_hooks(program):
        yield doubt("the hook of {} may see different gradients", code_at(*each))
    for each in machinery.scalers(program):
        yield doubt(
            "{} may scale or skip a step, depending on gradients that the fix changes",
            code_at(*each),
        )
    for owner in in_source_order(owners):
        is_module = owner.kind in (PointeeKind.LAYER, PointeeKind.INSTANCE, PointeeKind.OPTIMIZER)
        if is_module:
            for call in outside_holders(program, owner):
                yield doubt("{} is handed the network, and may use its gradients", code_of(call))


def frozen_doubts(program: Program, owners: Collection[Pointee], backward: Instruction) -> Doubts:
    """The doubts that arise if a pass may be left with nothing to train, which torch refuses."""
    for each in freezes_of_all(program, owners, backward):
        yield doubt("after {}, {} may have nothing left to train", code_of(each), code_of(backward))


def unseen_graph_doubts(below: Iterable[Pointee], value: Instruction) -> Doubts:
    for root in in_source_order({each.root for each in below}):
        if root.kind is PointeeKind.GIVEN and root.site is not None:
            yield doubt(
                "a caller may need the gradient that flows back through {}",
                variable_named(root.site.name),
            )
        elif root.kind is PointeeKind.ANYTHING:
            yield doubt(
                "{} may come from parameters that need the gradient that is cut off", code_of(value)
            )


def detach(subject: ProofSubject, change: Difference) -> Doubts:
    program, value = subject.program, instruction_of(change.before, change.old[0])
    if subject.hazard.kind is HazardKind.TO_NUMPY:
        yield from _conversion_doubts(subject, value)
        return
    yield from tensor_doubts(program, value)
    if any(user.opcode is Opcode.SET_ITEM and user.operands[0] is value for user in value.users):
        yield doubt(
            "{} is written in place, and may no longer pass its gradient on", code_of(value)
        )
    yield from cut_doubts(program, value)


def cut_doubts(program: Program, value: Instruction) -> Doubts:
    """The doubts about letting no gradient pass through the value."""
    below = sources(program, value, None)
    yield from unseen_graph_doubts(below, value)
    passes = []
    for where, is_pass in passes_through(program, value):
        if not is_pass:
            yield doubt(
                "{} passes the tensor to code that may backpropagate through it",
                code_of(where.instruction),
            )
        elif _chooses_inputs(where.instruction):
            yield doubt("{} may ask for the gradient that is cut off", code_of(where.instruction))
        passes.append(where)
    yield from observer_doubts(program, below)
    for tie in lent_weights(program, value.procedure.source):
        yield doubt(
            "after {}, another optimizer may use the gradient that is cut off", code_of(tie)
        )
    for source, node in machinery.checkpoints(program):
        if "use_reentrant=False" not in ast.unparse(node):
            yield doubt(
                "{} trains its layers only if an input needs a gradient", code_at(source, node)
            )
    cut_off = set(trainable(program, below))
    for call, context in passes if cut_off else ():
        losses = loss_of(program, call, context) or ()
        whole = trainable(program, (e for loss in losses for e in sources(program, loss, context)))
        yield from frozen_doubts(program, set(whole) - cut_off, call)
    stale = Staleness(program, passes)
    for reader in readers(program):
        owners = frozenset(e for e in reader.group.owners if may_overlap(program, [e], below))
        if owners and stale.reaches(reader._replace(group=reader.group._replace(owners=owners))):
            yield doubt(
                "{} may use the gradient that is cut off", code_of(reader.where.instruction)
            )


def _conversion_doubts(subject: ProofSubject, value: Instruction) -> Doubts:
    """The tensor goes to numpy, which is harmless if it was only meant to be looked at."""
    program, array = subject.program, _converted(value)
    is_converted = array.name == "numpy" and array is not value
    if not is_converted:
        yield from tensor_doubts(program, value)
    if not trainable(program, sources(program, value, None)):
        return  # A value with no graph, such as a gradient's norm, loses nothing.
    for where, is_pass in passes_through(program, value, Following.NUMBERS):
        if is_pass:
            backward = code_of(where.instruction)
            text = "the loss of {} depends on {}, and would get no gradient through it"
            yield doubt(text, backward, code_of(value), is_grave=True)
    is_direct = is_converted or any(
        u.opcode is Opcode.CALL and all(is_data(e) for e in targets(program, u, None))
        for u in value.users
    )
    if not is_direct:
        yield from cut_doubts(program, value)
    objects = program.points_to(value, None)
    is_weight = any(e.kind in (PointeeKind.WEIGHT, PointeeKind.LEAF) for e in objects)
    if is_weight and not is_only_read(program, array):
        yield doubt(
            "{} may keep the array, which changes with the weights", code_of(array.users[0])
        )
    if is_weight or value.opcode is not Opcode.CALL:
        for write in _later_writes(program, array):
            yield doubt(
                "{} may write to the array, which is the tensor's own memory", code_of(write)
            )


def _chooses_inputs(call: Instruction) -> bool:
    """Whether the pass names the tensors whose gradients it wants, as `autograd.grad` does."""
    return bool(call.argument(-1, "inputs")) or called_name(call) == "grad"


def _converted(value: Instruction) -> Instruction:
    """The end of the `.cpu().numpy()` after the value, or the value itself if none follows."""
    while len(value.users) == 1:
        user = value.users[0]
        if user.name not in ("cpu", "numpy") or user.operands[0] is not value:
            break
        value = user
    return value


def _later_writes(program: Program, array: Instruction) -> list[Instruction]:
    analysis = RegionAnalysis(Escapes.of(program), array.procedure, [array])
    state = analysis.after(array)
    regions = state.of(array) if state else frozenset()
    later = array.procedure.instructions[array.procedure.instructions.index(array) + 1 :]
    return [
        each
        for each in later
        if any(a.overlaps(b) for a in regions for b in analysis.writes.get(each, ()))
    ]
