"""The settings without which a run would not have met a violation."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator

from autofix import limits
from autofix.analysis.attribution import layer_at
from autofix.analysis.stacks import stack_entries
from autofix.domain.autograd import Violation
from autofix.domain.graph import point_of
from autofix.domain.values import ProgramPoint
from autofix.interpreter.machine import Machine
from autofix.model.configuration import NeededSetting, Setting


def needed_settings(m: Machine, violation: Violation) -> tuple[NeededSetting, ...]:
    if not m.log.settings:
        return ()
    needed: dict[Setting, bool] = {}
    for setting, is_overridden in _needed(m, violation):
        needed[setting] = needed.get(setting, False) or is_overridden
    listed = [
        NeededSetting(each.path, each.key, _written(each), is_overridden)
        for each, is_overridden in needed.items()
        if each.path
    ]
    return tuple(listed[: limits.NAMED_SETTINGS])


def _written(setting: Setting) -> str:
    is_python = setting.path.endswith((".py", ".ipynb")) or isinstance(setting.value, str)
    return (str(setting.value) if is_python else json.dumps(setting.value))[: limits.QUOTED_CODE]


def _needed(m: Machine, violation: Violation) -> Iterator[tuple[Setting, bool]]:
    """The settings that picked the layers, made a layer return its input, or led the way there."""
    write = violation.write
    points = [each for each in (point_of(violation.node), write and write.point) if each]
    layers = [each for point in points if (each := layer_at(m, point))]
    apart = [each for each in layers if layers.count(each) < len(points)]
    subjects = [violation.storage, *apart, *(each.cls for each in apart)]
    own = {each for point in points + [e.made for e in layers] for each in _conditions(point)}
    shared = set(_conditions(point_of(violation.backward)))
    for use in m.log.settings:
        is_on_the_way = use.subject in own and (use.is_overridden or use.subject not in shared)
        if is_on_the_way or any(use.subject is each for each in subjects if each):
            yield use.setting, use.is_overridden


def _conditions(point: ProgramPoint | None) -> Iterator[ast.AST]:
    """The tests, and their operands, of the branches on the way to the point."""
    for frame, node in stack_entries(point):
        for outer in frame.source.ancestors(node):
            if isinstance(outer, (ast.If, ast.IfExp)):
                yield from ast.walk(outer.test)
