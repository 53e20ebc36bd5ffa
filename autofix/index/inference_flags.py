"""The flags that a project hands down to its layers, and only ever sets while gradients are off."""

from __future__ import annotations

import ast

from autofix.index.mentions import mentions
from autofix.index.project import Project
from autofix.index.searches import Query
from autofix.index.sites import names_in
from autofix.syntax.source import Source


def is_for_inference(project: Project, flag: str, followed: tuple[str, ...] = ()) -> bool:
    """Whether the project computes it as `not torch.is_grad_enabled()`, or something stricter."""

    def needs_no_grad(source: Source, value: ast.expr) -> bool:
        match value:
            case ast.UnaryOp(ast.Not(), operand):
                return ".is_grad_enabled" in names_in(source, operand)
            case ast.BoolOp(ast.And(), parts):
                return any(needs_no_grad(source, each) for each in parts)
            case ast.Name(name) if name not in (flag, *followed):
                return is_for_inference(project, name, (flag, *followed))
        return False

    for source, node in mentions(project, project.files_with(Query("is_grad_enabled")), [flag]):
        match node if isinstance(node, ast.keyword) else source.parents[node]:
            case ast.keyword(value=value) | ast.Assign(value=value) if value is not node:
                if needs_no_grad(source, value):
                    return True
    return False
