"""The table of what learns: a handful of rows, however large the model."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from autofix.backports import StrEnum
from autofix.report.style import Style, Tone, counted
from autofix.runtime.learning.facts import ProcessFacts, SeenWeight, facts_of, size_of
from autofix.runtime.learning.folding import Fold, covering, merged
from autofix.runtime.recording import Recording

_DETAILED_ROWS = 8
"""Modules that learn are shown in parts for as long as the table is no longer than this."""
_MOST_ROWS = 12
_BAR = 10
_CELLS_IN_A_DECADE = 2
_WIDEST_NAME = 44


class Progress(StrEnum):
    NOT_FINITE = "not-finite"
    NO_OPTIMIZER = "no-optimizer"
    NO_GRADIENT = "no-gradient"
    ZERO_GRADIENT = "zero-gradient"
    UNMOVED = "unmoved"
    LEARNS = "learns"
    FOLLOWS = "follows"
    COPY = "copy"
    FROZEN = "frozen"
    IDLE = "idle"


_STILL = (Progress.UNMOVED, Progress.ZERO_GRADIENT)
_WORDS = {
    Progress.NOT_FINITE: ("gradient is not finite", Tone.ERROR),
    Progress.NO_OPTIMIZER: ("in no optimizer", Tone.WARNING),
    Progress.NO_GRADIENT: ("gets no gradient", Tone.WARNING),
    Progress.ZERO_GRADIENT: ("gets only zeros", Tone.WARNING),
    Progress.UNMOVED: ("weights never move", Tone.WARNING),
    Progress.LEARNS: ("learns", Tone.GOOD),
    Progress.FOLLOWS: ("updated without gradients", Tone.PLAIN),
    Progress.COPY: ("in no optimizer, yet changes", Tone.WARNING),
    Progress.FROZEN: ("frozen", Tone.PLAIN),
    Progress.IDLE: ("gets no gradient, in no optimizer", Tone.PLAIN),
}


@dataclass(frozen=True)
class ModuleRow:
    module: str
    state: Progress
    weights: int
    gradient: float | None
    """The norm, at the latest sampled step at which it was not zero."""


def learning_table(recording: Recording) -> list[ModuleRow]:
    """Ranks and workers that have the same models share their rows."""
    distinct = {tuple(map(each.name, each.weights)): each for each in reversed(facts_of(recording))}
    return [row for facts in reversed(distinct.values()) for row in _rows(facts)]


def table_as_json(rows: Sequence[ModuleRow]) -> list[dict[str, object]]:
    return [vars(row) | {"state": row.state.value} for row in rows]


def render_table(rows: Sequence[ModuleRow], style: Style) -> str:
    if not rows:
        return ""
    shown = sorted(rows, key=lambda row: list(Progress).index(row.state))[:_MOST_ROWS]
    shown = [row for row in rows if any(row is each for each in shown)]
    names = [_shortened(row.module) for row in shown]
    width = max(map(len, ["module", *names]))
    largest = max(row.gradient or 0 for row in shown)
    lines = [
        style.paint("What learns", Tone.STRONG),
        f"  {'module':{width}}  weights  gradient norm",
    ]
    for name, row in zip(names, shown, strict=True):
        size = f"{row.gradient:.1e}" if row.gradient else ""
        bar = _bar(row, largest)
        cells = f"  {name:{width}}  {_count(row.weights):>7}  {bar:{_BAR}} {size:7}  "
        lines.append(style.paint(cells) + style.paint(*_WORDS[row.state]))
    if len(rows) > len(shown):
        lines.append(f"  and {counted(len(rows) - len(shown), 'more row')} in `--format json`")
    return "\n".join(lines) + "\n\n"


def _state(weight: SeenWeight) -> Progress:
    if weight.is_spoilt:
        return Progress.NOT_FINITE
    if weight.is_nonzero:
        if not weight.learns:
            return Progress.NO_OPTIMIZER
        if weight.copies_learner and not weight.holders:
            return Progress.COPY  # An average moves too, whether or not its gradients are used.
        return Progress.UNMOVED if weight.has_moved is False else Progress.LEARNS
    if weight.is_given:
        return Progress.ZERO_GRADIENT
    if weight.has_moved:
        return Progress.FOLLOWS
    if not weight.is_trainable:
        return Progress.FROZEN
    return Progress.NO_GRADIENT if weight.holders else Progress.IDLE


def _rows(facts: ProcessFacts) -> list[ModuleRow]:
    groups: dict[tuple[str, Progress], list[SeenWeight]] = defaultdict(list)
    states = {each: _state(each) for each in facts.weights}
    layers = {each.layer for each, state in states.items() if state is Progress.LEARNS}
    for weight, state in states.items():
        # Some biases cancel out, such as a key's or one before a norm, and are no news.
        if weight.is_given and len(weight.shape) == 1 and weight.layer in layers:
            state = Progress.LEARNS if state in _STILL and not weight.is_bare else state
        # A sharder's gathered copies belong to no module, and stand for weights that do.
        if weight.size and not (facts.is_sharded and weight.model < 0 and not weight.holders):
            groups[facts.name(weight).partition(".")[0], state].append(weight)
    folds = {key: covering(facts, weights) for key, weights in groups.items()}

    def length() -> int:
        return sum(map(len, folds.values()))

    for key in sorted(folds, key=lambda key: -len(folds[key])):
        if length() > _DETAILED_ROWS:
            folds[key] = covering(facts, groups[key], alike=False)
    for key in sorted(folds, key=lambda key: -len(folds[key])):
        if length() > _MOST_ROWS:
            folds[key] = [merged(folds[key])]
    learning = [found for (_, state), found in folds.items() if state is Progress.LEARNS]
    while _split_largest(learning, _DETAILED_ROWS - length()):
        pass
    placed = [(fold, state) for (_, state), found in folds.items() for fold in found]
    placed.sort(key=lambda pair: min((each.model, each.rank) for each in pair[0].weights))
    return [_row(fold, state) for fold, state in placed]


def _split_largest(groups: list[list[Fold[SeenWeight]]], room: int) -> bool:
    folds = [(fold, group) for group in groups for fold in group if "*" not in fold.parts]
    for fold, group in sorted(folds, key=lambda pair: -size_of(pair[0].weights)):
        if 0 < len(children := fold.children()) <= room + 1 and "{" not in fold.parts[-1]:
            group.remove(fold)
            group += children
            return True
    return False


def _row(fold: Fold[SeenWeight], state: Progress) -> ModuleRow:
    norm = math.hypot(*(each.gradient for each in fold.weights))
    is_known = state is Progress.ZERO_GRADIENT or (norm and state is not Progress.NOT_FINITE)
    return ModuleRow(fold.name, state, size_of(fold.weights), norm if is_known else None)


def _bar(row: ModuleRow, largest: float) -> str:
    """Gradients differ by orders of magnitude, so the scale is logarithmic."""
    if not row.gradient:
        return ""
    decades = math.log10(largest) - math.log10(row.gradient)
    return "#" * max(_BAR - round(_CELLS_IN_A_DECADE * decades), 1)


def _count(number: int) -> str:
    for unit, letter in ((10**9, "B"), (10**6, "M"), (10**3, "K")):
        if number >= unit:
            return f"{number / unit:.1f}{letter}"
    return str(number)


def _shortened(name: str) -> str:
    """The model and the innermost modules say most."""
    model, *rest = name.split(".")
    while len(name) > _WIDEST_NAME and len(rest) > 1:
        del rest[0]
        name = f"{model}...{'.'.join(rest)}"
    return name
