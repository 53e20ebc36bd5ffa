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
from autofix.workspace.worktree import open_worktree

Texts = Mapping[str, str]

_REGULAR_FILE = "100"
_SUBMODULE = "160000"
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


def sources_at(root: Path, commit: str, sources: Texts, data: Texts) -> tuple[Texts, Texts]:
    """The old text of each file, under the name that it has now. A new file is empty."""
    old = _changed_texts(_users_git(root), root, commit, {*sources, *data})
    old_data = {name: old.pop(name) for name in old.keys() & data}
    # ChainMap writes only to its first map, and reads the unchanged files only on demand.
    return ChainMap(old, sources), ChainMap(old_data, data)  # type: ignore[arg-type]


def _changed_texts(git: Git, root: Path, commit: str, current: set[str]) -> dict[str, str]:
    with open_worktree(git, root, commit) as worktree:
        entries = list(worktree.committed())
        submodules = {name: pinned for name, mode, pinned in entries if mode == _SUBMODULE}
        tracked = {name for name, _, _ in entries} - submodules.keys()
        old = dict.fromkeys(current - tracked, "")
        for file in worktree.changes(follow_renames=True):
            if file.old_name in tracked and (file.name in current or has_source_suffix(file.name)):
                content = worktree.old_content(file)
                old[file.name] = ""
                with suppress(WorkspaceError):
                    old[file.name] = decode_file(file.name, content).text
    for folder, pinned in submodules.items():
        inside = {name[len(folder) + 1 :] for name in current if name.startswith(f"{folder}/")}
        with suppress(GitError):  # the submodule lacks that commit, so its files count as new
            inner = (
                _changed_texts(Git(root / folder), root / folder, pinned, inside) if inside else {}
            )
            old = {name: text for name, text in old.items() if not name.startswith(f"{folder}/")}
            old |= {f"{folder}/{name}": text for name, text in inner.items()}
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
    with open_worktree(git, root, commit) as worktree:
        for file in worktree.changes(follow_renames=False):
            if file.old_mode.startswith(_REGULAR_FILE) or file.old_mode == _ABSENT:
                old = None if file.old_mode == _ABSENT else worktree.old_content(file)
                path = root / file.name
                if old != (path.read_bytes() if path.is_file() else None):
                    yield file.name, old


def _users_git(root: Path) -> Git:
    """Hooks and CI jobs say in the environment where the repository is, and that it is trusted."""
    return Git(root, {k: v for k, v in os.environ.items() if k.startswith(_REPOSITORY_VARIABLES)})
