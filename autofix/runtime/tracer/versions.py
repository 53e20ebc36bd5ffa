"""In a scratch copy: loading its code instead of the user's, and proving which of the two ran."""

from __future__ import annotations

import os
import sys
import threading
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any

from .channel import SETTINGS, emit, emit_once
from .stacks import cells, user_file

_ROOT, _SCRATCH = SETTINGS["root"], SETTINGS["scratch"]
waiting = {
    (name, first) for name, lines in SETTINGS["changed_lines"].items() for first in lines.values()
}
"""The changed statements that have not run yet."""


def redirect_imports() -> None:
    """An editable install, or a path in the code, leads to the user's tree whatever we pass."""
    get_code = SourceFileLoader.get_code

    def from_scratch(loader: SourceFileLoader, name: str) -> CodeType | None:
        real = os.path.realpath(loader.path)
        copy = _SCRATCH + real[len(_ROOT) :]
        if not real.startswith(_ROOT + os.sep) or os.path.realpath(copy) == real:
            return get_code(loader, name)
        if not os.path.isfile(copy):
            return get_code(loader, name)
        return loader.source_to_code(loader.get_data(copy), copy)

    SourceFileLoader.get_code = from_scratch  # type: ignore[method-assign, assignment]


def watch_changed_data() -> None:
    """Notes which changed data files are read. An absolute path leads to the user's version."""
    data = [name for name in SETTINGS["replaced"] if not name.endswith(".py")]
    known = {
        os.path.normpath(os.path.join(folder, name)): (event, name)
        for folder, event in ((_SCRATCH, "loaded"), (_ROOT, "stray"))
        for name in data
    }
    endings = tuple(os.path.basename(name) for name in data)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            path = os.fsdecode(arguments[0])
            if path.endswith(endings) and (found := known.get(os.path.realpath(path))):
                emit_once(found[0], path=found[1])

    if data:
        sys.addaudithook(audit)


def watch_changed_lines() -> None:
    watched: dict[str, tuple[str, bool, dict[int, int]]] = {}
    for name, lines in SETTINGS["changed_lines"].items():
        for folder, is_stray in ((_SCRATCH, False), (_ROOT, True)):
            statements = {int(line): first for line, first in lines.items()}
            watched[os.path.normpath(os.path.join(folder, name))] = name, is_stray, statements

    has_notebook = any(name.lower().endswith(".ipynb") for name in SETTINGS["changed_lines"])

    def in_cell(frame: FrameType, event: str, argument: Any) -> Any:
        # Only autofix can tell which notebook a cell is from, so each of its lines is reported.
        if event == "line":
            emit_once("exercised", file=frame.f_code.co_filename, line=frame.f_lineno)
        return in_cell

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        path = user_file[frame.f_code.co_filename]
        if has_notebook and path in cells:
            return in_cell
        entry = watched.get(path)
        if entry is None:
            return None
        name, is_stray, statements = entry
        emit_once("stray" if is_stray else "loaded", path=name)
        statement = name, statements.get(frame.f_lineno)
        if event == "line" and statement in waiting:
            waiting.discard(statement)
            emit("exercised", file=name, line=statement[1])
        return on_call if waiting else None

    sys.settrace(on_call)
    threading.settrace(on_call)
