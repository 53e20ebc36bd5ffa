"""Parse a text through its stand-ins, and put back in the tree what they stood for."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby

from autofix.syntax.dialects import new, old
from autofix.syntax.dialects.draft import Draft
from autofix.syntax.dialects.lexing import Token, TokenKind, logical_lines
from autofix.syntax.dialects.marks import CELL_MARK, OldSyntax

_BLOCK_OPENERS = frozenset(
    {"class", "def", "elif", "else", "except", "finally", "for", "if", "try", "while", "with"}
)


def parse_translated(text: str) -> tuple[ast.Module, list[OldSyntax]]:
    """Raises SyntaxError for what no version of Python takes."""
    draft = Draft(text)
    first_lines = []
    for line in logical_lines(draft.original, ipython=CELL_MARK in text):
        if code := [token for token in line if token.kind is not TokenKind.COMMENT]:
            first_lines.append(draft.position(code[0].start)[0])
            old.translate_tokens(draft, code)
            new.translate_tokens(draft, code)
            for statement in _statements(code):
                old.translate_statement(draft, statement)
                new.translate_statement(draft, statement)
    try:
        tree = ast.parse(draft.text)
    except TabError as error:
        tree = _parse_with_wide_tabs(draft.text, first_lines)
        draft.old.append(OldSyntax(error.lineno or 1, "tabs mixed with spaces"))
    _restore(tree, draft)
    return tree, sorted(draft.old)


def _statements(line: Sequence[Token]) -> Iterator[list[Token]]:
    """A block's header and each simple statement, without the `:` and `;` between them."""
    colons = (token for token in line if token.text == ":" and not token.depth)
    colon = next(colons, None) if line[0].text in _BLOCK_OPENERS else None
    for divides, group in groupby(line, key=lambda token: token is colon or token.text == ";"):
        if not divides:
            yield list(group)


def _parse_with_wide_tabs(text: str, first_lines: Sequence[int]) -> ast.Module:
    """Parse with Python 2's tabs, each of which indents to the next multiple of eight."""
    lines = text.encode().splitlines(keepends=True)
    growth = {}
    for number in first_lines:
        line = lines[number - 1]
        code = line.lstrip(b" \t")
        lines[number - 1] = line[: len(line) - len(code)].expandtabs(8) + code
        growth[number] = len(lines[number - 1]) - len(line)
    tree = ast.parse(b"".join(lines).decode())
    for node in ast.walk(tree):
        for line_name, column in (("lineno", "col_offset"), ("end_lineno", "end_col_offset")):
            if shift := growth.get(getattr(node, line_name, 0)):
                setattr(node, column, getattr(node, column) - shift)
    return tree


def _restore(tree: ast.Module, draft: Draft) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            continue
        for name, value in ast.iter_fields(node):
            if isinstance(value, list):
                value[:] = [_restored(item, draft) for item in value]
            else:
                setattr(node, name, _restored(value, draft))


def _restored(value: object, draft: Draft) -> object:
    if value == old.ASYNC_STAND_IN:
        return "async"
    if isinstance(value, ast.Tuple) and (name := draft.calls.get((value.lineno, value.col_offset))):
        function = ast.copy_location(ast.Name(name, ast.Load()), value.elts[0])
        function.end_col_offset = function.col_offset + len(name)
        return ast.copy_location(ast.Call(function, value.elts[1:], []), value)
    if isinstance(value, ast.List) and (value.lineno, value.col_offset) in draft.strings:
        fields = [ast.copy_location(ast.FormattedValue(each, -1), each) for each in value.elts]
        return ast.copy_location(ast.JoinedStr([*fields]), value)
    return value
