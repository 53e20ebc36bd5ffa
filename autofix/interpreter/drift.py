"""Whether the few rounds that a cut loop runs can stand for the rounds that were left out."""

from __future__ import annotations

from autofix.domain.assumptions import Gap
from autofix.domain.reach import held_by, reachable
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import Bound, Dict, Frame, Function, Instance, Seq, Value
from autofix.interpreter.machine import Machine

_Places = dict[tuple[object, ...], Value]
"""What each variable, attribute and member holds, by the path that leads to it."""


class DriftWatch:
    """Records a gap if a round changes more than numbers and tensors. Only proofs need that."""

    def __init__(self, m: Machine) -> None:
        self._m, self._frame, self._node = m, m.frame, m.node
        self._places: _Places | None = None
        self._built = 0

    def end_round(self) -> None:
        """The first round may set things up, so each later one is compared with the one before."""
        m = self._m
        if m.log.trace is None or m.log.gaps[Gap.SHORT_SAMPLE]:
            return
        places, built = _places(self._frame), _built(m)
        if self._places is not None and (built > self._built or _differ(self._places, places)):
            current, (m.frame, m.node) = (m.frame, m.node), (self._frame, self._node)
            m.assume(Gap.SHORT_SAMPLE)
            m.frame, m.node = current
        self._places, self._built = places, built


def note_unmet(m: Machine, members: list[Value]) -> None:
    """The real program may pick or drop any of these members, where the run does not."""
    if m.log.trace is not None and any(map(is_actor, reachable(members))):
        m.assume(Gap.SHORT_SAMPLE)


def is_actor(value: Value) -> bool:
    """Whether it matters which one it is: true of a network, an optimizer, a function, a weight."""
    if isinstance(value, Unknown):
        return value.optimizer_state is not None
    if isinstance(value, Tensor):
        return value.storage.role is Role.PARAMETER and value.history.leaf is not None
    return isinstance(value, (Instance, Function))


def _built(m: Machine) -> int:
    """The number of parameters and optimizers so far."""
    own = (each for each in m.autograd.leaves if not (each.is_foreign or each.is_assumed))
    return sum(each.storage.role is Role.PARAMETER for each in own) + len(m.autograd.optimizers)


def _places(frame: Frame) -> _Places:
    frames = [frame]
    for inner in frames:
        frames += [each for each in (inner.enclosing, inner.caller) if each and each not in frames]
    pending: list[tuple[tuple[object, ...], Value]] = [
        ((each, name), value) for each in frames for name, value in each.variables.items()
    ]
    places: _Places = {}
    opened: set[int] = set()
    for path, value in pending:
        places[path] = value
        is_open = isinstance(value, (Seq, Dict, Bound, Instance, Function))
        if is_open and id(value) not in opened:
            opened.add(id(value))
            pending += [((*path, key), member) for key, member in _members(value)]
    return places


def _members(value: Value) -> list[tuple[object, Value]]:
    if isinstance(value, Instance):
        state = [(None, value.state)] if isinstance(value.state, Value) else []
        return [*value.attributes.items(), *state]
    return list(enumerate(held_by(value)))


def _differ(before: _Places, after: _Places) -> bool:
    """A list may grow, and each round may make its own objects, but nothing that lasts may move."""
    lasting = set(map(id, before.values())) & set(map(id, after.values()))

    def positions(places: _Places) -> dict[tuple[object, ...], int]:
        return {p: id(each) for p, each in places.items() if id(each) in lasting and is_actor(each)}

    return not before.keys() <= after.keys() or positions(before) != positions(after)
