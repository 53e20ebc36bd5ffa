"""Apply hunks to a file that may have moved on. Every line of context must still be there."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from autofix.patch.hunks import ADDED, CONTEXT, Hunk, PatchError

_CLEARLY_NEARER = 3
"""Of two places that match, the nearer is taken if the other is this many times as far."""
_LONGEST_QUOTE = 60
_NOT_ASCII = re.compile(rb"[^\0-\x7f]|\?")
"""What a wrong code page changes, and what it leaves for a character that it lacks."""

Key = Callable[[bytes], bytes]


class Patched(NamedTuple):
    content: bytes
    applied: tuple[Hunk, ...]
    """The others were there already."""


class _Match(NamedTuple):
    position: int
    is_done: bool


def apply_hunks(content: bytes, hunks: Sequence[Hunk]) -> Patched:
    """Raises PatchError if a hunk fits nowhere, or in several places."""
    try:
        return _apply(content, hunks, bytes)
    except PatchError:
        if any(_keys(hunk.old, _loosely) == _keys(hunk.new, _loosely) for hunk in hunks):
            raise
    # Checkouts, editors and mail change line ends and trailing blanks, which mean nothing.
    bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    patched = _apply(content.removeprefix(bom), hunks, _loosely)
    return patched._replace(content=bom + patched.content.removeprefix(codecs.BOM_UTF8))


def _loosely(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).rstrip(b" \t\r\n")


def _keys(lines: Sequence[bytes], key: Key) -> list[bytes]:
    return [key(line) for line in lines]


def _apply(content: bytes, hunks: Sequence[Hunk], key: Key) -> Patched:
    lines = io.BytesIO(content).readlines()
    keys = _keys(lines, key)
    result: list[bytes] = []
    applied = []
    copied = floor = shift = 0
    for hunk in hunks:
        position, is_done = _locate(keys, hunk, key, hunk.old_start + shift, floor)
        end = position + len(hunk.new if is_done else hunk.old)
        shift = end - hunk.old_start - len(hunk.old)
        floor = end
        if not is_done:
            result += lines[copied:position]
            result += _spliced(hunk, lines, position) if key is _loosely else hunk.new
            applied.append(hunk)
            copied = end
    result += lines[copied:]
    ending = _ending(lines[0]) if lines else b""
    whole = [line if line.endswith(b"\n") else line + (ending or b"\n") for line in result[:-1]]
    return Patched(b"".join(whole + result[-1:]), tuple(applied))


def _spliced(hunk: Hunk, lines: Sequence[bytes], position: int) -> list[bytes]:
    """The hunk's result, with the file's own context and line ends."""
    result = []
    own = lines[position : position + len(hunk.old)]
    # Where the patch has gained trailing blanks, its new lines have too. A moved one keeps its own.
    is_padded = any(_blanks(a) > _blanks(b) for a, b in zip(hunk.old, own, strict=True))
    moved = {_loosely(each): each for each in own}
    for sign, line in hunk.lines:
        if sign == ADDED:
            if is_padded:
                bare = moved.get(_loosely(line), _loosely(line)).rstrip(b"\r\n")
                line = bare + _ending(line)
            nearby = reversed(lines[max(position - 2, 0) : max(position, 1)])
            ending = next(filter(None, map(_ending, nearby)), b"\n")
            result.append(line.rstrip(b"\r\n") + ending if _ending(line) else line)
        else:
            result += [lines[position]] if sign == CONTEXT else []
            position += 1
    return result


def _blanks(line: bytes) -> int:
    return len(line.rstrip(b"\r\n")) - len(line.rstrip(b" \t\r\n"))


def _ending(line: bytes) -> bytes:
    return b"\r\n" if line.endswith(b"\r\n") else b"\n" if line.endswith(b"\n") else b""


def _locate(keys: list[bytes], hunk: Hunk, key: Key, expected: int, floor: int) -> _Match:
    old, new = _keys(hunk.old, key), _keys(hunk.new, key)
    signs = "".join(sign for sign, _ in hunk.lines)
    # With context on one side only, a hunk stands at the file's edge. With none, nothing is known.
    is_open_below, is_open_above = not signs.endswith(CONTEXT), not signs.startswith(CONTEXT)
    if expected >= floor and _is_at(keys, old, expected):
        is_repeat = is_open_below and len(new) > len(old) and _is_at(keys, new, expected)
        return _Match(expected, is_repeat)

    pending = _positions(keys, old, floor) if old else []
    done = _positions(keys, new, floor) if new else [0] * (not keys)
    if ADDED not in signs:
        # The context alone is also there when the removed lines were changed instead.
        done = [at for at in done if not is_open_above or at == 0]
        done = [at for at in done if not is_open_below or at + len(new) == len(keys)]
    if len(new) > len(old):
        pending = _outside(pending, len(old), done, len(new))
    else:
        done = _outside(done, len(new), pending, len(old))
    matches = [_Match(at, False) for at in pending] + [_Match(at, True) for at in done]
    if not matches:
        raise PatchError(_mismatch(keys, old, hunk))
    nearest, *others = sorted(matches, key=lambda match: abs(match.position - expected))
    distance = abs(nearest.position - expected)
    if others and abs(others[0].position - expected) <= _CLEARLY_NEARER * distance:
        first, second = sorted((nearest.position + 1, others[0].position + 1))
        raise PatchError(
            f"the hunk for line {hunk.old_start + 1} fits both line {first} and line {second}"
        )
    # A twin of the code elsewhere must not stand in for the place that has merely changed.
    own = range(nearest.position - len(old) + 1, nearest.position + max(len(old), len(new)))
    nearer = range(max(expected - distance + 1, floor), expected + distance)
    if any(2 * _agreeing(keys, old, at) > len(old) for at in nearer if at not in own):
        raise PatchError(_mismatch(keys, old, hunk, besides=own))
    return nearest


def _agreeing(keys: list[bytes], lines: list[bytes], at: int) -> int:
    return sum(a == b for a, b in zip(lines, keys[at : at + len(lines)], strict=False))


def _is_at(keys: list[bytes], wanted: list[bytes], at: int) -> bool:
    return 0 <= at <= len(keys) and keys[at : at + len(wanted)] == wanted


def _positions(keys: list[bytes], wanted: list[bytes], floor: int) -> list[int]:
    starts = (at for at in range(floor, len(keys)) if keys[at] == wanted[0])
    return [at for at in starts if _is_at(keys, wanted, at)]


def _outside(short: list[int], length: int, long: list[int], long_length: int) -> list[int]:
    """The short matches that are not merely a part of a long one."""
    return [
        at for at in short if not any(0 <= at - start <= long_length - length for start in long)
    ]


def _mismatch(keys: list[bytes], old: list[bytes], hunk: Hunk, besides: range = range(0)) -> str:
    """Names the first line that differs, at the place where most of the hunk agrees."""

    def rank(at: int) -> tuple[int, int]:
        return -_agreeing(keys, old, at), abs(at - hunk.old_start)

    cause = f"the hunk for line {hunk.old_start + 1} no longer matches"
    start = min((at for at in range(len(keys)) if at not in besides), key=rank, default=0)
    for at, wanted in enumerate(old, start):
        if at >= len(keys):
            return f"{cause}: the file ends before `{_quoted(wanted)}`"
        if keys[at] != wanted:
            found, wanted_text = _quoted(keys[at]), _quoted(wanted)
            if _NOT_ASCII.sub(b"", keys[at]) == _NOT_ASCII.sub(b"", wanted):
                return (
                    f"{cause}: line {at + 1} differs only outside ASCII, so the patch was saved in "
                    'another encoding. In PowerShell, make it with `cmd /c "autofix ... > FILE"`'
                )
            if found == wanted_text:
                return f"{cause}: line {at + 1} differs in its blanks or towards its end"
            return f"{cause}: line {at + 1} is `{found}`, where the patch has `{wanted_text}`"
    return f"{cause}: it overlaps the hunk before it" if old else cause


def _quoted(line: bytes) -> str:
    text = line.decode(errors="backslashreplace").strip()
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
