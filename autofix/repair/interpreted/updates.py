"""Which statements ran which part of an update, and on which parameters."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from autofix.analysis.stacks import route, stack_entries
from autofix.domain.tensors import OptimizerState, Tensor, Unknown
from autofix.domain.values import Frame, Instance, ProgramPoint, Seq, Value
from autofix.index.scopes import parameters
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch.modules import is_module, parameters_of
from autofix.libraries.pytorch.optim import state_of
from autofix.repair.blocks import Block, common_block
from autofix.repair.evidence import (
    Expression,
    Ordering,
    OwnedParameters,
    ParameterHolder,
    SteppedPass,
)
from autofix.repair.idioms import actions_in
from autofix.repair.interpreted.naming import expression_for
from autofix.repair.interpreted.replay import Replay


def _position(block: Block, frame: Frame, point: ProgramPoint) -> int | None:
    node = next((node for each, node in stack_entries(point) if each is frame), None)
    return None if node is None else block.position(node)


def builders(replay: Replay, block: Block, frame: Frame) -> frozenset[int]:
    positions = (_position(block, frame, node.point) for node in replay.tainted)
    return frozenset(position for position in positions if position is not None)


def with_actions(m: Machine, block: Block, frame: Frame) -> Block:
    for event in m.autograd.events:
        if (position := _position(block, frame, event.point)) is not None:
            block.actions[position].add(event.action)
            block.parameters[position].update(event.leaves)
    for statement, actions in zip(block.statements, block.actions, strict=True):
        # An arm that this run did not take may hold a part of the update too.
        if not actions and isinstance(statement, ast.If | ast.Expr):
            actions.update(action for action, _ in actions_in(statement))
    return block


def ordering(replay: Replay) -> Ordering | None:
    violation = replay.violation
    cause, backward = violation.freed_by or violation.write, violation.backward
    if cause is None or backward is None:
        return None
    later = dict(stack_entries(backward.point))
    shared = [(frame, node) for frame, node in stack_entries(cause.point) if frame in later]
    if not shared:
        return None
    frame, node = shared[-1]
    if (found := common_block(frame.source, node, later[frame])) is None:
        return None
    block, above, below = found
    with_actions(replay.machine, block, frame)
    is_own = bool(block.parameters[above] & backward.used)
    is_own |= any(leaf.storage is violation.storage for leaf in backward.used)

    def within(home: Frame, inner: Block, write: int, end: int) -> Ordering:
        building = frozenset(
            home.source.statement(step)
            for each in replay.tainted
            for maker, step in stack_entries(each.point)
            if maker is home and each.point.time < cause.point.time
        )
        return Ordering(inner, write, end, builders(replay, inner, home), is_own, building)

    inner = []
    for home, call in stack_entries(cause.point)[len(shared) - 1 :]:
        ends = {home.definition, *block.statements}
        outward = [*home.source.ancestors(call), None]
        for statement in reversed(outward[: min(map(outward.index, ends.intersection(outward)))]):
            if isinstance(statement, ast.stmt):
                around = with_actions(replay.machine, Block.around(home.source, statement), home)
                position = around.statements.index(statement)
                inner.append(within(home, around, position, len(around.statements)))
    whole = within(frame, block, above, below)
    return replace(whole, inner=inner, forward_call=_forward_call(replay, frame))


def _forward_call(replay: Replay, frame: Frame) -> str:
    """The innermost method without arguments, of the same object, that made the save."""
    owner = frame.variables.get("self")
    saving = stack_entries(replay.faulty[0].point) if owner and replay.faulty else []
    running = {frame, *(each for each, _ in stack_entries(replay.violation.point))}
    for home, _ in reversed(saving):
        function = home.definition
        is_own = home not in running and home.variables.get("self") is owner
        if is_own and isinstance(function, ast.FunctionDef) and len([*parameters(function)]) == 1:
            return f"self.{function.name}()" if function.name != "__init__" else ""
    return ""


def stepped_pass(replay: Replay) -> SteppedPass | None:
    m, backward = replay.machine, replay.violation.backward
    if backward is None or not stack_entries(backward.point) or replay.has_idle_term(backward):
        return None
    # Variables hold their last values, so go by the last time that this backward pass ran.
    alike = [each for each in m.autograd.backwards if route(each.point) == route(backward.point)]
    last = next((each for each in reversed(alike) if each in m.autograd.stepped), None)
    if last is None:
        return None
    frame, call = stack_entries(last.point)[-1]
    optimizers = dict.fromkeys(m.autograd.stepped[last])
    named = [list(_parameters(m, frame, each)) for each in optimizers]
    if not all(named) or not isinstance(call, ast.Call):
        return None
    leaves = (each.history.leaf for optimizer in optimizers for each in optimizer.parameters)
    is_foreign = any(leaf and leaf.is_foreign for leaf in leaves)
    # An optimizer's own list is longer to write, but it is the right one on every path.
    spellings = dict.fromkeys(tuple(each[end] for each in named) for end in (0, -1))
    return SteppedPass(Expression(frame.source, call), list(spellings), is_foreign)


def _parameters(
    m: Machine, frame: Frame, optimizer_state: OptimizerState
) -> Iterator[OwnedParameters]:
    wanted = set(optimizer_state.parameters)

    def is_their_module(value: Value) -> bool:
        is_known = is_module(value) or (isinstance(value, Unknown) and value.weights is not None)
        return is_known and set(parameters_of(m, value)) == wanted

    def is_their_list(value: Value) -> bool:
        tensors = {each for each in getattr(value, "items", ()) if isinstance(each, Tensor)}
        return isinstance(value, Seq) and value.kind in ("list", "tuple") and tensors == wanted

    def is_their_optimizer(value: Value) -> bool:
        inner = value.attributes.get("optimizer") if isinstance(value, Instance) else None
        return state_of(value) is optimizer_state or (
            isinstance(value, Instance)
            and "param_groups" in value.attributes
            and state_of(inner) is optimizer_state
        )

    for holder, is_theirs in (
        (ParameterHolder.MODULE, is_their_module),
        (ParameterHolder.LIST, is_their_list),
        (ParameterHolder.OPTIMIZER, is_their_optimizer),
    ):
        if code := expression_for(frame, is_theirs):
            yield OwnedParameters(code, holder)
