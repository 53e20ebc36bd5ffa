"""Undoing what launchers, terminals and pytest do to a traceback."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Iterator

from autofix.runtime import bounds
from autofix.runtime.messages import errors_in

_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b|\\033|\^\[|\u241b|\ufffd)\[[0-9;]*[A-Za-z]")
_RANK = re.compile(r"^(?:\[(?:rank|default) ?\d+\]:?|\d+: |\(\w[\w.]* pid=\d+[^)]*\)) ?")
_MARGIN = re.compile(r"^(?:\d{4}-\d\d-\d\dT[\d:.]+Z |(?:> ?)+(?= |[A-Z])|E {3})|[\u2500-\u257f]")
_ANCHOR = re.compile(r'(.{1,200}?)(?:Traceback \(most recent call last\)|  File "[^"]+", line \d)')
_CLOCK = re.compile(r"\d+(?:[-/]\d+){2}|\d+(?::\d+){2}(?:[.,]\d+)?|\d+\.\d+")
_PYTEST_PLACE = re.compile(r"(\S+\.py):(\d+): ?(\w*)$")
_PYTEST_PARTING = re.compile(r"(?:_ ){9}|_{3,} .* _{3,}$")
_USUAL_WIDTH = 80


def streams(text: str) -> Iterator[str]:
    """The readings of a log: for each process that failed, its lines as it printed them."""
    if text.count("\\n") > text.count("\n") + 2:  # copied out of JSON
        text = text.replace("\\n", "\n").replace('\\"', '"')
    text = html.unescape(text) if "&quot;" in text else text
    plain = _COLOUR.sub("", text).replace("\xa0", " ")
    lines = [line[: bounds.LOG_LINE] for line in plain.splitlines()]
    longest = max(map(len, lines), default=0)
    for width in dict.fromkeys((0, _USUAL_WIDTH, longest)):
        if not width or any(len(each) == width for each in lines[:-1]):
            yield from _by_process(_unwrapped(lines, width))


def _unwrapped(lines: list[str], width: int) -> list[str]:
    """A terminal breaks a line at its edge, in the middle of a word too."""
    ends = ("" if width and len(each) == width else "\n" for each in lines)
    return "".join(map(str.__add__, lines, ends)).splitlines()


def _prefixes(lines: list[str]) -> re.Pattern[str] | None:
    """Whatever stands before the lines of a traceback stands before the others too."""
    found = (match[1] for each in lines if (match := _ANCHOR.match(each)) and match[1].strip())
    forms = Counter(r"\s*\d+".join(map(re.escape, re.split(r" *\d+", each))) for each in found)
    usual = [form for form, count in forms.most_common(bounds.LOG_PREFIXES) if count > 1]
    return re.compile("|".join(sorted(usual, key=len, reverse=True))) if usual else None


def _by_process(lines: list[str]) -> Iterator[str]:
    """Each one's lines, with those that name none."""
    prefixes, rows = _prefixes(lines), []
    for line in lines:
        prefix = prefixes and prefixes.match(line)
        rest = line[prefix.end() :] if prefix else line
        rest = rest if rest.startswith(("E   ", ">   ")) else _without_margin(rest)
        rank = _RANK.match(rest)
        process = _CLOCK.sub("", prefix[0] if prefix else "") + (rank[0] if rank else "")
        rows.append((process.strip(), rest[rank.end() :] if rank else rest))
    errors = [(process, line) for process, line in rows if process and "Error" in line]
    # The others of many ranks only lose their connection.
    errors.sort(key=lambda each: not errors_in(each[1]))
    for process in list(dict(errors))[: bounds.LOG_PROCESSES] or [""]:
        own = [line for owner, line in rows if owner in ("", process)]
        yield "\n".join(map(_without_margin, _from_pytest(own)))


def _without_margin(line: str) -> str:
    return _MARGIN.sub(lambda margin: " " * (len(margin[0]) == 1), line)


def _from_pytest(lines: list[str]) -> Iterator[str]:
    """Turn pytest's long form, which marks a line with `>`, back into a plain traceback."""
    if not any(each.startswith("E   ") for each in lines):
        yield from lines
        return
    function, code, errors = "", "", list[str]()
    for line in lines:
        if line.startswith("E   "):
            errors.append(line)
        elif code and (place := _PYTEST_PLACE.match(line)):
            yield f'  File "{place[1]}", line {place[2]}, in {function or "<module>"}'
            yield from (f"    {code}", *errors)
            function, code, errors = "", "", []
        elif line.startswith(">   "):
            code = line[1:].strip()
        elif not function and (definition := re.match(r"\s+(?:async )?def (\w+)", line)):
            function = definition[1]
        elif _PYTEST_PARTING.match(line) or not (code or function):
            yield from errors
            is_new_test = line.startswith("___")
            yield "Traceback (most recent call last):" if is_new_test else line
            function, code, errors = "", "", []
    yield from errors
