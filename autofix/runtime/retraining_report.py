"""What a fix does to training, in words, in a short table by module, and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from math import hypot, isfinite

from autofix.report.style import Style, Tone, counted
from autofix.runtime.learning.folding import Fold, covering_names, listed_folds, merged
from autofix.runtime.retraining import Fate, Laggard, ModuleGap, Retraining

_MOST_ROWS = 10
_FATES = {
    Fate.NO_GRADIENT: "no gradient arrives",
    Fate.ONLY_ZEROS: "the gradient is always zero",
    Fate.NOT_STEPPED: "no optimizer takes a step there",
    Fate.UNMOVED: "the steps leave the weights as they are",
    Fate.NOT_FINITE: "the gradient is not finite",
}


@dataclass(frozen=True)
class _Named:
    """Stands for the item at this index while names are folded."""

    index: int
    shape: tuple[int, ...] = ()


def _covering(names: Sequence[str], chosen: Iterable[int]) -> list[Fold[_Named]]:
    own = {_Named(index): tuple(names[index].split(".")) for index in chosen}
    others = {tuple(each.split(".")) for each in names} - set(own.values())
    return covering_names(own, others, alike=False)


def sentences(facts: Retraining) -> Iterator[str]:
    unit = ("optimizer step",) if facts.has_optimizer else ("backward pass", "backward passes")
    start = "It now runs" if facts.was_broken else "It runs"
    end = "to its end" if facts.has_ended else "until autofix stopped it"
    yield f"{start}: {counted(facts.steps, *unit)}, {end}."
    groups: dict[tuple[bool, Fate, str], list[int]] = {}
    for index, each in enumerate(facts.laggards):
        groups.setdefault((not each.has_learned, each.fate, each.optimizer), []).append(index)
    names = [*(each.name for each in facts.laggards), *facts.learners]
    for _, members in sorted(groups.items()):
        subject = listed_folds(_covering(names, members))
        yield _sentence(subject, facts.laggards[members[0]], is_plural=" and " in subject)
    if newcomers := [n for n, name in enumerate(names) if name in facts.newcomers]:
        yield f"The fix makes {listed_folds(_covering(names, newcomers))} learn."
    if facts.laggards and facts.learners:
        learn = counted(len(facts.learners), "parameter tensor learns", "parameter tensors learn")
        yield f"In all, {learn}."
    elif facts.learners:
        learn = counted(len(facts.learners), "tensor learns", "tensors learn")
        yield f"No parameter has stopped learning ({learn})."
    elif not facts.laggards:
        yield "Nothing gets a gradient other than zero."
    yield from (f"Not checked: {each}." for each in facts.unchecked)


def _sentence(subject: str, laggard: Laggard, *, is_plural: bool) -> str:
    subject += laggard.optimizer and f" ({laggard.optimizer})"
    if laggard.fate is Fate.UNMATCHED:
        return (
            f"{subject} learned in the original, and could not be found in this run. Check that "
            "by hand."
        )
    if laggard.has_learned:
        verb = "have" if is_plural else "has"
        return f"{subject} {verb} stopped learning: {_FATES[laggard.fate]}."
    verb = "do" if is_plural else "does"
    return f"{subject} {verb} not learn: {_FATES[laggard.fate]}."


def render_gaps(gaps: Sequence[ModuleGap], style: Style) -> str:
    """The table of where the gradients differ. It is empty if none does."""
    if all(each.step is None for each in gaps):
        return ""
    folds = sorted(_folds(gaps), key=lambda fold: gaps[fold.weights[0].index].step or float("inf"))
    rows = [_row(fold.name, [gaps[each.index] for each in fold.weights]) for fold in folds]
    table = [
        ("module", "optimizer", "from step", "norm before", "norm now", "norm of difference"),
        *rows,
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  " + "  ".join(cell.ljust(n) for cell, n in zip(row, widths, strict=True) if n).rstrip()
        for row in table[: _MOST_ROWS + 1]
    ]
    if len(rows) > _MOST_ROWS:
        lines.append(f"  and {counted(len(rows) - _MOST_ROWS, 'more row')} in `--format json`")
    if len({each.step for each in gaps} - {None}) > 1:
        lines.append("  Look at the earliest step first: later differences may only be its result.")
    title = style.paint("The first step at which each module's gradients differ", Tone.STRONG)
    return "\n".join([title, *map(style.paint, lines)]) + "\n\n"


def _folds(gaps: Sequence[ModuleGap]) -> list[Fold[_Named]]:
    """As much detail as fits. Modules share a row only if they differ from the same step."""
    groups: dict[object, list[int]] = {}
    for index, each in enumerate(gaps):
        groups.setdefault((each.optimizer, each.step, each.after == 0), []).append(index)
    # A module's own weights stand beside its children.
    names = [f"{each.module}.weights" for each in gaps]
    covers = [_covering(names, members) for members in groups.values()]
    if sum(map(len, covers)) > _MOST_ROWS:
        return [merged(each) for each in covers]
    waiting, folds = [fold for each in covers for fold in each], list[Fold[_Named]]()
    while waiting:
        children = (fold := waiting.pop(0)).children()
        if 0 < len(children) <= _MOST_ROWS - len(folds) - len(waiting):
            waiting += children
        else:
            folds.append(fold)
    return sorted(folds, key=lambda fold: fold.weights[0].index)


def _row(name: str, gaps: list[ModuleGap]) -> tuple[str, ...]:
    name, optimizer = name.removesuffix(".weights"), gaps[0].optimizer or "none"
    if gaps[0].step is None:
        return name, optimizer, "", "", "", "the same"
    before, after = hypot(*(each.before for each in gaps)), hypot(*(each.after for each in gaps))
    distance = hypot(*(each.distance for each in gaps))
    share = f" ({100 * distance / before:.3g}%)" if before and distance < 10 * before else ""
    cells = f"{before:.3g}", f"{after:.3g}", f"{distance:.3g}{share}"
    return name, optimizer, str(gaps[0].step), *cells


def as_json(facts: Retraining) -> dict[str, object]:
    def plain(gap: ModuleGap) -> dict[str, object]:
        """JSON has no word for a number that is not finite."""
        items = asdict(gap).items()
        return {k: None if isinstance(v, float) and not isfinite(v) else v for k, v in items}

    return {
        "steps": facts.steps,
        "ended": facts.has_ended,
        "learning": len(facts.learners),
        "newly_learning": sorted(facts.newcomers),
        "not_learning": [
            {
                "name": each.name,
                "optimizer": each.optimizer,
                "cause": each.fate.value,
                "learned_before": each.has_learned,
            }
            for each in facts.laggards
        ],
        "modules": list(map(plain, facts.modules)),
        "unchecked": facts.unchecked,
    }
