"""A layer that is built and never called, while its twin is called in its place."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator

from autofix.dataflow.own_fields import own_field
from autofix.index.mentions import mentions
from autofix.runtime.learning import reading
from autofix.runtime.learning.causes import FEWEST_STEPS, LearningCause
from autofix.runtime.learning.facts import ProcessFacts, SeenWeight
from autofix.runtime.locator import Locator
from autofix.runtime.recording import RecordedStack


def passed_over(facts: ProcessFacts, locator: Locator) -> Iterator[LearningCause]:
    idle: dict[RecordedStack, list[SeenWeight]] = defaultdict(list)
    for each in facts.weights:
        is_unused = each.is_trainable and not (each.is_given or each.losses or each.has_moved)
        if is_unused and facts.steps(each) >= FEWEST_STEPS:
            idle[each.made].append(each)
    for stack, weights in idle.items():
        for place in reading.spots(locator, stack)[:1]:
            if twin := _twin_called_twice(locator, place):
                yield LearningCause(
                    "untrained-parameter",
                    stack,
                    "this builds {}, which nothing calls",
                    f"`self.{twin}` is built in the same way, and one method calls it twice.",
                    "Call this layer in one of those places. If they are meant to share their "
                    "weights, remove it.",
                    tuple(weights),
                )


def _twin_called_twice(locator: Locator, place: reading.Spot) -> str:
    source, statement = place[0], place[0].statement(place[1])
    cls = next((each for each in source.ancestors(statement) if type(each) is ast.ClassDef), None)
    name = own_field(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
    project = locator.project
    if not (cls and name) or len(list(mentions(project, project.paths, [name]))) > 1:
        return ""
    twins = {
        own_field(each.targets[0])
        for each in source.block(statement)
        if isinstance(each, ast.Assign) and isinstance(statement, ast.Assign)
        if ast.dump(each.value) == ast.dump(statement.value)
    } - {name, ""}
    for method in cls.body:
        calls = Counter(own_field(e.func) for e in ast.walk(method) if isinstance(e, ast.Call))
        if repeated := sorted(each for each in twins if calls[each] > 1):
            return repeated[0]
    return ""
