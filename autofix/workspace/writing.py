"""Replace files so that none is ever half written, and a failure changes none of them."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autofix.workspace.errors import WorkspaceError, cause_of


@dataclass(frozen=True)
class Replacement:
    path: Path
    shown_path: str
    before: bytes
    after: bytes


def replace_files(replacements: Sequence[Replacement]) -> None:
    """Write all of them, or raise WorkspaceError and leave all as they were."""
    if not replacements:
        return
    staged: list[Path] = []
    replaced: list[Replacement] = []
    current = replacements[0]
    try:
        # All that is likely to fail, such as a full disk, does so before the first rename.
        for current in replacements:
            _require_writable(current.path)
            staged.append(_stage(current.path, current.after))
        for current, temporary in zip(replacements, staged, strict=True):
            if current.path.read_bytes() != current.before:
                raise WorkspaceError("it was edited during the run; run again")
            os.replace(temporary, current.path.resolve())
            replaced.append(current)
    except (OSError, WorkspaceError) as error:
        cause = cause_of(error) if isinstance(error, OSError) else str(error)
        kept = _restore(replaced)
        state = f"These keep their fixes: {', '.join(kept)}." if kept else "No file was changed."
        raise WorkspaceError(f"cannot write {current.shown_path}: {cause}. {state}") from error
    except BaseException:
        _restore(replaced)
        raise
    finally:
        for temporary in staged:
            _discard(temporary)


def _require_writable(path: Path) -> None:
    # A rename needs only the folder's permission, and so would override the file's own.
    if not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK):
        raise WorkspaceError("it is read-only")


def _stage(path: Path, content: bytes) -> Path:
    """Put `content` on disk beside the real file, with that file's owner, mode and attributes."""
    real = path.resolve()
    status = real.stat()
    descriptor, name = tempfile.mkstemp(dir=real.parent, prefix=".autofix-", suffix=".tmp")
    temporary = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if hasattr(os, "chown"):
            # Apart, since a user may be allowed to keep the group but not the owner.
            for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
                with suppress(OSError):
                    os.chown(temporary, owner, group)
        shutil.copystat(real, temporary)
        # With the old time and, after a reordering, the old size, Python would run a stale .pyc.
        os.utime(temporary)
    except BaseException:
        _discard(temporary)
        raise
    return temporary


def _restore(replaced: Sequence[Replacement]) -> list[str]:
    """Put the old bytes back, and return the paths for which that failed."""
    failed = []
    for replacement in replaced:
        temporary = None
        try:
            temporary = _stage(replacement.path, replacement.before)
            os.replace(temporary, replacement.path.resolve())
        except OSError:
            failed.append(replacement.shown_path)
            if temporary is not None:
                _discard(temporary)
    return failed


def _discard(temporary: Path) -> None:
    with suppress(OSError):
        temporary.unlink()
