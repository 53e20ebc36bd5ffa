"""torch.func.functional_call: a module runs with other tensors in the place of its own."""

from __future__ import annotations

from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor
from autofix.domain.values import NONE, Arguments, Dict, Instance, Seq, Value, constant
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch import modules, unseen


def functional_call(m: Machine, arguments: Arguments) -> Value:
    module, given = arguments.first(), _inputs(arguments)
    lent = _lent(m, module, arguments.get(1, "parameter_and_buffer_dicts") or NONE)
    if not isinstance(module, Instance) or given is None or not lent:
        return unseen.call_unseen(m, hash("functional_call"), arguments, None)
    # Going by the tensor and not by its name ties the weights that the module ties.
    places = [
        (part, name, own)
        for part in modules.tree_of(module)
        for name, own in part.attributes.items()
        if own in lent
    ]
    if {own for _, _, own in places} != lent.keys():
        return unseen.call_unseen(m, hash("functional_call"), arguments, None)
    for part, name, own in places:
        part.attributes[name] = lent[own]
    try:
        return m.call(module, given)
    finally:
        for part, name, own in places:
            part.attributes[name] = own


def _inputs(arguments: Arguments) -> Arguments | None:
    given, named = arguments.get(2, "args") or NONE, arguments.get(3, "kwargs") or NONE
    keeps_ties = constant(arguments.named.get("tie_weights"), True) is True
    if arguments.is_open or not keeps_ties or not (named is NONE or isinstance(named, Dict)):
        return None
    is_spread = isinstance(given, Seq) and given.kind == "tuple"
    positional = given.items if isinstance(given, Seq) and is_spread else [given]
    keywords = named.named() if isinstance(named, Dict) else {}
    return Arguments([] if given is NONE else list(positional), keywords)


def _lent(m: Machine, module: Value, tables: Value) -> dict[Value, Value]:
    """What stands in for each tensor of the module; nothing unless all of that is known."""
    own = dict(modules.tensors_of(m, module, Role.PARAMETER, Role.BUFFER))
    lent: dict[Value, Value] = {}
    for table in tables.items if isinstance(tables, Seq) else [tables]:
        if not isinstance(table, Dict) or not table.exact:
            return {}
        for key, value in table.entries.values():
            if constant(key) not in own or not isinstance(value, Tensor):
                return {}
            lent[own[constant(key)]] = value
    return lent
