"""The functions that a package calls while it trains, though no code of the project does."""

from __future__ import annotations

import ast

from autofix.index.call_graph import CallGraph
from autofix.index.catalogue import Owner
from autofix.index.function_facts import FunctionFacts, is_test_file
from autofix.index.mentions import last_name, mentions
from autofix.index.searches import Query
from autofix.syntax.source import Source

_MAY_HAND_OVER = r"""\.forward *=|["']forward["'],|forward\w*_hook\b"""
_TAKES_PROCESSORS = r"\.set_(?:attn_)?processor\("
_PLAIN_BASES = frozenset({"ABC", "Generic", "Module", "object"})


def is_callback(graph: CallGraph, function: FunctionFacts, owner: Owner | None) -> bool:
    """Whether a package calls the function: as a hook, a `forward`, a processor or a template."""
    if owner and function.name == "__call__":
        return bool(_files_in_use(graph, owner[1], _TAKES_PROCESSORS))
    name = function.name or ""
    uses = mentions(graph.catalogue.project, _files_in_use(graph, name, _MAY_HAND_OVER), [name])
    if any(_is_handed_over(*each) for each in uses):
        return True
    return owner is not None and _fills_a_template(graph, function, owner)


def _files_in_use(graph: CallGraph, name: str, pattern: str) -> list[str]:
    paths = graph.catalogue.project.files_with(Query(name, pattern))
    return [each for each in paths if not is_test_file(each)]


def _is_handed_over(source: Source, use: ast.AST) -> bool:
    """Whether the use is part of what is registered as a forward hook, or set as a `forward`."""
    inner = use
    for outer in source.ancestors(use):
        match outer:
            case ast.Assign([ast.Attribute(attr="forward")], value):
                return inner is value
            case ast.Call(_, [*_, ast.Constant("forward"), value]) if inner is value:
                return True
            case ast.Call(callee) if inner is not callee:
                called = last_name(callee)
                if called.startswith("register_") and "forward" in called:
                    return True
            case ast.stmt():
                break
        inner = outer
    return False


def _fills_a_template(graph: CallGraph, function: FunctionFacts, owner: Owner) -> bool:
    """Whether only an unseen base can call the method, as PyG's `propagate` calls `message`."""
    forward, catalogue = graph.method(owner, "forward"), graph.catalogue
    if forward is None or graph.callers(function, owner):
        return False
    has_unseen_base = any(
        base not in _PLAIN_BASES and not catalogue.home(path, base)
        for path, name in graph.lineage(owner)
        for base in catalogue.members(path, name)[""].bases
    )
    own = {name for each in graph.lineage(owner) for name in _fields_and_methods(graph, each)}
    return has_unseen_base and any(
        name.startswith("self.") and name not in own for name in forward.names
    )


def _fields_and_methods(graph: CallGraph, owner: Owner) -> set[str]:
    members = graph.catalogue.members(*owner)
    built = members["__init__"].names if "__init__" in members else ()
    return {*built, *(f"self.{name}" for name in members)}
