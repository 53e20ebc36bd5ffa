"""Backward passes and running sums of losses, as the syntax shows them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from autofix.index.mentions import last_name, mentions_in
from autofix.syntax.source import Source

Loop = ast.For | ast.While


@dataclass(frozen=True)
class RunningSum:
    """`total = 0`, a loop with `total += term`, and `total.backward()`, all in one block."""

    name: str
    start: ast.stmt
    loop: Loop
    addition: ast.stmt
    term: ast.expr
    scaling: ast.BinOp | None
    """The `total / count` of a mean, whether the pass or a statement above it takes that."""
    scaled_by: ast.stmt | None
    zeroes: tuple[ast.stmt, ...]
    """The `zero_grad` calls between the loop and the pass."""
    backward: ast.stmt


def plain_loss(statement: ast.AST) -> ast.expr | None:
    """The `loss` of a statement `loss.backward()` that has no argument."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(loss, "backward"), [], [])):
            return loss
    return None


def statements_in(outer: ast.stmt) -> Iterator[ast.stmt]:
    """The statements in a loop or a branch that no `with`, `try` or definition holds."""
    if isinstance(outer, ast.For | ast.While | ast.If):
        for inner in (*outer.body, *outer.orelse):
            yield inner
            yield from statements_in(inner)


def running_sum(block: list[ast.stmt], backward: ast.stmt) -> RunningSum | None:
    """The sum that one of the block's statements backpropagates, if it is built in that form."""
    loss = plain_loss(backward)
    scaling = loss if isinstance(loss, ast.BinOp) else None
    if not isinstance(total := scaling.left if scaling else loss, ast.Name):
        return None
    above = block[: block.index(backward)]
    binders = [each for each in above if _binds(each, total.id)]
    scaled_by = None
    if binders and scaling is None and (scaling := _rebinding(binders[-1], total.id)):
        scaled_by = binders.pop()
    if scaling and not isinstance(scaling.op, ast.Div | ast.Mult):
        return None
    match binders[-2:]:
        case [ast.Assign([ast.Name()], ast.Constant(0)) as start, ast.For() | ast.While() as loop]:
            sums = [(e, found) for e in statements_in(loop) if (found := _rebinding(e, total.id))]
        case _:
            return None
    match sums:
        case [(addition, ast.BinOp(_, ast.Add(), term))]:
            zeroes = tuple(filter(_is_zero_grad, above[above.index(loop) + 1 :]))
            return RunningSum(
                total.id, start, loop, addition, term, scaling, scaled_by, zeroes, backward
            )
    return None


def is_free(source: Source, name: str) -> bool:
    """Whether a new variable for a loss may take the name, as the file's code has no use for it."""
    return not any(True for _ in mentions_in(source, [name]))


def _binds(statement: ast.stmt, name: str) -> bool:
    names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
    return any(each.id == name and not isinstance(each.ctx, ast.Load) for each in names)


def _rebinding(statement: ast.stmt, name: str) -> ast.BinOp | None:
    """The `total + term` of both `total += term` and `total = total + term`."""
    match statement:
        case ast.AugAssign(ast.Name() as target, operator, operand) if target.id == name:
            return ast.BinOp(target, operator, operand)
        case ast.Assign([ast.Name(target)], ast.BinOp(ast.Name(left)) as value):
            return value if target == left == name else None
    return None


def _is_zero_grad(statement: ast.stmt) -> bool:
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return is_call and last_name(getattr(statement, "value", statement)) == "zero_grad"
