"""Whether the source shows an operand to be a plain number, which never widens a tensor."""

from __future__ import annotations

import ast

from autofix import limits
from autofix.index.mentions import imported_name, last_name, mentions
from autofix.index.scopes import parameters, scope_of
from autofix.libraries import op_traits
from autofix.proof.sight import Sight
from autofix.proof.stores import assignments
from autofix.syntax.source import Source

_MADE_FROM_SIZES = ("torch.empty", "torch.zeros", "torch.ones", "torch.randn")


def is_number(sight: Sight, source: Source, node: ast.expr, depth: int = limits.NAME_DEPTH) -> bool:
    """A setting that only a constructor sets counts too, so the runs must not show a tensor."""
    match node:
        case ast.Constant():
            return True
        case ast.BinOp() | ast.UnaryOp():
            return all(is_number(sight, source, each, depth) for each in _parts(node))
        case ast.Subscript(ast.Attribute(_, "shape")):
            return True
        case ast.Call():
            return _gives_number(source, node)
    found = list(assignments(sight, source, node)) if depth else []
    if isinstance(node, ast.Attribute):
        builders = (getattr(home.function(statement), "name", "") for home, statement, _ in found)
        return bool(found) and all(each == "__init__" for each in builders)
    return (
        bool(found)
        and not _is_given(source, node)
        and all(v and is_number(sight, home, v, depth - 1) for home, _, v in found)
    )


def is_from_sizes(
    sight: Sight, source: Source, node: ast.expr, depth: int = limits.NAME_DEPTH
) -> bool:
    """As `dim ** -0.5` is beside `nn.Linear(dim, dim)`, whatever the constructor is given."""
    match node:
        case ast.Constant(number):
            return isinstance(number, (int, float))
        case ast.BinOp(ast.Name() as size, ast.FloorDiv()):
            return is_from_sizes(sight, source, size, depth)
        case ast.BinOp() | ast.UnaryOp():
            return all(is_from_sizes(sight, source, each, depth) for each in _parts(node))
        case ast.Call():
            return _gives_number(source, node)
        case _ if not isinstance(node, (ast.Name, ast.Attribute)):
            return False
    uses = mentions(sight.trial.project, [source.path], [last_name(node)])
    if any(_is_augmented(*each) for each in uses):
        return False  # as in `scale *= tensor`
    found = list(assignments(sight, source, node))
    if _is_given(source, node):
        return not found and _is_a_size(source, node)
    return bool(depth and found) and all(
        value and is_from_sizes(sight, home, value, depth - 1) for home, _, value in found
    )


def _parts(node: ast.BinOp | ast.UnaryOp) -> list[ast.expr]:
    return [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]


def _gives_number(source: Source, call: ast.Call) -> bool:
    is_math = (imported_name(source, call.func) or "").startswith("math.")
    is_method = isinstance(call.func, ast.Attribute)
    known = ("size", "item", "numel") if is_method else ("len", "float", "int")
    return is_math or last_name(call.func) in known


def _is_augmented(source: Source, node: ast.AST) -> bool:
    user = source.parents.get(node)
    return isinstance(user, ast.AugAssign) and user.target is node


def _is_given(source: Source, node: ast.expr) -> bool:
    return getattr(node, "id", "") in {each.arg for each in parameters(scope_of(source, node))}


def _is_a_size(source: Source, parameter: ast.expr) -> bool:
    for call in ast.walk(scope_of(source, parameter)):
        if isinstance(call, ast.Call):
            name = imported_name(source, call.func) or ""
            is_layer = name.removeprefix("torch.nn.") in op_traits.LAYERS_OF_ONE_DTYPE
            # With one argument, `torch.Tensor` may be given data and the others a whole shape.
            has_sizes = name in (*_MADE_FROM_SIZES, "torch.Tensor") and len(call.args) > 1
            sizes = call.args[:2] if is_layer or has_sizes else []
            if last_name(parameter) in (getattr(each, "id", "") for each in sizes):
                return True
    return False
