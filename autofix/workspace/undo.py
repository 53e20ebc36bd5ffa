"""Write files, keeping the patch that takes the change back."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from autofix.patch.build import diff_bytes
from autofix.workspace.errors import WorkspaceError, cause_of
from autofix.workspace.state_folder import (
    FINISHED,
    STATE_FOLDER,
    UNFINISHED,
    mark_finished,
    state_folder,
)
from autofix.workspace.writing import Replacement, replace_files


def undo_patch(root: Path, replacements: Sequence[Replacement]) -> tuple[Path, bytes]:
    """Where to keep the patch, and its content, whose paths are relative to `root`."""
    names = (replacement.path.relative_to(root).as_posix() for replacement in replacements)
    patch = b"".join(
        diff_bytes(name, each.before, each.after)
        for name, each in zip(names, replacements, strict=True)
    )
    return root / STATE_FOLDER / f"{FINISHED}{sha256(patch).hexdigest()[:10]}.patch", patch


def write_with_undo(replacements: Sequence[Replacement], patches: Mapping[Path, bytes]) -> None:
    """All or nothing. No file is replaced until the patches are on disk."""
    replace_files(replacements, _keeping(patches, is_atomic=len(replacements) == 1))


@contextmanager
def _keeping(patches: Mapping[Path, bytes], *, is_atomic: bool) -> Iterator[None]:
    """While files are being renamed, a patch bears a name that tells the next run of a kill."""
    written: dict[Path, Path] = {}
    try:
        for path, patch in patches.items():
            partial = path.with_suffix(f".{os.getpid()}.tmp")
            try:
                state_folder(path.parent.parent)
                written[path] = partial
                # The patch quotes the files, which others may not be allowed to read.
                with open(
                    os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
                ) as file:
                    file.write(patch)
                    file.flush()
                    os.fsync(file.fileno())
                name = path.name if is_atomic else path.name.replace(FINISHED, UNFINISHED, 1)
                written[path] = partial.replace(path.with_name(name))
            except OSError as error:
                raise WorkspaceError(
                    f"its undo patch cannot be kept in {path.parent}: {cause_of(error)}"
                ) from error
        yield
    finally:
        for path in written.values():
            with suppress(OSError):
                if path.suffix == ".tmp":
                    path.unlink()
                else:
                    mark_finished(path)
