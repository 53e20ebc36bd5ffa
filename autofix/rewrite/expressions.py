"""Rewriting one expression or statement with libcst.

Only that piece is parsed and printed, and the result is spliced into the file. A round trip of the
whole file would drop some unusual whitespace, and fail on Python 2's syntax. libcst is imported
late: every run loads the rules, and only a fix needs it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from autofix.rewrite.edits import Edit, replace
from autofix.syntax.dialects.old import ASYNC_STAND_IN
from autofix.syntax.source import Source

if TYPE_CHECKING:
    import libcst as cst

_ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
_PRECEDENCE: dict[type[ast.operator], int] = {
    ast.BitOr: 1,
    ast.BitXor: 2,
    ast.BitAnd: 3,
    **dict.fromkeys((ast.LShift, ast.RShift), 4),
    **dict.fromkeys((ast.Add, ast.Sub), 5),
    **dict.fromkeys((ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult), 6),
    ast.Pow: 7,
}
_OLD_KEYWORD = re.compile(r"\basync(?=\s*=)")


def _parse(text: str) -> tuple[cst.Module, cst.BaseSmallStatement] | None:
    import libcst as cst

    text = _OLD_KEYWORD.sub(ASYNC_STAND_IN, text)
    try:
        module = cst.parse_module(text)
    except (cst.ParserSyntaxError, RecursionError):
        return None
    line = module.body[0]
    is_faithful = module.code == text and isinstance(line, cst.SimpleStatementLine)
    return (
        (module, line.body[0])
        if is_faithful and isinstance(line, cst.SimpleStatementLine)
        else None
    )


def _printed(source: Source, node: ast.expr | ast.stmt, code: str) -> Edit | None:
    if ASYNC_STAND_IN in source.segment(node):
        return None  # it could not be told from ours
    return replace(source, node, code.replace(ASYNC_STAND_IN, "async"))


def _rewrite_call(
    source: Source, node: ast.Call, change: Callable[[cst.Call], cst.Call | None]
) -> Edit | None:
    import libcst as cst

    # The parentheses let a call that spans lines parse on its own.
    parsed = _parse(f"({source.segment(node)})")
    if parsed is None or not isinstance(parsed[1], cst.Expr):
        return None
    call = parsed[1].value
    changed = change(call) if isinstance(call, cst.Call) else None
    return _printed(source, node, parsed[0].code_for_node(changed)[1:-1]) if changed else None


def call_method_on(source: Source, node: ast.expr, call: str) -> Edit:
    """`x` becomes `x.clone()`, and `a + b` becomes `(a + b).clone()`."""
    start, end = source.offsets(node)
    is_enclosed = source.text[start - 1 : start] + source.text[end : end + 1] == "()"
    if is_enclosed and isinstance(source.parents[node], (ast.BinOp, ast.UnaryOp)):
        return Edit(source.path, start - 1, end + 1, f"({source.segment(node)}).{call}")
    return replace(source, node, f"{operand(source, node)}.{call}")


def operand(source: Source, node: ast.expr) -> str:
    """The node's text, in a form that can stand anywhere in an expression."""
    return source.segment(node) if isinstance(node, _ATOMS) else f"({source.segment(node)})"


def sum_of(source: Source, left: ast.expr, right: ast.expr) -> str:
    """The text of `left + right`, with only the parentheses that it needs."""

    def text(node: ast.expr, weakest: int) -> str:
        is_bare = isinstance(node, ast.BinOp) and _PRECEDENCE[type(node.op)] >= weakest
        return source.segment(node) if is_bare else operand(source, node)

    return f"{text(left, _PRECEDENCE[ast.Add])} + {text(right, _PRECEDENCE[ast.Mult])}"


def expand_augmented(source: Source, node: ast.AugAssign, target: ast.expr) -> Edit | None:
    """`x -= a + b` becomes `x = x - (a + b)`."""
    import libcst as cst

    parsed = _parse(source.segment(node))
    if parsed is None or not isinstance(parsed[1], cst.AugAssign):
        return None
    module, statement = parsed[0], parsed[1]
    value, operator = statement.value, statement.operator
    is_tighter = isinstance(node.value, ast.BinOp) and (
        _PRECEDENCE[type(node.value.op)] > _PRECEDENCE[type(node.op)]
    )
    is_signed = isinstance(node.value, ast.UnaryOp) and not isinstance(node.value.op, ast.Not)
    if not (
        value.lpar or is_tighter or is_signed or isinstance(node.value, (*_ATOMS, ast.Constant))
    ):
        value = value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    name, symbol = source.segment(target), module.code_for_node(operator)
    space, operation = " " * (symbol != symbol.strip()), symbol.replace("=", "", 1)
    assignment = f"{name}{space}={space}{name}{operation}{module.code_for_node(value)}"
    return _printed(source, node, assignment)


def rename_method(source: Source, node: ast.Call, name: str) -> Edit | None:
    import libcst as cst

    def change(call: cst.Call) -> cst.Call | None:
        if not isinstance(call.func, cst.Attribute):
            return None
        return call.with_changes(func=call.func.with_changes(attr=cst.Name(name)))

    return _rewrite_call(source, node, change)


def _position(call: cst.Call, keyword: str) -> int | None:
    found = (n for n, arg in enumerate(call.args) if arg.keyword and arg.keyword.value == keyword)
    return next(found, None)


def set_keyword(source: Source, node: ast.Call, keyword: str, code: str) -> Edit | None:
    import libcst as cst

    def change(call: cst.Call) -> cst.Call:
        arguments, value = list(call.args), cst.parse_expression(code)
        if (position := _position(call, keyword)) is not None:
            arguments[position] = arguments[position].with_changes(value=value)
            return call.with_changes(args=arguments)
        tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
        added = cst.Arg(value, cst.Name(keyword), tight)
        if arguments:
            last = arguments[-1]
            added = added.with_changes(
                comma=last.comma, whitespace_after_arg=last.whitespace_after_arg
            )
            arguments[-1] = last.with_changes(
                comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=cst.SimpleWhitespace("")
            )
        return call.with_changes(args=[*arguments, added])

    return _rewrite_call(source, node, change)


def rename_keyword(source: Source, node: ast.Call, old: str, new: str) -> Edit | None:
    import libcst as cst

    def change(call: cst.Call) -> cst.Call | None:
        position, arguments = _position(call, old), list(call.args)
        if position is None or _position(call, new) is not None:
            return None
        arguments[position] = arguments[position].with_changes(keyword=cst.Name(new))
        return call.with_changes(args=arguments)

    return _rewrite_call(source, node, change)


def drop_argument(source: Source, node: ast.Call, which: str | int) -> Edit | None:
    """Remove a keyword, or the last positional argument. Declines if a comment would go too."""

    def change(call: cst.Call) -> cst.Call | None:
        arguments = list(call.args)
        position = _position(call, which) if isinstance(which, str) else which
        if position is None:
            return None
        dropped = arguments.pop(position)
        if arguments and position == len(arguments):
            arguments[-1] = arguments[-1].with_changes(
                comma=dropped.comma, whitespace_after_arg=dropped.whitespace_after_arg
            )
        return call.with_changes(args=arguments)

    edit = _rewrite_call(source, node, change)
    return edit if edit and edit.text.count("#") == source.segment(node).count("#") else None
