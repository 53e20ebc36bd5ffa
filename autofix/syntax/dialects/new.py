"""Stand-ins for the syntax of Python 3.12 to 3.15, and for IPython's."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile

from autofix.syntax.dialects.draft import Draft, closing
from autofix.syntax.dialects.lexing import Token, TokenKind, tokens


def translate_statement(draft: Draft, statement: Sequence[Token]) -> None:
    first, last = statement[0], statement[-1]
    second, third = ([token.text for token in statement[1:3]] + ["", ""])[:2]
    if first.text == "type" and second.isidentifier() and third in ("=", "["):
        draft.blank(first.start, last.end, "(0")
        draft.put(last.end - 1, ")")
    elif first.text == "lazy" and second in ("import", "from"):
        draft.blank(first.start, statement[1].end, second)


def translate_tokens(draft: Draft, line: Sequence[Token]) -> None:
    for index, token in enumerate(line):
        if token.kind is TokenKind.MAGIC:
            _translate_magic(draft, token, is_statement=index == 0)
        elif token.text == "[" and index > 1 and line[index - 2].text in ("def", "class"):
            _drop_type_parameters(draft, line, index)
        elif token.text in ("*", "**") and index and line[index - 1].depth < token.depth:
            inside = line[index : closing(line, index - 1)]
            words = (each.text for each in inside if each.depth == token.depth)
            if next((word for word in words if word in (",", "for")), "") == "for":
                draft.put(token.start, "+" if token.text == "*" else "0:")
    _translate_strings(draft, line)


def _translate_magic(draft: Draft, token: Token, *, is_statement: bool) -> None:
    if token.text == "%time":  # what follows it is code that runs
        draft.blank(token.start, token.end, "pass;" if is_statement else "")
        return
    draft.blank(token.start, token.end, "_")
    for continuation in re.finditer(r"\\[\r\n]", token.text):
        draft.put(token.start + continuation.start(), "\\")
    if "\n" in token.text and token.text[-1] not in "\r\n":
        draft.put(token.end - 1, ";")


def _drop_type_parameters(draft: Draft, line: Sequence[Token], opening: int) -> None:
    """The parenthesis moves up to where `[` stood, as the list may span lines."""
    last = closing(line, opening)
    if last + 1 < len(line) and line[last + 1].text == "(":
        draft.blank(line[opening].start, line[last + 1].end, "(")
    else:
        draft.blank(line[opening].start, line[last].end, "(")
        draft.put(line[last].start, ")")


def _translate_strings(draft: Draft, line: Iterable[Token]) -> None:
    """An f-string or t-string that does not parse becomes the list of its expressions."""
    for is_string, group in groupby(line, key=lambda token: token.kind is TokenKind.STRING):
        adjacent = list(group)
        if not is_string or all(map(_is_understood, adjacent)):
            continue
        draft.blank(adjacent[0].start, adjacent[-1].end, "[")
        draft.strings.add(draft.position(adjacent[0].start))
        for start, end in (field for token in adjacent for field in token.fields):
            draft.put(start, draft.original[start:end] + ",")
            _translate_strings(draft, _tokens_between(draft, start, end))
        draft.put(adjacent[-1].end - 1, "]")


def _tokens_between(draft: Draft, start: int, end: int) -> Iterable[Token]:
    return takewhile(lambda token: token.start < end, tokens(draft.original, start))


def _is_understood(string: Token) -> bool:
    if not re.match(r"(?i)r?[ft]", string.text):
        return True
    try:
        ast.parse(string.text.encode("latin-1"))
    except SyntaxError:
        # One that is never closed is wrong in every version, and the parser should say so.
        return string.text[-1] not in "'\""
    return True
