"""The layers that may have left DistributedDataParallel waiting for a gradient."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.index.mentions import definitions, last_name, may_spell, mentions
from autofix.index.project import Project
from autofix.runtime.crashlog.clues import Clue, CrashScene
from autofix.syntax.source import Source

_WITH_WEIGHTS = ("Linear", "Conv", "Embedding", "Norm", "Parameter", "LSTM", "GRU", "Attention")

Layer = tuple[Source, ast.ClassDef, ast.Attribute]


def idle_layers(scene: CrashScene) -> Iterator[Clue]:
    """The layers that the message names. Failing that, those that nothing calls come first."""
    project = scene.locator.project
    layers = list(_layers(project, {each.path for each in scene.raised}))
    named = {part for item in scene.message.items for part in item.split(".") if not part.isdigit()}
    chosen = [each for each in layers if each[2].attr in named] if named else layers
    for source, _, target in chosen:
        reads = (node for _, node in mentions(project, project.paths, [target.attr]))
        if all(isinstance(getattr(each, "ctx", None), ast.Store) for each in reads):
            yield Clue(source, target, "nothing in the project uses this layer")
    calls = [(layer[0], call) for layer in chosen for call in _calls_of(*layer)]
    for judge in (_cut, _skipped):
        yield from (Clue(s, call, reason) for s, call in calls if (reason := judge(s, call)))
    if named:
        yield from (Clue(s, call, "see whether its result reaches the loss") for s, call in calls)


def _layers(project: Project, logged: set[str]) -> Iterator[Layer]:
    """The layers of the project's modules, first those in a class that a logged file names."""
    classes = [
        (source, owner)
        for source, function in definitions(project, project.paths, "forward")
        if isinstance(owner := source.parents[function], ast.ClassDef)
    ]
    own = {owner.name for _, owner in classes}
    texts = [project.original_text(path) for path in logged]
    classes.sort(key=lambda each: not any(may_spell(text, [each[1].name]) for text in texts))
    for source, owner in classes[: limits.RELATED_FILES]:
        for target, value in _assignments(owner):
            made = [last_name(each) for each in ast.walk(value) if isinstance(each, ast.Call)]
            if any(word in each for each in made for word in _WITH_WEIGHTS) or own & {*made[:1]}:
                yield source, owner, target


def _assignments(owner: ast.ClassDef) -> Iterator[tuple[ast.Attribute, ast.expr]]:
    for node in ast.walk(owner):
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                pairs = list(zip(targets, values, strict=False))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                pairs = [(target, value)]
            case _:
                continue
        for target, value in pairs:
            if isinstance(target, ast.Attribute) and last_name(target.value) == "self":
                yield target, value


def _calls_of(source: Source, owner: ast.ClassDef, target: ast.Attribute) -> Iterator[ast.Call]:
    for node in ast.walk(owner):
        if isinstance(node, ast.Call) and source.segment(node.func) == source.segment(target):
            yield node


def _cut(source: Source, call: ast.Call) -> str:
    for outer in source.ancestors(call):
        if isinstance(outer, ast.Attribute) and outer.attr in ("detach", "data", "argmax"):
            return f"`.{outer.attr}` cuts its graph"
        if any(last_name(each.context_expr) == "no_grad" for each in getattr(outer, "items", ())):
            return "it runs under `torch.no_grad()`"
    return ""


def _skipped(source: Source, call: ast.Call) -> str:
    is_conditional = any(isinstance(each, ast.If | ast.IfExp) for each in source.ancestors(call))
    return "it runs only on one branch" if is_conditional else ""
