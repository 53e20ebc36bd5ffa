"""The flags that a project hands down to its layers, and only ever sets for inference."""

from __future__ import annotations

import ast
from itertools import pairwise

from autofix.index.mentions import mentions
from autofix.index.project import Project
from autofix.index.searches import Query
from autofix.index.sites import names_in
from autofix.syntax.source import Source


def is_for_inference(project: Project, source: Source, flag: str, *, default: bool) -> bool:
    """Whether a function of the file only gets another value than this default in inference."""

    def overrides(paths: list[str]) -> list[bool]:
        return [
            _is_in_eval_arm(home, node)
            for home, node in mentions(project, paths, [flag])
            if isinstance(node, ast.keyword) and getattr(node.value, "value", None) is not default
        ]

    if "training" in source.text and any(overrides([source.path])):
        return all(overrides(project.files_with(Query.word(flag))))
    return not default and _needs_gradients_off(project, flag)


def _is_in_eval_arm(source: Source, node: ast.AST) -> bool:
    for inner, outer in pairwise(source.ancestors(node)):
        if isinstance(outer, ast.If | ast.IfExp):
            match outer.test:
                case ast.Attribute(attr="training"):
                    arm = outer.orelse
                case ast.UnaryOp(ast.Not(), ast.Attribute(attr="training")):
                    arm = outer.body
                case _:
                    continue
            if inner in (arm if isinstance(arm, list) else [arm]):
                return True
    return False


def _needs_gradients_off(project: Project, flag: str, followed: tuple[str, ...] = ()) -> bool:
    """Whether the project computes the flag as `not torch.is_grad_enabled()`, or more strictly."""

    def needs_no_grad(source: Source, value: ast.expr) -> bool:
        match value:
            case ast.UnaryOp(ast.Not(), operand):
                return ".is_grad_enabled" in names_in(source, operand)
            case ast.BoolOp(ast.And(), parts):
                return any(needs_no_grad(source, each) for each in parts)
            case ast.Name(name) if name not in (flag, *followed):
                return _needs_gradients_off(project, name, (flag, *followed))
        return False

    for source, node in mentions(project, project.files_with(Query("is_grad_enabled")), [flag]):
        match node if isinstance(node, ast.keyword) else source.parents[node]:
            case ast.keyword(value=value) | ast.Assign(value=value) if value is not node:
                if needs_no_grad(source, value):
                    return True
    return False
