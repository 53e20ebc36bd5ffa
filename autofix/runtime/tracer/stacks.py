"""The user's part of a call stack: cheap to take, and serialised only when it is reported."""

from __future__ import annotations

import linecache
import os
import re
import sys
from itertools import islice
from types import CodeType, FrameType, TracebackType
from typing import Any, Iterable, Tuple

from .channel import FOLDER, emit, emit_once

Level = Tuple[str, int, int, CodeType]
"""File, line, instruction and code. Code objects alone compare equal across files."""
Stack = Tuple[Level, ...]
"""The frames of a call stack, innermost first."""

TRACER_FOLDER = os.path.dirname(os.path.abspath(__file__)) + os.sep
_LIBRARY_FOLDERS = (FOLDER + os.sep, os.path.dirname(os.__file__) + os.sep, "<")
_CELL = re.compile(r"ipykernel_\d+[/\\]\w+\.py$|ipython-input-")


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


class _UserFiles(dict):  # type: ignore[type-arg]
    """The real path of a user's file; nothing for a library's."""

    def __missing__(self, name: str) -> str:
        is_library = is_installed(name) or name.startswith(_LIBRARY_FOLDERS)
        path = self[name] = "" if is_library else os.path.realpath(name)
        if _CELL.search(name) and (lines := linecache.getlines(name)):
            path = self[name] = name
            cells.add(name)
            emit("cell", name=name, code="".join(lines))
        return path


user_file = _UserFiles()
cells: set[str] = set()
"""The names under which a kernel has compiled its cells."""


def here() -> Stack:
    levels = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        path = user_file[code.co_filename]
        if path:
            levels.append((path, frame.f_lineno, frame.f_lasti, code))
        frame = frame.f_back
    return tuple(levels)


def of_traceback(traceback: TracebackType | None) -> Stack:
    levels = []
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if path := user_file[code.co_filename]:
            levels.append((path, traceback.tb_lineno, traceback.tb_lasti, code))
        traceback = traceback.tb_next
    return tuple(reversed(levels))


def library_frames() -> list[FrameType]:
    """The frames between here and the user's innermost one."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not user_file[frame.f_code.co_filename]:
        frames.append(frame)
        frame = frame.f_back
    return frames


def serialised(stack: Stack) -> list[list[object]]:
    """Outermost first: file, line, and the exact span where this Python knows it."""
    return [[path, line, span_of(code, at)] for path, line, at, code in reversed(stack)]


def blind(cause: str) -> None:
    """Say that something at this place is out of the tracer's sight."""
    emit_once("blind", cause=cause, stack=serialised(here()[:1]))


def span_of(code: CodeType, instruction: int) -> list[int] | None:
    positions: Iterable[Any] = getattr(code, "co_positions", tuple)()
    found = next(islice(positions, instruction // 2, None), None)
    if found is None or None in found:
        return None
    line, end_line, column, end_column = found
    return [line, column, end_line, end_column]
