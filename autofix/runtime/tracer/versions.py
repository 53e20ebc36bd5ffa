"""In a scratch copy: loading its code instead of the user's, and proving which of the two ran."""

from __future__ import annotations

import os
import sys
import threading
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any

from .channel import SETTINGS, emit, emit_once
from .stacks import user_file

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
    """A configuration that is opened by its absolute path is the user's, in both versions."""
    data = [name for name in SETTINGS["replaced"] if not name.endswith(".py")]
    strays = {os.path.normpath(os.path.join(_ROOT, name)): name for name in data}
    endings = tuple(os.path.basename(name) for name in data)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            path = os.fsdecode(arguments[0])
            if path.endswith(endings) and (name := strays.get(os.path.realpath(path))):
                emit_once("stray", path=name)

    if data:
        sys.addaudithook(audit)


def watch_changed_lines() -> None:
    watched: dict[str, tuple[str, bool, dict[int, int]]] = {}
    for name, lines in SETTINGS["changed_lines"].items():
        for folder, is_stray in ((_SCRATCH, False), (_ROOT, True)):
            statements = {int(line): first for line, first in lines.items()}
            watched[os.path.normpath(os.path.join(folder, name))] = name, is_stray, statements

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        entry = watched.get(user_file[frame.f_code.co_filename])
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
