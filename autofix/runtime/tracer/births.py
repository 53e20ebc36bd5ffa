"""Where and when each node of the graph was made.

Each thread numbers its own nodes, so a number means something only to the main thread. A node of
another thread, such as DataParallel's or the one that runs a GPU's backward pass, carries a stamp.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from itertools import islice
from typing import Any, Iterable, NamedTuple

import torch

from . import graphs, saves, stacks
from .graphs import Node
from .saves import local
from .stacks import Stack

_MOST_STACKS = 100_000
_NODES_OF_A_WRITE = 2
"""After its own node, a write to a view makes one for the base and one for the view."""
_STAMP = "autofix.birth"


class _Birth(NamedTuple):
    stack: Stack
    passes_before: int


_unstamped: dict[int, tuple[int, _Birth, Any]] = {}
"""By thread, the latest node's number and birth, and the result that will get that node."""


def note_node(following: int) -> Stack:
    """Note the node that was made before the number `following` was reached."""
    local.last_node, node_stacks = following, local.node_stacks
    stack = node_stacks[following - 1] = stacks.here()
    if len(node_stacks) > _MOST_STACKS:
        # The very first nodes stay: constructors and set-up code make graphs that live long.
        for number in list(islice(node_stacks, _MOST_STACKS // 10, _MOST_STACKS // 2)):
            del node_stacks[number]
    return stack


def note_result(result: object) -> None:
    """Torch gives a result its node only after the operation, so the stamp has to wait."""
    flush()
    number = local.last_node - 1
    if number >= 0:
        birth = _Birth(local.node_stacks.get(number, ()), saves.passes_begun)
        _unstamped[threading.get_ident()] = number, birth, result


def flush() -> None:
    """Stamp the node of this thread's latest operation."""
    if latest := _unstamped.pop(threading.get_ident(), None):
        _stamp_result(*latest)


def flush_all() -> None:
    """A thread of a pool may wait for long after its last operation."""
    for latest in list(_unstamped.values()):
        _stamp_result(*latest)


def _stamp_result(number: int, birth: _Birth, result: Any) -> None:
    for each in result if isinstance(result, (list, tuple)) else (result,):
        # A write to a view gives its base a node too. Torch refuses to show some views' nodes.
        for tensor in (each, each._base) if isinstance(each, torch.Tensor) else ():
            with suppress(RuntimeError):
                node = getattr(tensor, "grad_fn", None)
                if node is not None and 0 <= node._sequence_nr() - number <= _NODES_OF_A_WRITE:
                    node.metadata.setdefault(_STAMP, birth)


def note_derivatives(gradients: Iterable[Any], older: Iterable[Node]) -> None:
    """Stamp the nodes that a pass with `create_graph` has added to the `older` ones."""
    roots = graphs.roots_of(each for each in gradients if each is not None)
    for node in set(graphs.below(roots)).difference(older):
        if not hasattr(node, "variable"):
            node.metadata.setdefault(_STAMP, _Birth((), saves.passes_begun))


def made_at(node: Node) -> Stack:
    birth: _Birth | None = node.metadata.get(_STAMP)
    return birth.stack if birth else local.node_stacks.get(graphs.number_of(node) or 0, ())


def precedes(node: Node, pass_number: int, clock: int) -> bool:
    """Whether the node is older than a pass, which began when its thread was at node `clock`."""
    birth: _Birth | None = node.metadata.get(_STAMP)
    return birth.passes_before < pass_number if birth else node._sequence_nr() < clock
