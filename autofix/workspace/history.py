"""A project's files as they were at a git commit."""

from __future__ import annotations

import os
import subprocess
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from autofix.workspace.discovery import has_source_suffix
from autofix.workspace.errors import WorkspaceError, cause_of
from autofix.workspace.sources import decode_file


def fork_point(root: Path, reference: str) -> str:
    """The commit where the checked-out history left the reference."""
    _git(root, "rev-parse", "--git-dir")
    try:
        found = _git(root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    except WorkspaceError as error:
        raise WorkspaceError(
            f"--since: git knows no commit `{reference}`. In a shallow clone, fetch it first."
        ) from error
    with suppress(WorkspaceError):  # a shallow clone may hold no common ancestor
        found = _git(root, "merge-base", found.decode().strip(), "HEAD")
    return found.decode().strip()


def sources_at(root: Path, commit: str, current: Mapping[str, str]) -> Mapping[str, str]:
    """The old text of each file, under the name that it has now. A new file is empty."""
    tracked = set(_names(_git(root, "ls-tree", "-rz", "--name-only", commit)))
    old = {name: "" for name in current if name not in tracked}
    changes = _names(_git(root, "diff", "-z", "--name-status", "-M", "--relative", commit, "--"))
    for status in changes:
        then = next(changes)
        now = next(changes) if status[0] in "RC" else then
        if then in tracked and (now in current or has_source_suffix(now)):
            content = _git(root, "cat-file", "blob", f"{commit}:./{then}")
            old[now] = ""
            with suppress(WorkspaceError):
                old[now] = decode_file(now, content).text
    # ChainMap writes only to its first map, and reads the unchanged files only on demand.
    return ChainMap(old, current)  # type: ignore[arg-type]


def _names(listing: bytes) -> Iterator[str]:
    return map(os.fsdecode, listing.split(b"\0")[:-1])


def _git(root: Path, *arguments: str) -> bytes:
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise WorkspaceError(f"--since needs git: {cause_of(error)}") from error
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise WorkspaceError(f"--since, in {root}: {reason.removeprefix('fatal: ')}")
    return done.stdout
