"""Seeing each change that this process makes to a file, just before it is made.

Python's audit events announce all of its own changes. They do not say when a write ends, so `open`
is wrapped too. The functions that save checkpoints from native code are wrapped one by one.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
import sys
import threading
from contextlib import suppress
from typing import Any, Callable

from . import keeping
from .channel import SETTINGS
from .journal import below

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_CREAT
_PATHS = (str, bytes, os.PathLike)


class _Opening(threading.local):
    """What a wrapper tells the audit hook about the call that is under way."""

    path: object = None
    """The file whose opening the wrapper has recorded already."""
    folder: int | None = None
    """The `dir_fd` of `os.open`, which the audit event leaves out."""


_opening = _Opening()


def watch() -> None:
    sys.addaudithook(_audit)
    builtins.open = io.open = _Wrapped(io.open, _open, "io")
    if os.open in os.supports_dir_fd:
        os.open = _Wrapped(os.open, _open_descriptor, "os")
        os.supports_dir_fd.add(os.open)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=keeping.renew_lock)


class _Wrapped:
    """Stands in for a built-in function: it pickles by name, and never becomes a method."""

    def __init__(self, original: Any, call: Callable[..., Any], module: str) -> None:
        functools.update_wrapper(self, original)
        self._call, self.__module__ = functools.partial(call, original), module

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return "open"


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        given, _, flags = arguments
        if flags & _WRITES and isinstance(given, _PATHS) and given is not _opening.path:
            is_update = flags & (os.O_RDWR | os.O_TRUNC) == os.O_RDWR
            _before_write(given, _opening.folder, is_update, bool(flags & os.O_EXCL))
    elif handler := _HANDLERS.get(event):
        handler(*arguments)


def _before_write(
    given: Any,
    folder: int | None = None,
    is_update: bool = False,
    is_exclusive: bool = False,
    is_append: bool = False,
) -> str | None:
    """The file's real path, if the change was recorded."""
    if isinstance(given, str) and keeping.is_own_record(given):
        return None
    try:
        named = _absolute(given, folder)
        path = os.path.realpath(named)
    except (OSError, ValueError):
        return None  # The call itself is about to fail in the same way.
    if os.path.isdir(path) or (is_exclusive and os.path.lexists(named)):
        return None
    if is_update and keeping.is_unprotected(os.path.normpath(named), path):
        return None
    return path if keeping.begin(path, is_append=is_append) else None


def _absolute(given: Any, folder: int | None) -> str:
    if isinstance(given, int):
        return _path_of_descriptor(given)
    name = os.fsdecode(given)
    if os.path.isabs(name):
        return name
    return os.path.join(os.getcwd() if folder in (None, -1) else _path_of_descriptor(folder), name)


def _path_of_descriptor(descriptor: Any) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _entry(given: Any, folder: int | None) -> str:
    """The real path of a folder's entry, which may be a link. Empty if the call cannot succeed."""
    with suppress(OSError, ValueError):
        parent, name = os.path.split(_absolute(given, folder).rstrip(os.sep))
        parent = os.path.realpath(parent)
        return os.path.normpath(os.path.join(parent, name)) if os.path.isdir(parent) else ""
    return ""


def _before_removal(given: Any, folder: int | None) -> None:
    if os.path.lexists(path := _entry(given, folder)):
        keeping.begin(path)


def _before_creation(given: Any, folder: int | None) -> None:
    if (path := _entry(given, folder)) and not os.path.lexists(path):
        keeping.begin(path)


