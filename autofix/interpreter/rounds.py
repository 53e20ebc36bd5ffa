"""When a loop that is cut short needs fewer rounds than two, and when it needs more."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.domain.autograd import Action
from autofix.domain.tensors import Unknown
from autofix.domain.values import Const, NonTensor, Seq, Value
from autofix.index.sites import sites_in
from autofix.interpreter.machine import Machine


def activity(m: Machine) -> int:
    """A count that grows whenever the run does something that bears on gradients."""
    return len(m.log.statements_with_grad) + len(m.autograd.backwards) + len(m.autograd.events)


def needs_no_further_round(m: Machine, loop: ast.stmt, before: int) -> bool:
    """Whether a loop has run all its sites with gradients off, and so leaves no graph behind.

    `before` is the `activity` at the loop's start.
    """
    if m.autograd.grad_enabled or activity(m) > before:
        return False
    source = m.frame.source
    return all(source.statement(node) in m.log.statements for node, _ in sites_in(source, loop))


def is_plain(m: Machine, item: Value) -> bool:
    """Whether an item is only a batch, or a counter that picks no object.

    An object needs a round.
    """
    if isinstance(item, Seq):
        return all(is_plain(m, each) for each in item.items)
    if isinstance(item, Unknown):
        is_object = item.node or item.weights or item.optimizer_state
        return not is_object and item not in m.budget.positions
    return isinstance(item, (Const, NonTensor)) and item not in m.budget.positions


def further_rounds(m: Machine, before: int, latest: int) -> Iterator[bool]:
    """Yield once for each further round that a cut loop needs.

    `before` and `latest` count the backward passes before the loop and before its latest round.
    True means that the round is for a carried graph, False that the updates have only just begun.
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
    `if i % k == 0` detaches it in the first round. A stored value that its own round did not
    backpropagate survives one pass, and fails only in the next.
    """
    autograd = m.autograd
    if not before < latest < len(autograd.backwards):
        return False
    earlier, passes = autograd.backwards[latest - 1], autograd.backwards[latest:]
    since = earlier.point.time
    # A graph from before the loop is shared by all rounds, and a further one shows nothing new.
    began = (0, *earlier.iterations[: len(m.nesting.iterations) + 1])[-1]
    made = (node.point.time for each in passes for node in each.visited if node.holds_buffers)
    is_carried = any(began < time < since for time in made)
    if not (is_carried or m.nesting.skipped_detach > since):
        return False
    failed = (each.node for each in autograd.violations if each.backward in passes)
    if any(node and node.point.time < since for node in failed):
        return False  # it shows already
    return any(each.action is Action.STEP and each.point.time > since for each in autograd.events)
