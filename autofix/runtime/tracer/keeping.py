"""Keeping a file's old bytes just before this process changes it. `files.py` sees the changes."""

from __future__ import annotations

import os
import re
import stat
import threading
from contextlib import suppress

from .channel import FOLDER, SETTINGS
from .journal import Journal, fingerprint

_journal = Journal(SETTINGS["kept"])
_OWN_FOLDERS = (SETTINGS["kept"] + os.sep, os.path.dirname(FOLDER) + os.sep)
"""The second holds the tracer and the scratch copy."""
_KERNEL_FOLDERS = ("/proc/", "/sys/")
_CACHED_BYTECODE = f"{os.sep}__pycache__"
_ANNOUNCED_BYTES = 1 << 30
_lock = threading.RLock()
private_folders: set[str] = set()
"""The folders from `tempfile.mkdtemp`. Whatever appears in them is the program's own."""


def renew_lock() -> None:
    """Give a forked child a new lock, as the thread that held the old one is not there."""
    global _lock
    _lock = threading.RLock()


def is_own_record(path: str) -> bool:
    """Whether the path is one of the tracer's own files, which are written all the time."""
    return path.startswith((_OWN_FOLDERS[0], FOLDER + os.sep))


def begin(path: str, *, is_append: bool = False) -> bool:
    """Records that the real `path` is about to change. False if it is no file of the user's.

    Raises OSError, and so prevents the change, if the old bytes cannot be kept.
    """
    if not _is_users(path):
        return False
    with _lock:
        try:
            _record(path, is_append)
        except OSError as error:
            if not os.path.lexists(path):
                return False  # A new file has no bytes to lose.
            cause = error.strerror or str(error)
            with suppress(OSError):
                _journal.add("refuse", path, cause=cause)
            message = f"autofix cannot keep a copy of the old file ({cause}), so it is left alone"
            raise OSError(message, path) from None
    return True


def _record(path: str, is_append: bool) -> None:
    _journal.catch_up()
    history = _journal.files.get(path)
    # A log that others append to as well is not copied again for each line.
    is_shared_log = history is not None and is_append and history.appended is not None
    if history and (is_shared_log or not history.has_other_writer(path)):
        _journal.add("begin", path, is_append=is_append)
        return
    if os.path.isfile(path) and os.lstat(path).st_size > _ANNOUNCED_BYTES:
        with suppress(OSError):
            os.write(2, os.fsencode(f"autofix: keeping a copy of {path}, which may change\n"))
    # In a folder that the run has made, an unknown file is most likely a native library's.
    folder = _journal.files.get(os.path.dirname(path))
    is_spare = history is None and folder is not None and folder.old is None
    after = history.begun if history else 0
    old = _journal.keep(path)
    _journal.add("begin", path, is_append=is_append, old=old, after=after, is_spare=is_spare)


def finish(path: str, source: str | None = None) -> None:
    """Records that a change has ended, leaving the bytes that are now at `source` or `path`."""
    with suppress(OSError):
        _journal.add("finish", path, fingerprint=fingerprint(source or path))


def count_appended(path: str, size: int) -> None:
    with suppress(OSError):
        _journal.add("append", path, size=size)


def is_finished(path: str) -> bool:
    """Whether the run has written the file, and is known to have closed it."""
    with _lock:
        _journal.catch_up()
        return path in _journal.files and not _journal.files[path].unfinished


def _is_users(path: str) -> bool:
    is_private = any((path + os.sep).startswith(each + os.sep) for each in tuple(private_folders))
    if is_private or path.startswith(_OWN_FOLDERS + _KERNEL_FOLDERS):
        return False
    if path.endswith(_CACHED_BYTECODE) or (_CACHED_BYTECODE + os.sep in path and ".pyc" in path):
        return False
    try:
        status = os.lstat(path)
    except OSError:
        return True
    is_stream = [status.st_dev, status.st_ino] in SETTINGS["streams"]
    return not is_stream and stat.S_IFMT(status.st_mode) in (
        stat.S_IFREG,
        stat.S_IFLNK,
        stat.S_IFDIR,
    )


def is_unprotected(*paths: str) -> bool:
    """Whether --unprotected matches a path, counted from the project's folder or from the top."""
    tops = [each + os.sep for each in (SETTINGS["scratch"], SETTINGS["root"]) if each] + [os.sep]
    names = [path[len(top) :] for path in paths for top in tops if path.startswith(top)]
    verdict = False
    for pattern, is_included in SETTINGS["unprotected"]:
        if any(re.search(pattern, name.replace(os.sep, "/")) for name in names):
            verdict = is_included
    return verdict
