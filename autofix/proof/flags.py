"""The argument for clearing `inplace`: wherever the layer is used, its input is used no more."""

from __future__ import annotations

import ast
from itertools import pairwise

from autofix.domain.values import Instance, Value
from autofix.index.mentions import Mention, imported_name, last_name
from autofix.index.scopes import Scope, local_names, own_nodes, scope_of
from autofix.libraries import tables
from autofix.libraries.pytorch.layers import InPlaceFlag
from autofix.proof.callees import Callees, in_turn, layers_of
from autofix.proof.changes import Difference
from autofix.proof.coverage import trace_of
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.proof.flow import copy_report
from autofix.proof.sight import Sight, called_as, may_be_same_attribute
from autofix.proof.spelling import is_built
from autofix.proof.stores import assignments, is_from_torch
from autofix.syntax.source import Source

_LISTS_PARTS = ("children", "modules", "named_children", "named_modules", "_modules")


def cleared_flag(callees: Callees, change: Difference) -> Doubts:
    sight, setter = callees.sight, change.old[0]
    writes = [write for pair in sight.coverage.pairs for write, _ in trace_of(pair.before).writes]
    if tables.op(last_name(setter)) and any(write.point.node is setter for write in writes):
        yield from copy_report(callees, change.before, setter).sharers  # as in `F.relu(x, True)`
        return
    uses = {
        write.point.node: write.point
        for write in writes
        if write.flag_point is not None and write.flag_point.node is setter
    }
    if callees.surgery is not None:
        yield f"{code_at(*callees.surgery)} may change what comes before the layer"
    if not callees.trusts_runs and not _has_fixed_place(sight, change.before, setter):
        yield "the layer may be used in other places too"
    if not uses:
        yield "no run showed what the edited argument does"
    for call, point in uses.items():
        seen = dict.fromkeys(sight.coverage.callees.get(call, ()))
        places = [each for callee in seen for each in _places(callees, callee, setter)]
        if not places or not isinstance(call, ast.Call):
            yield f"{code_of(point)} calls the layer in a way that could not be followed"
            continue
        if any(before is None for before in places):
            yield f"a hook or an earlier layer may keep the input in {code_of(point)}"
        for home, statement, value in assignments(sight, point.frame.source, call.func):
            if not sight.coverage.has_run(statement) and not is_from_torch(home, value):
                yield f"{code_at(home, statement)} may put another layer there, and was not run"
        takes_input = any(before for before in places)
        if takes_input:
            yield from copy_report(callees, point.frame.source, call).sharers
        yield from _other_uses(callees, (point.frame.source, call.func), takes_input)
    statement = change.before.statement(setter)
    if isinstance(statement, ast.Assign) and isinstance(setter, ast.Call):
        for target in statement.targets:
            yield from _other_uses(callees, (change.before, target), statement.value is setter)
    for source, node in sight.unrun_callers(scope_of(change.before, setter)):
        yield f"{code_at(source, node)} builds such a layer, and was not run"


def _has_fixed_place(sight: Sight, source: Source, setter: ast.AST) -> bool:
    """Whether it is built where it stays: after a layer that is spelt out, or only to be called."""
    user = source.parents[setter]
    siblings: list[ast.expr] = (
        user.args if isinstance(user, ast.Call) else getattr(user, "elts", [])
    )
    is_listed = any(is_built(sight, source, a) for a, b in pairwise(siblings) if b is setter)
    holder = user.targets[0] if isinstance(user, ast.Assign) else None
    is_only_called = holder is not None and all(
        called_as(home, node) or not _may_be_same((source, holder), (home, node))
        for home, node in sight.mentions(last_name(holder))
    )
    walks = (scope_of(home, node) for home, node in sight.unrun_mentions(_LISTS_PARTS))
    is_looked_up = any(
        home.path == source.path and (call := called_as(home, node)) and len(call.args) == 2
        for home, node in sight.unrun_mentions(["getattr"])
    )
    return (
        (is_listed or is_only_called) and not is_looked_up and not any(map(_calls_variable, walks))
    )


def _calls_variable(scope: Scope) -> bool:
    called = {getattr(n.func, "id", "") for n in own_nodes(scope) if isinstance(n, ast.Call)}
    looped = (n.target for n in own_nodes(scope) if isinstance(n, (ast.For, ast.comprehension)))
    return any(last_name(each) in called - {""} for target in looped for each in ast.walk(target))


def _flattened(module: Value) -> list[Value]:
    layers = layers_of(module)
    return [module] if layers is None else [inner for each in layers for inner in _flattened(each)]


def _containers(module: Value) -> list[Value]:
    layers = layers_of(module)
    return (
        []
        if layers is None
        else [module, *(inner for each in layers for inner in _containers(each))]
    )


def _places(callees: Callees, callee: Value, setter: ast.AST) -> list[bool | None]:
    """For each such layer in it: does that write the call's input? None if it writes a kept one."""
    layers, found = _flattened(callee), list[bool | None]()
    for position, layer in enumerate(layers):
        flag = layer.state if isinstance(layer, Instance) else None
        if isinstance(flag, InPlaceFlag) and flag.point.node is setter:
            before = in_turn([callees.of_module(each) for each in layers[:position]])
            is_watched = any(
                isinstance(each, Instance) and callees.is_watched(each)
                for each in (layer, *_containers(callee))
            )
            found.append(None if is_watched or before.is_result_held else bool(before.returns))
    return found


def _other_uses(callees: Callees, holder: Mention, takes_input: bool) -> Doubts:
    """Code that no run reached may use what holds the layer."""
    sight, (home, named) = callees.sight, holder
    while isinstance(named, ast.Subscript):
        named = named.value
    for source, node in sight.unrun_mentions([last_name(named)]):
        if not _may_be_same((home, named), (source, node)):
            continue
        call, parent = called_as(source, node), source.parents[node]
        if call is not None and takes_input:
            yield from copy_report(callees, source, call).sharers if call.args else ()
        elif call is None and getattr(parent, "attr", _LISTS_PARTS[0]) in _LISTS_PARTS:
            yield f"{code_at(source, parent)} uses the layer too, and was not run"


def _may_be_same(holder: Mention, other: Mention) -> bool:
    (home, named), (source, node) = holder, other
    if type(named) is not type(node) or not isinstance(getattr(node, "ctx", None), ast.Load):
        return False
    if isinstance(node, ast.Attribute):
        return not imported_name(source, node) and may_be_same_attribute(holder, other)
    is_local = last_name(named) in local_names(home, scope := scope_of(home, named))
    if is_local and not isinstance(scope, ast.Module):
        return source.path == home.path and source.scope_name(node).startswith(
            home.scope_name(named)
        )
    return isinstance(own := scope_of(source, node), ast.Module) or last_name(
        node
    ) not in local_names(source, own)
