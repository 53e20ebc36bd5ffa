"""The titles, bodies and commit messages of pull requests."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from autofix.bot.marker import Marker
from autofix.bot.proposals import Proposal
from autofix.model.findings import Finding
from autofix.report.markdown import explain, mention, within
from autofix.report.style import counted

ROOM_FOR_BODY = 58_000
"""GitHub takes 65,536 characters. The rest is for the fixed text, and for a closing note."""
_LONGEST_PATH = 80
_MOST_OTHERS = 10

_SAFE = (
    "These fixes keep what the program means to compute: the same values, and the same gradients "
    "at each optimizer step. autofix found and checked them by reading the code; it ran none of it."
)
_UNSAFE = (
    "**These fixes may change what the program trains.** Read what changes under each finding "
    "before you merge. autofix found them by reading the code; it ran none of it."
)
_FOOTER = (
    "---\n\nClose this pull request, and autofix will not offer these fixes again. Push to its "
    "branch, and autofix will leave it to you. Until then, autofix keeps it up to date."
)


def title(proposal: Proposal) -> str:
    first, *others = sorted(proposal.files)
    count = len(proposal.findings)
    bugs = "an autograd bug" if count == 1 else f"{count} autograd bugs"
    more = f" and {counted(len(others), 'other file')}" if others else ""
    return f"Fix {bugs} in {_inert(first)}{more}" + (" (unsafe)" if proposal.unsafe else "")


def commit_message(proposal: Proposal) -> str:
    rows = [f"- {each.rule} in {_inert(each.place.path)}" for each in proposal.findings]
    effect = "This may change what is trained." if proposal.unsafe else "The gradients are kept."
    return "\n".join([title(proposal), "", *dict.fromkeys(rows), "", effect])


def _inert(path: str) -> str:
    """Titles and commit messages have no quoting, and forges obey `fixes #1` and `[skip ci]`."""
    text = re.sub(r"[^\w./-]", "_", path)
    return text if len(text) <= _LONGEST_PATH else "..." + text[-_LONGEST_PATH:]


def body(
    proposal: Proposal,
    marker: Marker,
    files_url: str,
    others: Sequence[Finding],
    stacked_on: int | None,
) -> str:
    """`others` are the findings in the same files that this pull request leaves."""
    head = [marker.render(), _UNSAFE if proposal.unsafe else _SAFE]
    if stacked_on is not None:
        head.append(f"This builds on the safe fixes in #{stacked_on}. Merge that one first.")
    tail = [_FOOTER]
    if others:
        rows = [mention(finding, files_url) for finding in others[:_MOST_OTHERS]]
        rows += [f"- and {len(others) - _MOST_OTHERS} more"] if others[_MOST_OTHERS:] else []
        tail[:0] = ["### Not fixed here", "These bugs remain in the same files:", "\n".join(rows)]
    room = ROOM_FOR_BODY - sum(len(part.encode()) for part in (*head, *tail))
    findings = within(room, [explain(finding, files_url) for finding in proposal.findings])
    return "\n\n".join([*head, findings, *tail])


def withdrawn_body(old_body: str, marker: Marker, reason: str) -> str:
    marked = replace(marker, withdrawn=True).replacing(old_body)
    return f"**Closed by autofix:** {reason}.\n\n{marked}"
