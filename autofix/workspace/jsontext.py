"""Find and replace values in JSON text, leaving its layout and its escapes as they are."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[\s,:]*")
_LINE_OF_STRING = re.compile(r"[^\\]*(?:\\[^n][^\\]*)*\\n|.+", re.DOTALL)


class Span(NamedTuple):
    start: int
    end: int


def items(text: str, start: int) -> Iterator[Span]:
    """The values of the array that opens at `start`; for an object, keys and values in turn."""
    position = start + 1
    while (gap := _GAP.match(text, position)) and text[gap.end()] not in "]}":
        position = _DECODER.raw_decode(text, gap.end())[1]
        yield Span(gap.end(), position)


def members(text: str, start: int) -> dict[str, Span]:
    spans = list(items(text, start))
    keys = (json.loads(text[key.start : key.end]) for key in spans[::2])
    return dict(zip(keys, spans[1::2], strict=True))


def with_lines(literal: str, lines: Sequence[str], *, ascii_only: bool) -> str:
    """A string, or a list of strings, changed to hold these lines. The others keep their form."""
    from autofix.patch.matching import differences

    is_list = literal.startswith("[")
    if is_list:
        spans = list(items(literal, 0))
        pieces = [literal[span.start + 1 : span.end - 1] for span in spans]
        head, tail = literal[: spans[0].start + 1], literal[spans[-1].end - 1 :]
        comma = literal[spans[0].end : spans[1].start] if spans[1:] else f",{head[1:-1]}"
        joint = f'"{comma}"'
    else:
        pieces, head, joint, tail = _LINE_OF_STRING.findall(literal[1:-1]), '"', "", '"'
    for change in reversed(differences([json.loads(f'"{each}"') for each in pieces], lines)):
        pieces[change.old_start : change.old_end] = [
            json.dumps(line, ensure_ascii=ascii_only)[1:-1]
            for line in lines[change.new_start : change.new_end]
        ]
    return head + joint.join(pieces) + tail
