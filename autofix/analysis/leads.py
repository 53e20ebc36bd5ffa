"""The entries that retrace the calls in a crash log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autofix import limits
from autofix.analysis.entries import Entry, Mode
from autofix.index.catalogue import Catalogue
from autofix.index.function_facts import FunctionFacts
from autofix.model.locations import Location, Stack


def entries_along(catalogue: Catalogue, stacks: Sequence[Stack]) -> Iterator[Entry]:
    """An entry for each outer call of the first stack, steered through all the calls below it."""
    raised, *others = (
        [function for each in stack if (function := _function_at(catalogue, each))]
        for stack in stacks
    )
    for depth, start in enumerate(raised[: limits.LOGGED_ENTRIES]):
        below = [*raised[depth:], *(f for each in others for f in each if f not in raised)]
        goals = {(each.path, each.line) for each in below if each is not start and each.name}
        via = {name for each in below for name in (each.class_name, each.name) if name}
        entry = Entry(start.path, start.class_name, start.name, Mode.TRAIN)
        yield entry._replace(goals=tuple(sorted(goals)), via=tuple(sorted(via)), is_thorough=True)


def _function_at(catalogue: Catalogue, place: Location) -> FunctionFacts | None:
    """The function at a place in a log. A nested function counts as the one around it."""
    for each in catalogue.facts(place.path).functions:
        scope = ".".join(filter(None, (each.class_name, each.name)))
        if each.name != "" and f"{place.scope}.".startswith(f"{scope}."):
            return each
    return None
