"""Finding a log's frames in the project, though its paths and line numbers are another's."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from rapidfuzz import fuzz

from autofix.index.project import Project
from autofix.runtime.crashlog.parser import LogFrame
from autofix.runtime.recording import RecordedFrame, RecordedStack
from autofix.syntax.source import FunctionNode, Source

_LEAST_SIMILARITY = 80


def place_frames(project: Project, frames: Iterable[LogFrame]) -> RecordedStack:
    return tuple(level for frame in frames if (level := _place(project, frame)))


def _shared_parts(first: str, second: str) -> int:
    pairs = zip(first.split("/")[::-1], second.split("/")[::-1], strict=False)
    same = [one == other for one, other in pairs]
    return [*same, False].index(False)


def _place(project: Project, frame: LogFrame) -> RecordedFrame | None:
    if frame.path:
        # The project itself may be installed, but its `utils.py` is not torch's.
        least = 2 if frame.is_library else 1
        shared = {path: _shared_parts(path, frame.path) for path in project.paths}
        shared = {path: parts for path, parts in shared.items() if parts >= least}
    else:
        texts = ((path, project.original_text(path)) for path in project.paths)
        shared = {
            p: int(not p.endswith(".py")) for p, text in texts if frame.code and frame.code in text
        }
    found = []
    for path, parts in shared.items():
        source = project.source(path)
        if source and (best := _line_in(source, frame)):
            found.append((best[0] > 0, parts, best[0], -abs(best[1] - frame.line), path, best[1]))
    return RecordedFrame(*max(found)[-2:]) if found else None


def _line_in(source: Source, frame: LogFrame) -> tuple[float, int] | None:
    """How well the frame's code matches, and where."""
    functions = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in ast.walk(source.tree)
        if isinstance(node, FunctionNode) and node.name == frame.function
    ]
    everywhere = range(1, len(source.lines) + 1)
    lines = [line for function in functions for line in function] or list(everywhere)
    if not frame.code:
        return (0, frame.line) if frame.line in lines else None
    # Markdown eats asterisks.
    wanted = _squeezed(frame.code)
    scores = {line: fuzz.ratio(wanted, _squeezed(source.lines[line - 1])) for line in lines}
    best = max(lines, key=lambda line: (scores[line], -abs(line - frame.line)), default=None)
    return (scores[best], best) if best and scores[best] >= _LEAST_SIMILARITY else None


def _squeezed(code: str) -> str:
    return "".join(code.partition("#")[0].replace("*", "").split())
