"""What the world outside can see of a value."""

from __future__ import annotations

from collections.abc import Iterable

from autofix import limits
from autofix.domain.storage import Role
from autofix.domain.tensors import OptimizerState, Tensor, Unknown
from autofix.domain.values import Const, Dict, Instance, Seq, Value
from autofix.interpreter.machine import Machine

_HOLDERS = frozenset({Seq, Dict, Instance, Unknown})


def visible_term(m: Machine, values: Iterable[Value], *, with_gradients: bool = False) -> int:
    """A term for everything that can be reached from the values.

    Code that we cannot see may read the gradients of any parameter that it is handed.
    """
    terms: list[int] = []
    seen: set[int] = set()
    pending = list(values)
    while pending and len(seen) < limits.VISIBLE_OBJECTS:
        value = pending.pop()
        if type(value) not in _HOLDERS:
            terms.append(value.term())
            leaf = value.history.leaf if isinstance(value, Tensor) else None
            if with_gradients and leaf is not None and leaf.storage.role is Role.PARAMETER:
                m.autograd.use_gradient(leaf)
                m.note_handled(leaf)
        elif isinstance(value, Unknown):
            terms.append(value.term())
            if id(value) not in seen:
                seen.add(id(value))
                pending += [*value.attributes.values(), *value.items.values()]
                pending += [value.weights] if value.weights else []
        elif isinstance(value, Seq):
            # Identity decides nothing here: a repair may turn one shared tuple into two equal ones.
            if value.kind == "tuple" or id(value) not in seen:
                seen.add(id(value))
                pending += value.items
        elif isinstance(value, (Dict, Instance)) and id(value) not in seen:
            seen.add(id(value))
            pending += value.members() if isinstance(value, Dict) else _state_of(value)
    if pending:
        m.note_guess()
    return hash(tuple(terms))


def _state_of(instance: Instance) -> list[Value]:
    state = instance.state
    if isinstance(state, OptimizerState):
        return [Const(state.schedule), *state.parameters]
    kept = [value for name, value in instance.attributes.items() if name != "inplace"]
    return [*kept, *([state] if isinstance(state, Value) else [])]
