"""Copying a checkpoint that autofix has no copy of, just before the program replaces it.

This is for files outside the project, and cannot see every write. The write itself goes ahead.
"""

from __future__ import annotations

import functools
import os
import shutil
import sys
import threading
from contextlib import suppress
from typing import Any, Callable

from .channel import FOLDER, SETTINGS

_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".safetensors", ".bin", ".tar", ".th", ".npz")
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_state = threading.local()


def _keep(path: Any, is_checkpoint: bool = False) -> None:
    if not isinstance(path, (str, bytes, os.PathLike)) or getattr(_state, "is_copying", False):
        return
    if not is_checkpoint and not os.fsdecode(path).lower().endswith(_SUFFIXES):
        return
    _state.is_copying = True
    try:
        with suppress(OSError, ValueError):
            _copy(os.path.realpath(os.fsdecode(path)))
    finally:
        _state.is_copying = False


def _copy(real: str) -> None:
    target = os.path.join(SETTINGS["kept"], real.replace(":", "").lstrip(os.sep))
    is_old = os.path.isfile(real) and os.stat(real).st_ctime < SETTINGS["began"]
    if is_old and not os.path.lexists(target) and not real.startswith(os.path.dirname(FOLDER)):
        partial = os.path.join(os.path.dirname(SETTINGS["kept"]), f"partial-{os.getpid()}")
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(shutil.copy2(real, partial), target)


def _keep_all(path: Any) -> None:
    _keep(path)
    if isinstance(path, (str, bytes, os.PathLike)) and not os.path.islink(path):
        for folder, _, names in os.walk(os.fsdecode(path)):
            for name in names:
                _keep(os.path.join(folder, name))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        if arguments[2] & _WRITES:
            _keep(arguments[0])
    elif event in ("os.remove", "os.truncate", "shutil.rmtree"):
        _keep_all(arguments[0])
    elif event == "os.rename":
        _keep_all(arguments[0])
        _keep(arguments[1])


def watch_files() -> None:
    sys.addaudithook(_audit)


def _before(owner: Any, name: str, keyword: str) -> None:
    """For a function that writes from native code, to the path that is its second argument."""
    write: Callable[..., Any] = getattr(owner, name)

    @functools.wraps(write)
    def keeping(*args: Any, **kwargs: Any) -> Any:
        _keep(args[1] if len(args) > 1 else kwargs.get(keyword), is_checkpoint=True)
        return write(*args, **kwargs)

    setattr(owner, name, keeping)


def watch_torch(torch: Any) -> None:
    with suppress(AttributeError):
        _before(torch.serialization._open_zipfile_writer_file, "__init__", "name")
        _before(torch.jit.RecursiveScriptModule, "save", "f")


def watch_safetensors(module: Any) -> None:
    _before(module, "save_file", "filename")
