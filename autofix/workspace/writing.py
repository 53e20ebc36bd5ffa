"""Replace files so that none is ever half written, and a failure changes none of them."""

from __future__ import annotations

import os
import shutil
import signal
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from autofix.workspace.errors import WorkspaceError, cause_of
from autofix.workspace.processes import is_running

_STALE_SECONDS = 3600
"""After this long a temporary file is a leftover, whatever process has its number now."""


@dataclass(frozen=True)
class Replacement:
    """A file with its old and its new bytes. None stands for no file."""

    path: Path
    shown_path: str
    before: bytes | None
    after: bytes | None


def replace_files(
    replacements: Sequence[Replacement], around_renames: AbstractContextManager[None] | None = None
) -> None:
    """Write all the files, or raise WorkspaceError and leave all as they were."""
    if not replacements:
        return
    remove_leftovers(each.path for each in replacements)
    staged: list[Path | None] = []
    replaced: list[Replacement] = []
    kept: list[str] = []
    current = replacements[0]
    with signals_held():
        try:
            # All that is likely to fail, such as a full disk, does so before the first rename.
            for current in replacements:
                if current.before is not None:
                    _require_writable(current.path)
                staged.append(_stage(current.path, current.after))
            with around_renames or nullcontext():
                try:
                    for current, temporary in zip(replacements, staged, strict=True):
                        if read_if_present(current.path) != current.before:
                            raise WorkspaceError("it was edited during the run; run again")
                        _put(temporary, current.path)
                        replaced.append(current)
                except BaseException:
                    kept = _restore(replaced)
                    raise
        except (OSError, WorkspaceError) as error:
            cause = cause_of(error) if isinstance(error, OSError) else str(error)
            state = (
                f"These keep their fixes: {', '.join(kept)}." if kept else "No file was changed."
            )
            raise WorkspaceError(f"cannot write {current.shown_path}: {cause}. {state}") from error
        finally:
            for temporary in staged:
                _discard(temporary)


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Remove a killed run's temporary files beside these. Their texts can be made again."""
    for folder in {each.resolve().parent for each in paths}:
        for leftover in folder.glob(".autofix-*.tmp"):
            with suppress(OSError):
                is_old = time.time() - leftover.lstat().st_ctime > _STALE_SECONDS
                if is_old or not is_running(leftover.name.split("-")[1]):
                    leftover.unlink()


def read_if_present(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


@contextmanager
def signals_held() -> Iterator[None]:
    """A request to stop waits for the last file, so that no fix is left half applied."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    held = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, held)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _require_writable(path: Path) -> None:
    # A rename needs only the folder's permission, and so would override the file's own.
    if not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK):
        raise WorkspaceError("it is read-only")


def _stage(path: Path, content: bytes | None) -> Path | None:
    """Put `content` on disk beside the real file, with that file's owner, mode and attributes."""
    if content is None:
        return None
    real = path.resolve()
    exists = real.exists()
    folder = next(folder for folder in real.parents if folder.exists())
    temporary = folder / f".autofix-{os.getpid()}-{os.urandom(8).hex()}.tmp"
    temporary.touch(0o600 if exists else 0o666, exist_ok=False)
    try:
        with open(temporary, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if exists:
            _copy_attributes(real, temporary)
    except BaseException:
        _discard(temporary)
        raise
    return temporary


def _copy_attributes(real: Path, temporary: Path) -> None:
    status = real.stat()
    if hasattr(os, "chown"):
        # Apart, since a user may be allowed to keep the group but not the owner.
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(temporary, owner, group)
    shutil.copystat(real, temporary)
    # With the old time and, after a reordering, the old size, Python would run a stale .pyc.
    os.utime(temporary)


def _put(temporary: Path | None, path: Path) -> None:
    if temporary is None:
        path.unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(temporary, path.resolve())


def _restore(replaced: Sequence[Replacement]) -> list[str]:
    """Put the old bytes back, and return the paths for which that failed."""
    failed = []
    for replacement in replaced:
        temporary = None
        try:
            temporary = _stage(replacement.path, replacement.before)
            _put(temporary, replacement.path)
        except OSError:
            failed.append(replacement.shown_path)
            _discard(temporary)
    return failed


def _discard(temporary: Path | None) -> None:
    if temporary is not None:
        with suppress(OSError):
            temporary.unlink()
