"""In a scratch copy: loading its code instead of the user's, and proving which of the two ran."""

from __future__ import annotations

import os
import sys
import threading
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any

from .channel import SETTINGS, emit_once
from .guard import twin
from .stacks import user_file


def redirect_imports() -> None:
    """An editable install, or a path in the code, leads to the user's tree whatever we pass."""
    get_code = SourceFileLoader.get_code

    def from_scratch(loader: SourceFileLoader, name: str) -> CodeType | None:
        copy = twin(os.path.realpath(loader.path))
        if copy is None or not os.path.isfile(copy):
            return get_code(loader, name)
        return loader.source_to_code(loader.get_data(copy), copy)

    SourceFileLoader.get_code = from_scratch  # type: ignore[method-assign, assignment]


def watch_changed_lines() -> None:
    watched: dict[str, tuple[str, bool, set[int]]] = {}
    for name, lines in SETTINGS["changed_lines"].items():
        for folder, is_stray in ((SETTINGS["scratch"], False), (SETTINGS["root"], True)):
            watched[os.path.normpath(os.path.join(folder, name))] = name, is_stray, set(lines)

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        entry = watched.get(user_file[frame.f_code.co_filename])
        if entry is None:
            return None
        name, is_stray, lines = entry
        emit_once("stray" if is_stray else "loaded", path=name)
        if frame.f_lineno in lines and event == "line":
            lines.clear()
            emit_once("exercised", path=name)
        return on_call if lines else None

    sys.settrace(on_call)
    threading.settrace(on_call)
    # This starts after `import torch`, which is slow when traced, so some frames are under way.
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        frame.f_trace = on_call(frame, "call", None)
        frame = frame.f_back