def _before_link(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    # The file can be written through its second name from now on.
    _before_write(source, source_folder)
    _before_creation(target, target_folder)


def _before_rename(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    old, new = _entry(source, source_folder), _entry(target, target_folder)
    if not new or not os.path.lexists(old):
        return
    moved = [old]
    for folder, inner, names in () if os.path.islink(old) else os.walk(old):
        moved += [os.path.join(folder, name) for name in inner + names]
    for path in moved:
        is_finished, destination = keeping.is_finished(path), new + path[len(old) :]
        keeping.begin(path)
        if keeping.begin(destination) and is_finished:
            keeping.finish(destination, source=path)


def _before_tree_removal(given: Any, folder: int | None = None) -> None:
    """`shutil.rmtree` refuses a link, so one that stands for a folder becomes an empty folder."""
    path = _entry(given, folder)
    is_link = SETTINGS["mirror"] and os.path.islink(path) and os.path.isdir(path)
    if is_link and below(SETTINGS["mirror"], os.readlink(path)) == path:
        os.remove(path)
        os.mkdir(path)


_HANDLERS: dict[str, Callable[..., object]] = {
    "os.remove": _before_removal,
    "os.rmdir": _before_removal,
    "os.truncate": lambda given, size: _before_write(given),
    "os.rename": _before_rename,
    "os.link": _before_link,
    "os.symlink": lambda source, given, folder: _before_creation(given, folder),
    "os.mkdir": lambda given, mode, folder: _before_creation(given, folder),
    "shutil.rmtree": _before_tree_removal,
    "tempfile.mkdtemp": lambda given: keeping.private_folders.add(_entry(given, None) or "\0"),
    "_winapi.CopyFile2": lambda source, given, flags: _before_write(given),
}


def _open_descriptor(original: Callable[..., int], /, *args: Any, **kwargs: Any) -> int:
    outer, _opening.folder = _opening.folder, kwargs.get("dir_fd")
    try:
        return original(*args, **kwargs)
    finally:
        _opening.folder = outer


def _open(
    original: Any, /, file: Any, mode: Any = "r", buffering: Any = -1, *rest: Any, **named: Any
) -> Any:
    is_written = isinstance(file, _PATHS) and isinstance(mode, str) and set(mode) & set("wax+")
    if not is_written or buffering == 0 or len(rest) > 4 or named.get("opener"):
        return original(file, mode, buffering, *rest, **named)
    name, is_update = os.fspath(file), "+" in mode and "w" not in mode
    path = _before_write(name, None, is_update, "x" in mode, is_append="a" in mode)
    outer, _opening.path = _opening.path, name
    try:
        stream = original(name, mode, buffering, *rest, **named)
    except Exception:
        if path:
            keeping.finish(path)
        raise
    finally:
        _opening.path = outer
    if path:
        _follow(getattr(stream, "buffer", stream).raw, path, is_append="a" in mode)
    return stream


def _follow(raw: Any, path: str, *, is_append: bool) -> None:
    """Records when the file is closed, unless a child or native code may go on writing to it."""
    writers = {os.getpid()}

    def fileno() -> int:
        writers.clear()
        return int(type(raw).fileno(raw))

    def write(data: Any) -> Any:
        size = type(raw).write(raw, data)
        with suppress(Exception):  # Modules may be gone while the interpreter shuts down.
            keeping.count_appended(path, size or 0)
        return size

    def close() -> None:
        for name in overrides:
            vars(raw).pop(name, None)
        type(raw).close(raw)
        with suppress(Exception):
            if os.getpid() in writers:
                keeping.finish(path)

    overrides: dict[str, object] = {"fileno": fileno, "close": close}
    if is_append:
        overrides["write"] = write
    vars(raw).update(overrides)


def _watch_saver(owner: Any, name: str, keyword: str) -> None:
    """Watch a function that writes from native code to the path in its second argument."""
    save: Callable[..., Any] = getattr(owner, name)

    @functools.wraps(save)
    def watched(*args: Any, **kwargs: Any) -> Any:
        given = args[1] if len(args) > 1 else kwargs.get(keyword)
        path = isinstance(given, _PATHS) and _before_write(given)
        result = save(*args, **kwargs)
        if path:
            keeping.finish(path)
        return result

    setattr(owner, name, watched)


def watch_torch(torch: Any) -> None:
    _watch_saver(torch, "save", "f")
    torch.serialization.save = torch.save
    _watch_saver(torch.jit.RecursiveScriptModule, "save", "f")
    _watch_saver(torch._C.ScriptFunction, "save", "filename")


def watch_safetensors(module: Any) -> None:
    _watch_saver(module, "serialize_file", "filename")
