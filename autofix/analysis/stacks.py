"""Turning a run's points into locations in the user's files."""

from __future__ import annotations

import ast

from autofix.domain.tensors import OptimizerState
from autofix.domain.values import Frame, ProgramPoint
from autofix.interpreter.machine import Machine
from autofix.model.locations import Stack
from autofix.syntax.locating import location
from autofix.syntax.source import FunctionNode, Located

StackEntry = tuple[Frame, Located]


def stack_entries(point: ProgramPoint | None) -> list[StackEntry]:
    """The user's part of a point's stack. The call that starts a run is ours, not theirs."""
    return [
        (frame, node)
        for frame, node in (point.user_stack() if point else ())
        if not isinstance(node, FunctionNode) and node in frame.source.parents
    ]


def stack(point: ProgramPoint | None) -> Stack:
    return tuple(location(frame.source, node) for frame, node in stack_entries(point))


def route(point: ProgramPoint) -> tuple[Located, ...]:
    """A key that is equal for two executions of one piece of code by the same chain of calls."""
    return tuple([node for _, node in point.stack()])


def is_optimizer_method(frame: Frame) -> bool:
    receiver = next(iter(frame.variables.values()), None)
    return frame.function is not None and isinstance(
        getattr(receiver, "state", None), OptimizerState
    )


def caller_of_helpers(
    m: Machine, point: ProgramPoint, related: ProgramPoint | None
) -> StackEntry | None:
    """The point, or the call of the shared helper that it lies in.

    A helper acts on what it is given, or is called from several places. The climb stops at the
    function that also holds the related point.
    """
    own, home = stack_entries(point), {frame for frame, _ in stack_entries(related)}
    while len(own) > 1 and own[-1][0] not in home and _is_helper(m, *own[-1]):
        own.pop()
    return own[-1] if own else None


def _is_helper(m: Machine, frame: Frame, node: Located) -> bool:
    function = frame.function
    if function is None:
        return False
    if is_optimizer_method(frame) or len(m.log.calls.get(function.node, ())) > 1:
        return True
    parameters = [parameter.arg for parameter in function.node.args.args]
    given = set(parameters[1:] if parameters[:1] == ["self"] else parameters)
    loops = [each.iter for each in frame.source.ancestors(node) if isinstance(each, ast.For)]
    subject = node.func if isinstance(node, ast.Call) else getattr(node, "target", node)
    named = {n.id for n in ast.walk(subject) if isinstance(n, ast.Name)}
    if named & given or "self" in named:
        return bool(named & given)
    return any(isinstance(n, ast.Name) and n.id in given for loop in loops for n in ast.walk(loop))
