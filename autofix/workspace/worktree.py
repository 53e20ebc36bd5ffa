"""Compare a working tree with a commit, running no command that the repository has configured.

To compare files, git runs the filters in `.git/config`, and an unpacked archive brings its own. So
the comparison is made in a temporary repository, which borrows the objects and a copy of the index
but never reads that configuration. It has no remote either, and so cannot fetch.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from autofix.workspace.git import Git, GitError

_HOW_FILES_ARE_CHECKED_OUT = frozenset(
    f"core.{name}"
    for name in (
        "autocrlf",
        "checkstat",
        "eol",
        "filemode",
        "ignorecase",
        "precomposeunicode",
        "sparsecheckout",
        "symlinks",
        "trustctime",
    )
)
"""The only settings that are taken over. None of them names a command."""
_SHA1_DIGITS = 40


class ChangedFile(NamedTuple):
    old_name: str
    name: str
    old_mode: str
    old_blob: str


class Worktree(NamedTuple):
    """The files under one folder, which names are relative to, and the commit to compare with."""

    git: Git
    commit: str

    def committed(self) -> Iterator[tuple[str, str, str]]:
        """The name, mode and object of each file and submodule in the commit."""
        for entry in _fields(self.git.run("ls-tree", "-rz", self.commit)):
            facts, name = entry.split("\t", 1)
            mode, _, identifier = facts.split()
            yield name, mode, identifier

    def changes(self, *, follow_renames: bool) -> Iterator[ChangedFile]:
        # Git would run itself in each submodule, under that submodule's configuration.
        self.git.run("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh")
        options = ["-z", "--relative", "--ignore-submodules=all", *["-M"] * follow_renames]
        fields = _fields(self.git.run("diff-index", *options, self.commit, "--"))
        for header in fields:
            mode, _, blob, _, status = header.lstrip(":").split()
            old_name = next(fields)
            yield ChangedFile(old_name, next(fields) if status[0] == "R" else old_name, mode, blob)

    def old_content(self, file: ChangedFile) -> bytes:
        return self.git.run("cat-file", "blob", file.old_blob)


@contextmanager
def open_worktree(theirs: Git, folder: Path, commit: str) -> Iterator[Worktree]:
    """`theirs` runs in `folder`, and is asked only for paths and settings. Raises GitError."""

    def path_of(name: str) -> Path:
        return folder.absolute() / theirs.text("rev-parse", "--git-path", name)

    objects, index = path_of("objects"), path_of("index")
    pairs = (entry.partition("\n") for entry in _fields(theirs.run("config", "-z", "--list")))
    settings = {
        key: value if has_value else "true"
        for key, has_value, value in pairs
        if key in _HOW_FILES_ARE_CHECKED_OUT
    }
    with TemporaryDirectory(prefix="autofix-git-") as scratch:
        algorithm = "sha1" if len(commit) == _SHA1_DIGITS else "sha256"
        Git(Path(scratch), {"GIT_DEFAULT_HASH": algorithm}).run("init", "--template=")
        ours = Path(scratch, ".git").absolute()
        (ours / "objects/info/alternates").write_bytes(os.fsencode(objects.resolve()))
        (ours / "info").mkdir()
        copies = {"index": index, "info/attributes": path_of("info/attributes")}
        copies |= {part.name: part for part in index.parent.glob("sharedindex.*")}
        for name, original in copies.items():
            if original.is_file():
                shutil.copy2(original, ours / name)  # git reads the index's time, so that is kept
        variables = {
            "GIT_DIR": str(ours),
            "GIT_WORK_TREE": theirs.text("rev-parse", "--show-toplevel"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.getenv("GIT_ALTERNATE_OBJECT_DIRECTORIES", ""),
        }
        try:
            yield Worktree(Git(folder, variables, settings), commit)
        except GitError as error:
            if not any(objects.glob("pack/*.promisor")):
                raise
            raise GitError(
                "diff",
                "this partial clone lacks old files, and autofix never fetches. "
                f"Run `git diff --stat {commit[:12]}` first, which fetches them",
            ) from error


def _fields(listing: bytes) -> Iterator[str]:
    return map(os.fsdecode, listing.split(b"\0")[:-1])
