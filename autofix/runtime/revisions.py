"""The project's tracked files as they were at a git revision."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from autofix.workspace.errors import WorkspaceError, cause_of

_REGULAR_FILE = "100"
_ABSENT = "000000"


def contents_at(root: Path, revision: str) -> dict[str, bytes | None]:
    """The old bytes of each file that has changed since; None for one that did not exist."""

    def git(*arguments: str) -> bytes:
        # Plumbing only: `git diff` would refresh the index, and the tree must stay as it is.
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", *arguments], cwd=root, capture_output=True, input=b""
            )
        except OSError as error:
            raise WorkspaceError(f"--against needs git: {cause_of(error)}") from error
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
            cause = said.partition("\n")[0] or "git knows no such commit"
            raise WorkspaceError(f"cannot compare with `{revision}`: {cause}")
        return done.stdout

    wanted = f"{revision}^{{commit}}"
    commit = git("rev-parse", "--quiet", "--verify", "--end-of-options", wanted).decode().strip()
    fields = git("diff-index", "-z", "--relative", commit, "--").split(b"\0")[:-1]
    contents: dict[str, bytes | None] = {}
    for header, raw_name in zip(fields[::2], fields[1::2], strict=True):
        mode, _, blob, *_ = header.decode().lstrip(":").split()
        path = root / os.fsdecode(raw_name)
        if mode.startswith(_REGULAR_FILE) or mode == _ABSENT:
            old = None if mode == _ABSENT else git("cat-file", "blob", blob)
            if old != (path.read_bytes() if path.is_file() else None):
                contents[os.fsdecode(raw_name)] = old
    return contents
