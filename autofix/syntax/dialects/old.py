"""Stand-ins for Python 2's syntax, and for `async` as a name, which ended with Python 3.6."""

from __future__ import annotations

import re
from collections.abc import Sequence

from autofix.syntax.dialects.draft import Draft, closing
from autofix.syntax.dialects.lexing import Token, TokenKind

ASYNC_STAND_IN = "aSyNc"

_ESCAPE = re.compile(r"\\(?:(u(?![0-9a-fA-F]{4})|U(?![0-9a-fA-F]{8})|N(?!\{))|.)", re.DOTALL)
_OLD_INTEGER = re.compile(r"(0[0-7]*[1-7][0-7]*)[lL]?|(?:0[xX][0-9a-fA-F]+|[0-9]+)[lL]")


def translate_statement(draft: Draft, statement: Sequence[Token]) -> None:
    first, *rest = statement
    if first.text in ("print", "exec") and rest and _starts_operand(rest[0]):
        draft.put(first.end - 1, ",")
        draft.calls[draft.position(first.start)] = first.text
        draft.note(first, f"the `{first.text}` statement")
    elif first.text in ("raise", "except"):
        commas = [token for token in rest if token.text == "," and not token.depth]
        for comma in commas:
            draft.put(comma.start, "|")
        # Python 3.14 takes `except A, B` again, for two classes.
        if commas and (first.text == "raise" or rest[-1].text.islower()):
            draft.note(first, f"`{first.text}` with a comma")


def _starts_operand(token: Token) -> bool:
    return token.kind is not TokenKind.OPERATOR or token.text in ("[", "{", "`", "~")


def translate_tokens(draft: Draft, line: Sequence[Token]) -> None:
    backquotes = 0
    for index, token in enumerate(line):
        following = line[index + 1].text if index + 1 < len(line) else ""
        if token.text == "async" and following not in ("def", "for", "with"):
            draft.put(token.start, ASYNC_STAND_IN)
            draft.note(token, "`async` as a name")
        elif token.text == "<>":
            draft.put(token.start, "!=")
            draft.note(token, "the `<>` operator")
        elif token.text == "`":
            draft.put(token.start, "()"[backquotes % 2])
            draft.note(token, "backquotes")
            backquotes += 1
        elif token.kind is TokenKind.NUMBER and (integer := _OLD_INTEGER.fullmatch(token.text)):
            digits = str(int(integer[1], 8)) if integer[1] else token.text[:-1]
            draft.blank(token.start, token.end, digits)
            draft.note(token, "an octal or long integer")
        elif token.kind is TokenKind.STRING:
            _translate_string(draft, token)
        elif token.text == "lambda":
            _translate_parameters(draft, line, index + 1, token.depth)
        elif token.text == "def":
            _translate_parameters(draft, line, index + 3, token.depth + 1)


def _translate_string(draft: Draft, token: Token) -> None:
    if prefix := re.match(r"""(?i:ur)('''|\"\"\"|'|")""", token.text):
        draft.put(token.start, f"r{prefix[1]} ")
        draft.note(token, "a `ur` string")
    elif token.text[0] in "'\"":
        for escape in _ESCAPE.finditer(token.text):
            if escape[1]:
                draft.put(token.start + escape.start(), "/")
                draft.note(token, f"`\\{escape[1]}` as plain text in a string")
    elif token.text[0] in "bB" and not token.text.isascii():
        draft.put(token.start, re.sub(r"[^\x00-\x7f]", "?", token.text))
        draft.note(token, "bytes that are not ASCII")


def _translate_parameters(draft: Draft, line: Sequence[Token], first: int, depth: int) -> None:
    """`def f(a, (b, c))` keeps its number of parameters; `b` and `c` become unknown names."""
    for index in range(first, len(line)):
        token = line[index]
        if token.depth < depth or (token.depth == depth and token.text == ":"):
            return
        starts_parameter = index == first or line[index - 1].text == ","
        if token.text == "(" and token.depth == depth and starts_parameter:
            draft.blank(token.start, line[closing(line, index)].end, f"_{index}")
            draft.note(token, "a tuple as a parameter")
