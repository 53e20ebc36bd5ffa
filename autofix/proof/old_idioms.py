"""Proving that an edit restores what old code meant, from the source alone."""

from __future__ import annotations

import ast

from autofix.index.mentions import last_name
from autofix.index.sites import nodes_in
from autofix.proof.changes import Difference, EditKind


def idiom_doubt(change: Difference) -> str:
    """What stands in the way of a proof, or nothing if the edit is right on every path."""
    if change.kind is EditKind.RENAMED_ARGUMENT:
        return ""
    if change.kind is not EditKind.ITEM:
        return "Another caller or branch may need the old behaviour of the edited lines."
    (index,) = change.old
    if not _has_one_element(change, getattr(getattr(index, "value", None), "value", None)):
        return "With other inputs the tensor may be a vector, which `.item()` refuses."
    use = change.before.parents[index]
    if isinstance(use, (ast.Attribute, ast.Subscript)):
        return "The code after it may expect a tensor, and `.item()` gives a number."
    return ""


def _has_one_element(change: Difference, tensor: ast.AST | None) -> bool:
    """Whether the tensor is a full reduction, or a variable backpropagated with no seed."""
    if isinstance(tensor, ast.Call):
        return last_name(tensor) in ("mean", "sum") and not (tensor.args or tensor.keywords)
    if not isinstance(tensor, ast.Name):
        return False
    source = change.before
    for outer in source.ancestors(tensor):
        if not isinstance(outer, ast.stmt):
            continue
        block = source.block(outer)
        if _binds(outer, tensor.id) or isinstance(outer, (ast.FunctionDef, ast.ClassDef)):
            return False
        for statement in reversed(block[: block.index(outer)]):
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "backward"), [], keywords)):
                    if name == tensor.id and all(k.arg == "retain_graph" for k in keywords):
                        return True
                case ast.Assign([ast.Name(tensor.id)], ast.Call() as value):
                    return _has_one_element(change, value)
            if _binds(statement, tensor.id):
                return False
    return False


def _binds(statement: ast.stmt, name: str) -> bool:
    names = (each for each in nodes_in(statement) if isinstance(each, ast.Name))
    return any(each.id == name and not isinstance(each.ctx, ast.Load) for each in names)
