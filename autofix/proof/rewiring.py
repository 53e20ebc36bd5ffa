"""Ways in which a model may come to hand its input back, where the one that ran did not."""

from __future__ import annotations

import ast

from autofix.domain.values import Value
from autofix.index.mentions import Mention, last_name
from autofix.index.scopes import own_nodes, parameters, scope_of
from autofix.libraries.pytorch.modules import is_module
from autofix.proof.sight import Sight, called_as
from autofix.syntax.source import FunctionNode, Source

_WALKS_MODULES = frozenset({"nn", "named_children", "named_modules", "get_submodule", "_modules"})


def has_pass_through(sight: Sight) -> bool:
    """Whether the program has anything that an option could put in a layer's place."""
    for source, node in sight.mentions("Identity", "identity", "Sequential"):
        call = called_as(source, node)
        if last_name(node) != "Sequential" or (call and not call.args):
            return True
    sources = set(sight.coverage.scopes.values())
    return any(_returns_its_argument(node) for each in sources for node in ast.walk(each.tree))


def _returns_its_argument(node: ast.AST) -> bool:
    if not isinstance(node, (ast.Lambda, FunctionNode)):
        return False
    first = node.body if isinstance(node, ast.Lambda) else node.body[0]
    result = first.value if isinstance(first, ast.Return) else first
    return isinstance(result, ast.Name) and result.id in {each.arg for each in parameters(node)}


def surgery(sight: Sight) -> Mention | None:
    """Code that removes layers from a finished model, or replaces them by computed names."""
    for source, node in sight.mentions("add_module", "setattr", "_modules", "set_submodule"):
        scope, user = scope_of(source, node), source.parents[node]
        owner = (
            user.args[0]
            if last_name(node) == "setattr" and isinstance(user, ast.Call) and user.args
            else getattr(node, "value", node)
        )
        is_setting = isinstance(user, ast.Call) or isinstance(
            getattr(user, "ctx", 0), (ast.Store, ast.Del)
        )
        is_building = last_name(owner) == "self" or getattr(scope, "name", "") == "__init__"
        is_about_modules = not _WALKS_MODULES.isdisjoint(map(last_name, ast.walk(scope)))
        if is_setting and is_about_modules and not is_building and not _has_made(source, owner):
            return source, user
    holders = (node for node, seen in sight.coverage.values.items() if any(map(is_module, seen)))
    modules = {(type(node), last_name(node)) for node in holders}
    for source, node in sight.mentions(*{name for _, name in modules} - {"", "self"}):
        if (type(node), last_name(node)) not in modules:
            continue
        user = source.parents.get(node, node)
        is_deleted = isinstance(getattr(user, "ctx", None), ast.Del) and isinstance(
            user, ast.Subscript
        )
        is_changed = getattr(user, "attr", "") in ("pop", "insert", "append", "extend")
        if is_deleted or (is_changed and not sight.has_run(source, user)):
            return source, source.statement(node)
    return None


def _has_made(source: Source, owner: ast.AST) -> bool:
    """Whether it is a Sequential that the same function has just begun."""
    return any(
        isinstance(node, ast.Assign)
        and last_name(node.targets[0]) == last_name(owner)
        and last_name(node.value) == "Sequential"
        and not getattr(node.value, "args", ())
        for node in own_nodes(scope_of(source, owner))
    )


def maybe_empty(sight: Sight) -> set[Value]:
    """The Sequentials that are built from a list which a count of zero leaves empty."""
    found: set[Value] = set()
    calls = (each for each in sight.coverage.values if isinstance(each, ast.Call))
    built = {each for each in calls if last_name(each) == "Sequential"}
    for source, node in sight.mentions("Sequential") if built else ():
        if (call := called_as(source, node)) and call in built:
            built.remove(call)
            if all(_may_be_empty(source, each) for each in call.args):
                found.update(sight.coverage.values[call])
        if not built:
            break  # the other files need not be parsed
    return found


def _may_be_empty(source: Source, argument: ast.expr) -> bool:
    if not isinstance(argument, ast.Starred):
        return False
    if not isinstance(argument.value, ast.Name):
        return not isinstance(argument.value, (ast.List, ast.Tuple))
    name = argument.value.id
    for statement in source.block(source.statement(argument)):
        match statement:
            case (
                ast.Assign([ast.Name(filled)], ast.List([_, *_]))
                | ast.AugAssign(ast.Name(filled), _, ast.List([_, *_]))
                | ast.Expr(ast.Call(ast.Attribute(ast.Name(filled), "append")))
            ):
                if filled == name:
                    return False
    return True
