"""Forward hooks that may keep a tensor, on modules that the runs cannot vouch for."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from autofix.domain.values import Value
from autofix.index.mentions import Mention, last_name
from autofix.index.scopes import Scope, parameters, scope_of
from autofix.libraries.pytorch.modules import is_module
from autofix.proof.sight import Sight, called_as
from autofix.proof.stores import assignments
from autofix.syntax.source import Source

_FORWARD_HOOKS = (
    *("register_forward_hook", "register_forward_pre_hook"),
    *("register_module_forward_hook", "register_module_forward_pre_hook"),
)


def unseen_hooks(sight: Sight, keeps: Callable[[Value], bool]) -> Iterator[Mention]:
    coverage = sight.coverage
    for source, node in sight.mentions(*_FORWARD_HOOKS):
        call, owner = called_as(source, node), getattr(node, "value", node)
        if call is None or not call.args:
            yield source, call or node
            continue
        owners = coverage.values.get(owner, ()) if coverage.has_run(call) else ()
        if owners and all(map(is_module, owners)) and _is_fixed_path(source, owner):
            continue  # the module itself shows it
        seen = coverage.values.get(call.args[0], ())
        if not (seen and not any(map(keeps, seen))) and not _only_looks(
            sight, source, call.args[0]
        ):
            yield source, call


def _is_fixed_path(source: Source, owner: ast.AST) -> bool:
    """`model.layers[0]`, as against a module that is looked up or picked in a loop."""
    is_conditional = any(
        isinstance(each, (ast.For, ast.ListComp)) for each in source.ancestors(owner)
    )
    parts = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.UnaryOp, ast.USub, ast.Load)
    given = {each.arg for each in parameters(scope_of(source, owner))} - {"self"}
    keys = [each.slice for each in ast.walk(owner) if isinstance(each, ast.Subscript)]
    return (
        not is_conditional
        and not given.intersection(map(last_name, ast.walk(owner)))
        and all(isinstance(each, parts) for each in ast.walk(owner))
        and all(isinstance(each, (ast.Constant, ast.UnaryOp)) for each in keys)
    )


def _definitions(sight: Sight, source: Source, hook: ast.expr) -> list[Scope]:
    """A function of this file, or the `__call__` of an object of one of its classes."""
    if isinstance(hook, ast.Lambda):
        return [hook]
    made = [value for _, _, value in assignments(sight, source, hook)]
    names = {last_name(value) if isinstance(value, ast.Call) else "" for value in made}
    found = [
        n for n in ast.walk(source.tree) if getattr(n, "name", None) in (names or {last_name(hook)})
    ]
    if made:
        classes = [each for each in found if isinstance(each, ast.ClassDef)]
        found = [m for each in classes for m in each.body if getattr(m, "name", "") == "__call__"]
    return [each for each in found if isinstance(each, Scope)] if len(found) >= len(names) else []


def _only_looks(sight: Sight, source: Source, hook: ast.expr) -> bool:
    """Whether the hook asks its tensors for their sizes alone."""
    functions = _definitions(sight, source, hook)
    for function in functions:
        if isinstance(function, ast.Module) or getattr(function, "decorator_list", None):
            return False
        positional = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
        is_method = isinstance(source.parents[function], ast.ClassDef)
        given = {each.arg for each in parameters(function)} - set(positional[: 1 + is_method])
        for node in ast.walk(function):
            if isinstance(node, ast.Name) and node.id in given:
                user = next(
                    each
                    for each in source.ancestors(node)
                    if each is not node and not isinstance(each, ast.Subscript)
                )
                if getattr(user, "attr", "") not in ("shape", "size", "numel", "dim", "dtype"):
                    return False
    return bool(functions)
