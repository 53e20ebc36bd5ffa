"""A project's files as they were at a git commit."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from autofix.workspace.discovery import has_source_suffix
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.git import Git, GitError
from autofix.workspace.texts import decode_file

_REGULAR_FILE = "100"
_SUBMODULE = "160"
_ABSENT = "000000"
_REPOSITORY_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG_",
    "GIT_DIR",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
)


def fork_point(root: Path, reference: str) -> str:
    """The commit where the checked-out history left the reference."""
    git = _users_git(root)
    try:
        git.run("rev-parse", "--git-dir")
    except GitError as error:
        raise WorkspaceError(f"--since, in {root}: {error.headline}") from error
    try:
        found = git.run("rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    except GitError as error:
        raise WorkspaceError(
            f"--since: git knows no commit `{reference}`. In a shallow clone, fetch it first."
        ) from error
    with suppress(GitError):  # a shallow clone may hold no common ancestor
        found = git.run("merge-base", found.decode().strip(), "HEAD")
    return found.decode().strip()


def sources_at(root: Path, commit: str, current: Mapping[str, str]) -> Mapping[str, str]:
    """The old text of each file, under the name that it has now. A new file is empty."""
    # ChainMap writes only to its first map, and reads the unchanged files only on demand.
    old = _changed_texts(_users_git(root), root, commit, set(current))
    return ChainMap(old, current)  # type: ignore[arg-type]


def _changed_texts(git: Git, root: Path, commit: str, current: set[str]) -> dict[str, str]:
    entries = [each.split("\t", 1) for each in _names(git.run("ls-tree", "-rz", commit))]
    submodules = {name: facts.split()[2] for facts, name in entries if facts.startswith(_SUBMODULE)}
    tracked = {name for _, name in entries} - submodules.keys()
    old = dict.fromkeys(current - tracked, "")
    for folder, pinned in submodules.items():
        inside = {name[len(folder) + 1 :] for name in current if name.startswith(f"{folder}/")}
        with suppress(GitError):  # it lacks that commit, so its files count as new
            inner = (
                _changed_texts(Git(root / folder), root / folder, pinned, inside) if inside else {}
            )
            old = {name: text for name, text in old.items() if not name.startswith(f"{folder}/")}
            old |= {f"{folder}/{name}": text for name, text in inner.items()}
    changes = _names(git.run("diff", "-z", "--name-status", "-M", "--relative", commit, "--"))
    for status in changes:
        then = next(changes)
        now = next(changes) if status[0] in "RC" else then
        if then in tracked and (now in current or has_source_suffix(now)):
            content = git.run("cat-file", "blob", f"{commit}:./{then}")
            old[now] = ""
            with suppress(WorkspaceError):
                old[now] = decode_file(now, content).text
    return old


def contents_at(root: Path, revision: str) -> dict[str, bytes | None]:
    """The old bytes of each file that has changed since; None for one that did not exist."""
    try:
        return dict(_changed_files(root, revision))
    except GitError as error:
        cause = error.headline or "git knows no such commit"
        raise WorkspaceError(f"cannot compare with `{revision}`: {cause}") from error


def _changed_files(root: Path, revision: str) -> Iterator[tuple[str, bytes | None]]:
    git, wanted = _users_git(root), f"{revision}^{{commit}}"
    commit = git.text("rev-parse", "--quiet", "--verify", "--end-of-options", wanted)
    # Plumbing only: `git diff` would refresh the index, and the tree must stay as it is.
    fields = list(_names(git.run("diff-index", "-z", "--relative", commit, "--")))
    for header, name in zip(fields[::2], fields[1::2], strict=True):
        mode, _, blob, *_ = header.lstrip(":").split()
        if mode.startswith(_REGULAR_FILE) or mode == _ABSENT:
            old = None if mode == _ABSENT else git.run("cat-file", "blob", blob)
            path = root / name
            if old != (path.read_bytes() if path.is_file() else None):
                yield name, old


def _users_git(root: Path) -> Git:
    """Hooks and CI jobs say in the environment where the repository is, and that it is trusted."""
    return Git(root, {k: v for k, v in os.environ.items() if k.startswith(_REPOSITORY_VARIABLES)})


def _names(listing: bytes) -> Iterator[str]:
    return map(os.fsdecode, listing.split(b"\0")[:-1])
