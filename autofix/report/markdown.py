"""Findings in Markdown, for a forge. Whatever comes from the user's files stays text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from autofix.model.findings import Finding, Fix, Place
from autofix.report.cells import CellPlace
from autofix.report.contents import effect_heading
from autofix.report.style import counted, harmless

_LONGEST_TEXT = 2000
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>&~|$#]")
# Forges find mentions, issue numbers and URLs after rendering, so a backslash does not stop them.
_LINK_TRIGGERS = re.compile(r"[@#!](?=\w)|:(?=[\w/+-])|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"


def code(text: str) -> str:
    text = harmless(text)
    ticks = _more_backticks_than(text, 1)
    padding = " " if text[:1] in "` " or text[-1:] in "` " else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fenced(text: str, language: str = "") -> str:
    ticks = _more_backticks_than(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}" if text else f"{ticks}{language}\n{ticks}"


def _more_backticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def prose(text: str) -> str:
    """One of our sentences, which may quote the user's code between backticks."""
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT] + "..."
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", text)
    return "".join(code(part) if index % 2 else _plain(part) for index, part in enumerate(parts))


def _plain(text: str) -> str:
    text = _LINK_TRIGGERS.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", harmless(text))
    return _PUNCTUATION.sub(r"\\\g<0>", text)


def link(place: Place, files_url: str) -> str:
    url = files_url + quote(place.path, errors="surrogateescape")
    if isinstance(place, CellPlace):
        return f"[{code(place.path)}]({url}), cell {place.cell}, line {place.line}"
    return f"[{code(f'{place.path}:{place.line}')}]({url}#L{place.line})"


def explain(finding: Finding, files_url: str) -> str:
    """`files_url` with a path appended shows that file."""
    return "\n\n".join(_paragraphs(finding, files_url))


def _paragraphs(finding: Finding, files_url: str) -> Iterator[str]:
    yield f"### {code(finding.rule)} at {link(finding.place, files_url)}"
    yield f"**The bug:** {prose(finding.message)}. {prose(finding.why)}"
    if finding.is_warning:
        yield "This is a warning: PyTorch raises no error here, and the program runs on."
    elif finding.error is None:
        yield "PyTorch raises no error here: the program trains with wrong gradients."
    else:
        yield "PyTorch stops with:"
        yield fenced(harmless(finding.error), "text")
    roles = {"Save": finding.saved, "Write": finding.written, "Backward": finding.backward}
    if rows := [_role(name, place, files_url) for name, place in roles.items() if place]:
        yield "\n".join(rows)
    if finding.fix:
        yield _remedy(finding.fix)
        for other in finding.alternatives:
            yield f"**Or:** {prose(other.summary)} {prose(other.effect)}"
    else:
        advice = finding.advice or f"See `autofix rules {finding.rule}` for the usual repairs."
        yield f"**No automatic fix:** {prose(advice)}"
    comment = code(f"# autofix: ignore[{finding.rule}]")
    yield f"To silence this finding, put {comment} on line {finding.place.line}."


def _role(name: str, place: Place, files_url: str) -> str:
    label = f", {prose(place.label)}" if place.label else ""
    caller = f" (reached from {link(place.via[-1], files_url)})" if place.via else ""
    return f"- {name}: {link(place, files_url)}{label}{caller}"


def _remedy(fix: Fix) -> str:
    kind, heading = fix.safety.value.capitalize(), effect_heading(fix).capitalize()
    return f"**{kind} fix:** {prose(fix.summary)}\n\n**{heading}:** {prose(fix.effect)}"


def mention(finding: Finding, files_url: str) -> str:
    """A finding as one item of a list."""
    return f"- {code(finding.rule)} at {link(finding.place, files_url)}: {prose(finding.message)}"


def within(limit: int, blocks: Sequence[str]) -> str:
    """As many whole blocks, one for each finding, as fit in about `limit` bytes."""
    size = 0
    for index, block in enumerate(blocks):
        size += len(block.encode()) + 2
        if size > limit:
            rest = counted(len(blocks) - index, "more finding")
            note = f"There is no room for {rest}; `autofix --dry-run .` explains them all."
            return "\n\n".join([*blocks[:index], note])
    return "\n\n".join(blocks)
