"""`.autofix/` at a project's root, and the names of the patches that are kept in it."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from pathlib import Path

from autofix.workspace.errors import WorkspaceError

STATE_FOLDER = ".autofix"
FINISHED, UNFINISHED = "undo-", "unfinished-"
"""How a kept patch's name starts. Only a kill leaves one with the second."""
LAST_RUN = "run.patch"
"""The patch that `autofix run` printed last."""


def state_folder(root: Path) -> Path:
    """Make the project's folder for undo patches and the cache, which ignores itself in git."""
    folder = root / STATE_FOLDER
    if folder.is_symlink():
        raise OSError(f"{folder} is a symbolic link")
    folder.mkdir(exist_ok=True)
    with suppress(FileExistsError), open(folder / ".gitignore", "x") as file:
        file.write("*\n")
    return folder


def root_of_kept_patch(path: Path) -> Path | None:
    names = FINISHED, UNFINISHED, LAST_RUN
    is_kept = path.parent.name == STATE_FOLDER and path.name.startswith(names)
    return path.parent.parent if is_kept else None


def apply_command(patch: Path, *options: str) -> str:
    with suppress(ValueError):
        patch = patch.relative_to(Path.cwd().resolve())
    return shlex.join(["autofix", "apply", *options, patch.as_posix()])


def mark_finished(patch: Path) -> Path:
    return patch.replace(patch.with_name(patch.name.replace(UNFINISHED, FINISHED, 1)))


def require_no_unfinished_write(root: Path) -> None:
    with suppress(OSError):
        for name in os.listdir(root / STATE_FOLDER):
            if name.startswith(UNFINISHED):
                patch = root / STATE_FOLDER / name
                raise WorkspaceError(
                    "an earlier run was killed while it wrote several files. Finish it with "
                    f"`{apply_command(patch)}`, or undo it with "
                    f"`{apply_command(patch, '--reverse')}`"
                )
