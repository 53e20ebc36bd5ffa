"""Reading a crash log as people paste it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from autofix.runtime.crashlog.streams import streams
from autofix.runtime.messages import Message, Relative, errors_in, node_name

_NAME = r"<cell\sline:\s\d+>|[\w.<>]+"
_FRAME = re.compile(
    rf"""File\s["\u201c](?P<path>[^"\u201d\n]*)["\u201d],\s+line\s(?P<line>\d+)
        (?:,\s+in\s(?P<name>(?!File\b)(?:{_NAME})))?
    | Cell\sIn\s?\[\d+\],\sline\s(?P<cell_line>\d+)(?:,\sin\s(?P<cell_name>{_NAME}))?
    | Input\sIn\s\[\d+\],\sin\s(?P<input_name>{_NAME})
    | ^[ \t]*(?:File\s)?(?P<short_path>\S[^\n"]{{0,400}}?\.py):(?P<short_line>\d+)
        [,:]?\sin\s(?P<short_name>{_NAME})
    | ^[ \t]*(?P<old_path>\S+\.py|<ipython-input[^>]*>)\sin\s(?P<old_name>{_NAME})
    """,
    re.VERBOSE | re.MULTILINE,
)
_CELL_FILE = re.compile(r"<ipython-input|(?:^|/)ipython-input-[\w-]+\.py$|/ipykernel_\d+/")
_GRADIENT = re.compile(r"\b_?grads?\b")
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
    """The frame's file with forward slashes. It is empty for a notebook's cell."""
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
    """The frames of the error's traceback, outermost first."""
    forward: tuple[LogFrame, ...]
    """The call that saved the tensor, which anomaly mode adds."""
    node: str
    """The operation whose gradient failed, which anomaly mode adds too."""


def read_log(text: str) -> CrashLog | None:
    """Of the errors in the text, the one that is told most fully: a title often repeats it."""
    logs = [log for stream in streams(text) for log in _logs(stream)]
    return max(logs, key=_detail, default=None)


def _detail(log: CrashLog) -> tuple[object, ...]:
    frames = sum(bool(each.function) for each in (*log.raised, *log.forward))
    is_whole = log.message.version is not None or bool(log.message.items)
    return bool(log.raised), bool(log.forward), is_whole, bool(log.node), frames


def _logs(text: str) -> list[CrashLog]:
    logs, start = [], 0
    for message in errors_in(text):
        before, start = text[start : message.start], message.end
        forward: tuple[LogFrame, ...] = ()
        node = ""
        if anomalies := list(_FORWARD.finditer(before)):
            node, forward, before = _forward(before, anomalies[-1])
        elif later := "warnings summary" in text and _FORWARD.search(text, message.end):
            node, forward, _ = _forward(text, later)  # pytest prints warnings last
        raised = _frames(_TRACEBACK.split(before)[-1])
        if not is_about_autograd(message, raised):
            continue
        if not forward and not raised:
            # With no traceback, people link to the line that anomaly mode showed them.
            forward = tuple(LogFrame(path, int(line)) for path, line in _LINK.findall(text)[:1])
        logs.append(CrashLog(message, raised, forward, node))
    return logs


def is_about_autograd(message: Message, raised: tuple[LogFrame, ...]) -> bool:
    """Whether the error is autograd's. Python words a None gradient as it does any None."""
    code = raised[-1].code if raised else ""
    return message.kind is not Relative.NONE_GRADIENT or not code or bool(_GRADIENT.search(code))


def _forward(text: str, anomaly: re.Match[str]) -> tuple[str, tuple[LogFrame, ...], str]:
    """The node, the frames that anomaly mode gives for it, and the text after those."""
    end = _FORWARD_END.search(text, anomaly.end())
    cut = end.start() if end else len(text)
    return node_name(anomaly[1] or ""), _frames(text[anomaly.end() : cut]), text[cut:]


def _frames(text: str) -> tuple[LogFrame, ...]:
    matches = list(_FRAME.finditer(text))
    ends = [match.start() for match in matches[1:]] + [len(text)]
    frames = []
    for match, end in zip(matches, ends, strict=False):
        parts = {key.rpartition("_")[2]: v for key, v in match.groupdict().items() if v is not None}
        path, body = parts.get("path", "").replace("\\", "/"), text[match.end() : end]
        if _CELL_FILE.search(path):
            path = ""
        elif not path and "path" in parts:
            continue  # Markdown has swallowed a `<string>`.
        if pointed := _POINTED_LINE.search(body):
            line, code = int(pointed[1]), pointed[2]
        else:
            line, code = int(parts.get("line", 0)), body.strip().partition("\n")[0]
        is_code = re.match(r"\w*(?:Error|Warning)\b", code) is None
        name = re.sub(r"<cell\s.*", "<module>", parts.get("name", "").rpartition(".")[2])
        frames.append(LogFrame(path, line, name, code.strip()[:300] if is_code else ""))
    return tuple(frames)
