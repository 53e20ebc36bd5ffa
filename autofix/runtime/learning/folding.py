"""Short names for sets of weights: `layers.0-11.mlp`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, Protocol, TypeVar

from autofix.runtime.learning.facts import ProcessFacts, SeenWeight

NameParts = tuple[str, ...]
_MOST_NAMED = 3
_LONGEST_NAMES = 70


class _Shaped(Protocol):
    @property
    def shape(self) -> Sequence[int]: ...


_W = TypeVar("_W", bound=_Shaped)


@dataclass(frozen=True)
class Fold(Generic[_W]):
    parts: NameParts
    members: tuple[tuple[NameParts, _W], ...]
    """The weights of the fold, each with its own full name."""

    @property
    def name(self) -> str:
        return ".".join(self.parts)

    @property
    def weights(self) -> list[_W]:
        return [weight for _, weight in self.members]

    def children(self) -> list[Fold[_W]]:
        """The folds one level down. A layer has none, as it holds nothing but weights."""
        depth = len(self.parts)
        if all(len(name) <= depth + 1 for name, _ in self.members):
            return []
        return _folded(((name[: depth + 1], name, w) for name, w in self.members), alike=True)


def covering(
    facts: ProcessFacts, weights: Iterable[SeenWeight], *, alike: bool = True
) -> list[Fold[SeenWeight]]:
    names = {each: tuple(facts.name(each).split(".")) for each in weights}
    models = {each.model for each in names}
    others = (e for e in facts.weights if e not in names and e.model in models and e.model >= 0)
    return covering_names(names, (tuple(facts.name(e).split(".")) for e in others), alike=alike)


def covering_names(
    names: Mapping[_W, NameParts], others: Iterable[NameParts], *, alike: bool
) -> list[Fold[_W]]:
    """The largest modules that have these weights and no others.

    Numbered modules share a fold. With `alike` they must also have the same shapes.
    """
    taken = {start for each in others for start in _starts(each)}
    covers = (
        (next((start for start in _starts(name) if start not in taken), name), name, weight)
        for weight, name in names.items()
    )
    return _folded(covers, alike=alike)


def merged(folds: Sequence[Fold[_W]]) -> Fold[_W]:
    """One fold for many, named by how they start and end."""
    if len(folds) == 1:
        return folds[0]
    columns = zip(*(each.parts[:-1] for each in folds), strict=False)
    start = next((n for n, column in enumerate([*columns, ()]) if len(set(column)) != 1))
    ends = list(dict.fromkeys(each.parts[-1] for each in folds))
    middle = ("*",) if any(len(each.parts) > start + 1 for each in folds) else ()
    end = ends[0] if len(ends) == 1 else "{" + ",".join(ends) + "}"
    rest = (*middle, end) if len(ends) <= _MOST_NAMED else ("*",)
    return Fold((*folds[0].parts[:start], *rest), tuple(m for f in folds for m in f.members))


def in_words(facts: ProcessFacts, weights: Iterable[SeenWeight]) -> str:
    return listed_folds(covering(facts, weights, alike=False))


def listed_folds(folds: Sequence[Fold[_W]]) -> str:
    is_long = len(folds) > _MOST_NAMED or sum(len(each.name) for each in folds) > _LONGEST_NAMES
    if is_long and len({each.parts[0] for each in folds}) == 1:
        folds = [merged(folds)]
    names = [f"`{each.name}`" for each in folds]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} other parts"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _starts(name: NameParts) -> list[NameParts]:
    return [name[:length] for length in range(1, len(name) + 1)]


def _folded(covers: Iterable[tuple[NameParts, NameParts, _W]], alike: bool) -> list[Fold[_W]]:
    members = defaultdict(list)
    for cover, name, weight in covers:
        members[cover].append((name, weight))
    folds = [Fold(cover, tuple(found)) for cover, found in members.items()]
    for position in reversed(range(max((len(each.parts) for each in folds), default=0))):
        kin = defaultdict(list)
        for fold in folds:
            parts = fold.parts
            if position < len(parts) and parts[position].isdecimal():
                parts = (*parts[:position], "", *parts[position + 1 :])
            shapes = tuple(tuple(each.shape) for each in fold.weights) if alike else ()
            kin[parts, shapes].append(fold)
        folds = [_numbered(each, position) for each in kin.values()]
    return folds


def _numbered(folds: list[Fold[_W]], position: int) -> Fold[_W]:
    if len(folds) == 1:
        return folds[0]
    numbers = sorted(int(each.parts[position]) for each in folds)
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    spans = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    if len(spans) > _MOST_NAMED + 1:
        spans[2:-1] = [".."]
    listed = f"[{','.join(spans)}]" if spans[1:] else spans[0]
    parts = (*folds[0].parts[:position], listed, *folds[0].parts[position + 1 :])
    return Fold(parts, tuple(member for each in folds for member in each.members))
