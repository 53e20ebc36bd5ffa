"""What PyG's `propagate` gives to the `message` method of a `MessagePassing` layer."""

from __future__ import annotations

from autofix.dataflow.classes import (
    class_of_method,
    methods_of,
    outside_bases,
    own_ancestors,
    subclasses,
)
from autofix.dataflow.instructions import Instruction
from autofix.dataflow.program import Program

_GATHERED = ("_i", "_j")
_NOT_COPIED = ("edge_index", "size")
_LATER_METHODS = ("aggregate", "update")
_HOOKS = tuple(
    f"register_{stage}_forward{when}_hook"
    for stage in ("message", "aggregate")
    for when in ("", "_pre")
)


def is_gathered_for_message(program: Program, parameter: Instruction) -> bool:
    """Whether a parameter is like `x_j`, whose rows are copied for this one call.

    `propagate` hands the same copy to its hooks, and to each later method that asks for it.
    """
    name, cls = parameter.name, class_of_method(parameter.procedure)
    if cls is None or parameter.procedure.name != "message":
        return False
    if not name.endswith(_GATHERED) or name[:-2] in _NOT_COPIED:
        return False
    family = subclasses(program, cls)
    related = (each for subclass in family for each in own_ancestors(program, subclass))
    later = (m for each in related for m in methods_of(each) if m.name in _LATER_METHODS)
    return (
        all(_is_plain_layer(outside_bases(program, each)) for each in family)
        and not any(name in method.parameters for method in later)
        and not any(program.calls_of(*_HOOKS))
    )


def _is_plain_layer(bases: list[str]) -> bool:
    """Whether the bases are plain. A ready-made convolution may ask for the same rows itself."""
    return bool(bases) and all(
        each.startswith("torch_geometric.") and each.endswith(".MessagePassing") for each in bases
    )
