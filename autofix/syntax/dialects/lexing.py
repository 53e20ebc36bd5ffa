"""Split any version of Python into tokens. `tokenize` knows only the running one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from autofix.backports import StrEnum


class TokenKind(StrEnum):
    COMMENT = "comment"
    NEWLINE = "newline"
    STRING = "string"
    NUMBER = "number"
    NAME = "name"
    OPERATOR = "operator"
    MAGIC = "magic"
    """IPython's `%magic`, `!command` or `name?`, to the end of the line."""


@dataclass(slots=True)
class Token:
    kind: TokenKind
    text: str
    start: int
    depth: int
    """How many brackets are open around it. A bracket is outside itself."""
    fields: list[tuple[int, int]] = field(default_factory=list)
    """Where the expressions of an f-string start and end."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_TOKEN = re.compile(
    r"""(?:[ \t\f]|\\(?:\r\n?|\n))*(?![ \t\f]|\\[\r\n]|(?<=\\\r)\n)(?:
      (?P<comment>\#[^\r\n]*)
    | (?P<newline>\r\n?|\n)
    | (?P<string>(?i:[bfrtu]|[bftu]r|r[bft])?(?P<quote>'''|\"\"\"|'|"))
    | (?P<number>\.?[0-9](?:[eE][-+][0-9]|[0-9a-jlA-JLoOxX_.])*)
    | (?P<name>(?:\w|[^\x00-\x7f])+)
    | (?P<operator>\*\*=?|<<=?|>>=?|<>|->|[-+*/%&|^@<>=!]=|.)
    )""",
    re.VERBOSE,
)
_REST_OF_LINE = r"(?:\\(?:\r\n?|\n)|[^\r\n])*"
_COMMANDS = "cat|cd|conda|cp|ls|matplotlib|mkdir|mv|pip|rm|run"
_MAGIC_LINE = re.compile(
    rf"%time(?=[ \t]+[^-\s%!])|(?:[%!?]|[\w.*]+\?|(?:{_COMMANDS}) +(?!(?:if|in|is|and|or|not)\b)\w)"
    + _REST_OF_LINE
)
_MAGIC_VALUE = re.compile(rf"%time(?=[ \t]+[^-\s%!])|[%!]{_REST_OF_LINE}")
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")


def tokens(text: str, position: int = 0, *, ipython: bool = False) -> Iterator[Token]:
    """Never fails: what is wrong with the text is for the parser to say."""
    depth, previous = 0, "\n"
    while match := _TOKEN.match(text, position):
        kind = TokenKind(match.lastgroup or TokenKind.OPERATOR)
        start, position = match.span(kind)
        fields: list[tuple[int, int]] = []
        pattern = _MAGIC_VALUE if previous == "=" else _MAGIC_LINE
        may_be_magic = ipython and not depth and previous in ("=", "\n", "\r", "\r\n")
        if may_be_magic and (magic := pattern.match(text, start)):
            kind, position = TokenKind.MAGIC, magic.end()
        elif kind is TokenKind.STRING:
            prefix = text[start : match.start("quote")].lower()
            position = _end_of_string(text, position, prefix, match["quote"], fields)
        previous = text[start:position]
        depth -= depth > 0 and previous in _CLOSING
        yield Token(kind, previous, start, depth, fields)
        depth += previous in _OPENING


def logical_lines(text: str, *, ipython: bool = False) -> Iterator[list[Token]]:
    """The tokens of each, comments included and line ends not."""
    line: list[Token] = []
    for token in tokens(text, ipython=ipython):
        if token.kind is not TokenKind.NEWLINE:
            line.append(token)
        elif line and not token.depth:
            yield line
            line = []
    if line:
        yield line


def _end_of_string(
    text: str, position: int, prefix: str, quote: str, fields: list[tuple[int, int]]
) -> int:
    has_fields = "f" in prefix or "t" in prefix
    named = "" if "r" in prefix else r"\\N\{[^}]*\}|"
    escape = named + r"\\(?:\r\n|[^{}])|\{\{|\{" if has_fields else r"\\(?:\r\n|[\s\S])"
    stops = re.compile(rf"{escape}|{quote}" + (r"|[\r\n]" if len(quote) == 1 else ""))
    while stop := stops.search(text, position):
        position = stop.end()
        if stop[0] == quote:
            return position
        if stop[0] in "\r\n":
            return stop.start()
        if stop[0] == "{":
            position = _end_of_field(text, position, fields)
    return len(text)


def _end_of_field(text: str, start: int, fields: list[tuple[int, int]]) -> int:
    position, open_brackets = len(text), 0
    for token in tokens(text, start):
        if not open_brackets and token.text in ("=", "!", ":", "}"):
            position = token.start
            break
        open_brackets += (token.text in _OPENING) - (token.text in _CLOSING)
    fields.append((start, position))
    while position < len(text) and text[position] != "}":
        is_nested = text[position] == "{"
        position = _end_of_field(text, position + 1, fields) if is_nested else position + 1
    return min(position + 1, len(text))
