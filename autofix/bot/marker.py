"""The bot's memory: hidden comments in what it posts, and the names of its branches.

Both are stored formats, which docs/bot.md describes. Keys may be added; any other change needs a
new version.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Any

from autofix.bot.errors import BotError

VERSION = 1
BRANCH_PREFIX = "autofix/"
_LONGEST_SLUG = 40
_MARKER = re.compile(r"^<!-- autofix:(pull|review) v(\d+) (.*) -->[ \r]*$", re.MULTILINE)
_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>@#"}


@dataclass(frozen=True)
class Marker:
    """What a pull request offers."""

    base: str
    scope: str
    unsafe: bool
    findings: list[str]
    paths: list[str]
    commit: str
    withdrawn: bool = False
    """Set as the bot closes it. A closed pull request without it was declined by a person."""

    def render(self) -> str:
        return _render("pull", asdict(self))

    def replacing(self, body: str) -> str:
        return _MARKER.sub(lambda _: self.render(), body, count=1)


def read_marker(body: str) -> Marker | None:
    match = _MARKER.search(body)
    if match is None or match[1] != "pull":
        return None
    if int(match[2]) > VERSION:
        raise BotError("a newer autofix has opened pull requests here; upgrade this one.")
    data = _parse(match[3])
    # A key that is left out takes its default, or makes the marker unreadable.
    known = {field.name: data[field.name] for field in fields(Marker) if field.name in data}
    try:
        marker = Marker(**known)
    except TypeError:
        return None
    texts = [marker.base, marker.scope, marker.commit]
    return marker if all(map(_is_text_list, (texts, marker.findings, marker.paths))) else None


def review_marker(fingerprints: Collection[str]) -> str:
    return _render("review", {"findings": sorted(fingerprints)})


def reviewed_in(body: str) -> list[str]:
    match = _MARKER.search(body)
    found: Any = _parse(match[3]).get("findings") if match and match[1] == "review" else None
    return list(found) if _is_text_list(found) else []


def branch_name(base: str, path: str, fingerprints: Collection[str], *, unsafe: bool) -> str:
    words = re.findall("[a-z0-9]+", PurePosixPath(path).stem.lower())
    slug = "-".join(words)[:_LONGEST_SLUG].rstrip("-") or "file"
    identity = "\0".join([base, *sorted(fingerprints)]).encode(errors="replace")
    safety = "unsafe" if unsafe else "safe"
    return f"{BRANCH_PREFIX}{safety}/{slug}-{sha256(identity).hexdigest()[:8]}"


def _render(kind: str, data: dict[str, Any]) -> str:
    # With these escapes, no path or branch name can end the comment or mention anyone.
    text = json.dumps(data, separators=(",", ":")).translate(_ESCAPES).replace("--", "-\\u002d")
    return f"<!-- autofix:{kind} v{VERSION} {text} -->"


def _parse(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _is_text_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
