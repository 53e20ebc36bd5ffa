"""Whether the source itself says what a call calls, so that no run has to vouch for it."""

from __future__ import annotations

import ast

from autofix.domain.values import Bound, Class, Function
from autofix.index.mentions import definitions, imported_name, last_name
from autofix.index.scopes import Scope, own_nodes, parameters, scope_of
from autofix.libraries import tables
from autofix.proof.sight import Sight, called_as
from autofix.proof.stores import assignments
from autofix.syntax.source import Source


def is_spelt_out(sight: Sight, source: Source, call: ast.Call) -> bool:
    callee = call.func
    if not isinstance(callee, (ast.Name, ast.Attribute)) or _is_parameter(source, callee):
        return False
    if imported_name(source, callee):
        return True
    if found := list(assignments(sight, source, callee)):
        return all(value and is_built(sight, home, value) for home, _, value in found)
    if isinstance(callee, ast.Name):
        return True  # a `def`, or a built-in
    # A method: the runs must have met every function of that name.
    seen = [
        each.function if isinstance(each, Bound) else each for each in sight.coverage.callees[call]
    ]
    if not all(isinstance(each, Function) for each in seen):
        return callee.attr == "apply"
    met = {
        (f.scope.source.path, f.scope.source.scope_name(f.node))
        for f in seen
        if isinstance(f, Function)
    }
    named = definitions(sight.trial.project, sight.paths, callee.attr)
    return all((home.path, home.scope_name(node)) in met for home, node in named)


def _is_parameter(source: Source, node: ast.expr) -> bool:
    scopes = (each for each in source.ancestors(node) if isinstance(each, Scope))
    return any(
        getattr(node, "id", "") == each.arg for scope in scopes for each in parameters(scope)
    )


def is_built(sight: Sight, source: Source, value: ast.expr) -> bool:
    """Whether it builds a module of a class that it names, from parts that it names too."""
    if isinstance(value, ast.Constant):
        return True  # None, which is never called
    if isinstance(value, ast.Starred):
        return all(is_built(sight, source, each) for each in _members(source, value.value))
    if not isinstance(value, ast.Call) or _is_parameter(source, value.func):
        return False
    if (imported_name(source, value.func) or "").startswith("torch.nn."):
        is_holder = tables.layer(last_name(value)) is None
        return not is_holder or all(is_built(sight, source, each) for each in value.args)
    made = sight.coverage.callees.get(value, ())
    is_named = isinstance(value.func, ast.Name) or imported_name(source, value.func)
    is_fixed = is_named and not any(assignments(sight, source, value.func))
    return bool(made and is_fixed) and all(isinstance(each, Class) for each in made)


def _members(source: Source, listed: ast.expr) -> list[ast.expr]:
    """All that a list is given within its function. What cannot be followed stands for itself."""
    if isinstance(listed, (ast.List, ast.Tuple)):
        return listed.elts
    if isinstance(listed, ast.ListComp):
        return [listed.elt]
    if not isinstance(listed, ast.Name) or _is_parameter(source, listed):
        return [listed]
    found: list[ast.expr] = []
    for node in own_nodes(scope_of(source, listed)):
        if isinstance(node, ast.Name) and node.id == listed.id:
            match user := source.parents[node]:
                case ast.Assign(_, more) | ast.AugAssign(_, _, more) if not isinstance(
                    more, ast.Name
                ):
                    found += _members(source, more)
                case ast.Attribute(_, "append") if call := called_as(source, user):
                    found += call.args
                case _ if not isinstance(user, ast.Starred):
                    found.append(node)
    return found
