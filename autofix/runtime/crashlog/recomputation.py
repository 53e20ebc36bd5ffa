"""What may make a checkpointed function compute otherwise the second time."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.index.mentions import definitions, imported_name, last_name, mentions
from autofix.index.project import Project
from autofix.runtime.crashlog.clues import Clue, CrashScene
from autofix.syntax.source import FunctionNode, Source

_CHECKPOINTS = ("checkpoint", "checkpoint_sequential", "checkpoint_wrapper")
_SWITCHES = ("gradient_checkpointing_enable", "apply_activation_checkpointing")
_CHANGES = ("append", "extend", "insert", "pop", "popleft", "update", "clear", "setdefault")
_TWICE = "under a checkpoint this runs twice, and the second run sees what the first has changed"


def changing_state(scene: CrashScene) -> Iterator[Clue]:
    project, logged = scene.locator.project, {each.path for each in scene.raised}
    calls = [
        (source, call)
        for source, node in mentions(project, project.paths, (*_CHECKPOINTS, *_SWITCHES))
        if isinstance(call := source.parents[node], ast.Call) and call.func is node
    ]
    calls.sort(key=lambda each: each[0].path not in logged)
    for source, call in calls:
        for home, function in _callees(project, source, call):
            yield from effects_in(home, function)
    yield from (Clue(*each, "this turns checkpointing on") for each in calls)


def _callees(project: Project, source: Source, call: ast.Call) -> list[tuple[Source, ast.AST]]:
    """What is no function of this file is taken for one of its modules."""
    names = [last_name(each) for each in call.args[:1]]
    found = [each for name in names for each in definitions(project, [source.path], name)]
    return found or list(definitions(project, [source.path], "forward"))


def effects_in(source: Source, function: ast.AST) -> Iterator[Clue]:
    """Changes to what outlives the call, and draws that a checkpoint does not repeat."""
    if not isinstance(function, FunctionNode):
        return
    names = (each for each in ast.walk(function) if isinstance(each, ast.Name))
    own = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    own -= {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    for node in ast.walk(function):
        match node:
            case ast.Call(callee) if "random" in _outside_torch(source, callee).split("."):
                yield Clue(source, node, "a checkpoint repeats only torch's own random numbers")
            case ast.Call(ast.Attribute(owner, name)) if name in _CHANGES:
                yield from [] if _root(owner) in own else [Clue(source, node, _TWICE)]
            case ast.Attribute(owner, _, ast.Store()) | ast.Subscript(owner, _, ast.Store()):
                if _root(owner) not in own:
                    yield Clue(source, source.statement(node), _TWICE)


def _outside_torch(source: Source, callee: ast.expr) -> str:
    name = imported_name(source, callee) or ""
    return "" if name.startswith("torch.") else name


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")
