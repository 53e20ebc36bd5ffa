"""When two rounds of a loop are too few to show what one update does to the next."""

from __future__ import annotations

from collections.abc import Iterator

from autofix import limits
from autofix.domain.autograd import Action
from autofix.interpreter.machine import Machine


def further_rounds(m: Machine, before: int, latest: int) -> Iterator[bool]:
    """Given how many backward passes had run before the loop, and before its latest round.

    Each is True if it is for a carried graph, and False if the updates have only just begun.
    """
    backwards = m.autograd.backwards
    for number in range(limits.FURTHER_ROUNDS):
        is_carried = _hides_carried_graph(m, before, latest)
        if not (is_carried or (not number and before == latest < len(backwards))):
            return
        latest = len(backwards)
        yield is_carried


def _hides_carried_graph(m: Machine, before: int, latest: int) -> bool:
    """Whether the round before the latest was a special one, and left no usual graph.

    A state that starts as zeros needs no gradient, and so no weight is saved on its account. And
    `if i % k == 0` detaches it in the first round.
    """
    autograd = m.autograd
    if not before < latest < len(autograd.backwards):
        return False
    earlier, passes = autograd.backwards[latest - 1], autograd.backwards[latest:]
    since = earlier.point.time
    # A graph from before the loop is shared by all rounds, and a further one shows nothing new.
    began = (0, *earlier.iterations[: len(m.nesting.iterations) + 1])[-1]
    made = (node.point.time for each in passes for node in each.visited if node.holds_buffers)
    is_carried = earlier.retains and any(began < time < since for time in made)
    if not (is_carried or m.nesting.skipped_detach > since):
        return False
    failed = (each.node for each in autograd.violations if each.backward in passes)
    if any(node and node.point.time < since for node in failed):
        return False  # it shows already
    return any(each.action is Action.STEP and each.point.time > since for each in autograd.events)
