"""Turning a run's sites into places in the user's files."""

from __future__ import annotations

import ast

from autofix.analysis.autograd.graph import Updater
from autofix.analysis.hazards import Spot, Stack
from autofix.analysis.machine import Machine
from autofix.analysis.source import FunctionNode, Located, Source, span_of
from autofix.analysis.values import Frame, Site

Level = tuple[Frame, Located]
_LONGEST_CODE = 200


def spot(source: Source, node: Located) -> Spot:
    return Spot(
        source.path,
        span_of(node),
        source.origin(node.lineno),
        source.origin(source.statement(node).lineno),
        source.scope_name(node),
        " ".join(source.segment(node).split())[:_LONGEST_CODE],
    )


def levels(site: Site | None) -> list[Level]:
    """The user's part of a site's stack. The call that starts a run is ours, not theirs."""
    return [
        (frame, node)
        for frame, node in (site.user_stack() if site else ())
        if not isinstance(node, FunctionNode) and node in frame.source.parents
    ]


def stack(site: Site | None) -> Stack:
    return tuple(spot(frame.source, node) for frame, node in levels(site))


def route(site: Site) -> tuple[Located, ...]:
    """Equal for two executions of one piece of code by the same chain of calls."""
    return tuple([node for _, node in site.stack()])


def is_optimizer_method(frame: Frame) -> bool:
    receiver = next(iter(frame.variables.values()), None)
    return frame.function is not None and isinstance(getattr(receiver, "state", None), Updater)


def caller_of_helpers(m: Machine, site: Site, related: Site | None) -> Level | None:
    """The site, or the call of the shared helper that it lies in.

    A helper acts on what it is given, or is called from several places. The climb stops at the
    function that also holds the related site.
    """
    own, home = levels(site), {frame for frame, _ in levels(related)}
    while len(own) > 1 and own[-1][0] not in home and _is_helper(m, *own[-1]):
        own.pop()
    return own[-1] if own else None


def _is_helper(m: Machine, frame: Frame, node: Located) -> bool:
    function = frame.function
    if function is None:
        return False
    if is_optimizer_method(frame) or len(m.calls.get(function.node, ())) > 1:
        return True
    parameters = [parameter.arg for parameter in function.node.args.args]
    given = set(parameters[1:] if parameters[:1] == ["self"] else parameters)
    loops = [each.iter for each in frame.source.ancestors(node) if isinstance(each, ast.For)]
    subject = node.func if isinstance(node, ast.Call) else getattr(node, "target", node)
    named = {n.id for n in ast.walk(subject) if isinstance(n, ast.Name)}
    if named & given or "self" in named:
        return bool(named & given)
    return any(isinstance(n, ast.Name) and n.id in given for loop in loops for n in ast.walk(loop))
