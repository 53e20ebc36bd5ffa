"""Reading a crash log as people paste it."""

from __future__ import annotations

import codecs
import html
import re
from dataclasses import dataclass

from autofix.runtime.messages import Message, messages_in, node_name

_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b|\\033|\^\[|\u241b|\ufffd)\[[0-9;]*[A-Za-z]")
_RANK = re.compile(r"^(?:\[(?:rank|default) ?\d+\]:?|\d+: |\(\w[\w.]* pid=\d+[^)]*\)) ?")
_MARGIN = re.compile(r"^(?:\d{4}-\d\d-\d\dT[\d:.]+Z |(?:> ?)+(?= |[A-Z])|E {3})|[\u2500-\u257f]")
_FRAME = re.compile(
    r"""File\s["\u201c](?P<path>[^"\u201d\n]*)["\u201d],\s+line\s(?P<line>\d+)
        (?:,\s+in\s(?P<name>(?!File\b)[\w<>]+))?
    | Cell\sIn\s?\[\d+\],\sline\s(?P<cell_line>\d+)(?:,\sin\s(?P<cell_name>[\w.<>]+))?
    | ^\s*(?:File\s)?(?P<short_path>\S[^\n"]*?\.py):(?P<short_line>\d+)
        [,:]?\sin\s(?P<short_name>[\w.<>]+)
    | ^\s*(?P<old_path>\S+\.py|<ipython-input[^>]*>)\sin\s(?P<old_name>[\w<>]+)
    """,
    re.VERBOSE | re.MULTILINE,
)
_POINTED_LINE = re.compile(r"^\s*(?:-*>|\u2771)\s*(\d+) (.*)", re.MULTILINE)
_LINK = re.compile(r"/blob/[^/\s]+/(\S+?\.py)#L(\d+)")
_FORWARD = re.compile(r"(?:Error\s+detected\s+in\s+(\w+)\.\s+)?Traceback\s+of\s+forward\s+call")
_TRACEBACK = re.compile(r"Traceback\s+\(most\s+recent\s+call\s+last\)")
_FORWARD_END = re.compile(rf"{_TRACEBACK.pattern}|\(Triggered\s+internally|Previous\s+calculation")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages/|/lib/python[\d.]+/|/[Ll]ib/multiprocessing/|^<frozen"
)


@dataclass(frozen=True)
class LogFrame:
    path: str
    """With forward slashes; empty for a notebook's cell."""
    line: int
    function: str = ""
    code: str = ""

    @property
    def is_library(self) -> bool:
        return _LIBRARY.search(self.path) is not None

    def __str__(self) -> str:
        return (
            f"{self.path.rpartition('/')[2]}:{self.line}"
            if self.path
            else f"line {self.line} of a cell"
        )


@dataclass(frozen=True)
class CrashLog:
    message: Message
    raised: tuple[LogFrame, ...]
    """Outermost first."""
    forward: tuple[LogFrame, ...]
    """The call that saved the tensor, which anomaly mode adds."""
    node: str
    """The operation whose gradient failed, which anomaly mode adds too."""


def decode_log(content: bytes) -> str:
    """PowerShell's `>` writes UTF-16."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def read_log(text: str) -> CrashLog | None:
    """Of the errors in the text, the one that is told most fully: a title often repeats it."""
    logs = [log for stream in _streams(text) for log in _logs(stream)]
    return max(logs, key=_detail, default=None)


def _detail(log: CrashLog) -> tuple[bool, bool, bool]:
    return bool(log.raised), bool(log.forward), log.message.version is not None


def _streams(text: str) -> list[str]:
    """Each rank's lines, with those that bear no rank, free of colour and margins."""
    if text.count("\\n") > text.count("\n") + 2:  # copied out of JSON
        text = text.replace("\\n", "\n").replace('\\"', '"')
    text = html.unescape(text) if "&quot;" in text else text
    lines: list[tuple[str, str]] = []
    for line in _COLOUR.sub("", text).replace("\xa0", " ").splitlines():
        line = _MARGIN.sub(lambda margin: " " * (len(margin[0]) == 1), line[:20_000])
        rank = _RANK.match(line)
        lines.append((rank[0].strip(), line[rank.end() :]) if rank else ("", line))
    ranks = dict.fromkeys(rank for rank, line in lines if rank and "Error" in line) or {"": None}
    return ["\n".join(line for own, line in lines if own in ("", rank)) for rank in ranks]


def _logs(text: str) -> list[CrashLog]:
    logs, start = [], 0
    for message in messages_in(text):
        before, start = text[start : message.start], message.end
        forward: tuple[LogFrame, ...] = ()
        node = ""
        if anomalies := list(_FORWARD.finditer(before)):
            node, before = node_name(anomalies[-1][1] or ""), before[anomalies[-1].end() :]
            end = _FORWARD_END.search(before)
            cut = end.start() if end else len(before)
            forward, before = _frames(before[:cut]), before[cut:]
        raised = _frames(_TRACEBACK.split(before)[-1])
        if not forward and not raised:
            # With no traceback, people link to the line that anomaly mode showed them.
            forward = tuple(LogFrame(path, int(line)) for path, line in _LINK.findall(text)[:1])
        logs.append(CrashLog(message, raised, forward, node))
    return logs


def _frames(text: str) -> tuple[LogFrame, ...]:
    matches = list(_FRAME.finditer(text))
    ends = [match.start() for match in matches[1:]] + [len(text)]
    frames = []
    for match, end in zip(matches, ends, strict=False):
        parts = {key.rpartition("_")[2]: v for key, v in match.groupdict().items() if v is not None}
        path, body = parts.get("path", "").replace("\\", "/"), text[match.end() : end]
        if "<ipython-input" in path or "/ipykernel_" in path:
            path = ""
        elif not path and "path" in parts:
            continue  # Markdown has swallowed a `<string>`.
        if pointed := _POINTED_LINE.search(body):
            line, code = int(pointed[1]), pointed[2]
        else:
            line, code = int(parts.get("line", 0)), body.strip().partition("\n")[0]
        is_code = re.match(r"\w*(?:Error|Warning)\b", code) is None
        name = parts.get("name", "").rpartition(".")[2]
        frames.append(LogFrame(path, line, name, code.strip()[:300] if is_code else ""))
    return tuple(frames)
