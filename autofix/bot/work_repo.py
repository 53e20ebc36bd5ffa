"""A repository of the bot's own in a temporary folder, where it reads and builds commits."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from autofix.bot.checkout import Checkout
from autofix.bot.credentials import TOKEN_VARIABLE, AccessToken, AuthenticatedGit
from autofix.bot.errors import BotError
from autofix.model.configuration import DATA_SUFFIXES
from autofix.workspace.git import Git, GitError
from autofix.workspace.torch_version import PINNING_FILES

EMAIL = "autofix@noreply.invalid"
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "autofix"), ("EMAIL", EMAIL))
}
_BRANCH_TRAILER = "Autofix-Branch"
_READ_BY_ANALYSIS = (".py", ".ipynb", ".gitignore", *DATA_SUFFIXES, *PINNING_FILES)
_REGULAR_FILES = ("100644", "100755")
_NO_CONVERSION = "* -text -filter -ident -working-tree-encoding !diff\n"
_DENIED = re.compile(r"\b40[13]\b|could not read Username|Authentication failed|denied")
_DEPTHS = (2, 100, 2**31 - 1)
"""The last is git's own number for all of the history."""
_HUNK_HEADER = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class WorkRepo:
    def __init__(
        self,
        folder: Path,
        checkout: Checkout,
        token: AccessToken,
        site: str,
        *,
        may_be_shallow: bool,
    ) -> None:
        self.folder = folder
        # With no history to borrow, more of it is fetched only when a question needs that.
        self._depths = list(_DEPTHS) if may_be_shallow and not checkout.objects else []
        self._fetched: list[tuple[str, str, str]] = []
        self.scope = checkout.scope
        self._git = Git(folder)
        self._online = AuthenticatedGit(folder, token, site)
        self._git.run("init", "--template=", f"--object-format={checkout.object_format}")
        (folder / ".git/info").mkdir()
        # Files must hold the very bytes of their blobs, and no filter program may run.
        (folder / ".git/info/attributes").write_text(_NO_CONVERSION)
        if checkout.objects:
            (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(checkout.objects))

    def fetch(self, url: str, ref: str) -> str:
        """The commit that the remote's `ref` names."""
        if not self._git.succeeds("check-ref-format", ref):
            raise BotError(f"{ref.removeprefix('refs/heads/')!r} is not a valid name for a branch.")
        self._fetch(url, f"+{ref}:refs/fetched", ref.removeprefix("refs/heads/"))
        return self._git.text("rev-parse", "refs/fetched")

    def fetch_branches(self, url: str, prefix: str) -> dict[str, str]:
        """The tip of each branch whose name starts with `prefix`."""
        if self._depths and not self.remote_tip(url, f"{prefix}*"):
            return {}  # a shallow fetch fails if nothing matches
        self._fetch(url, f"+refs/heads/{prefix}*:refs/tips/{prefix}*", "the bot's branches")
        listing = self._git.text(
            "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/tips"
        )
        return dict(row.split(" ") for row in listing.split("\n") if row)

    def _fetch(self, url: str, refspec: str, subject: str) -> None:
        self._fetched += (
            [] if (url, refspec, subject) in self._fetched else [(url, refspec, subject)]
        )
        depth = [f"--depth={each}" for each in self._depths[:1]]
        try:
            self._online.run("fetch", "--quiet", "--no-tags", *depth, "--", url, refspec)
        except GitError as error:
            raise _failure(f"fetch {subject} from {url}", error) from error

    def _holds(self, *question: str) -> bool:
        """Whether a command about ancestry succeeds, with as much history as that takes."""
        while not self._git.succeeds(*question):
            if len(self._depths) < 2 or not (self.folder / ".git/shallow").exists():
                return False
            del self._depths[0]
            for each in list(self._fetched):
                self._fetch(*each)
        return True

    def remote_tip(self, url: str, branch: str) -> str:
        """The commit of a remote branch, which is empty if there is no such branch."""
        try:
            return self._online.text("ls-remote", "--", url, f"refs/heads/{branch}").split("\t")[0]
        except GitError as error:
            raise _failure(f"read the branches of {url}", error) from error

    def push(self, url: str, branch: str, commit: str, expected: str) -> bool:
        """Move the branch, unless it is no longer at `expected`. Empty stands for no branch."""
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{expected}"
        try:
            self._online.run("push", "--quiet", "--no-verify", lease, "--", url, f"{commit}:{ref}")
        except GitError as error:
            tip = self.remote_tip(url, branch)
            if tip == expected:
                raise _failure(f"push {branch} to {url}", error) from error
            return tip == commit
        return True

    def check_out(self, commit: str) -> bool:
        """Lay out the files that analysis reads, and say whether any lies in the scope.

        Links are left out: one could bring a file of this machine into a pull request.
        """
        for entry in self.folder.iterdir():
            if entry.name not in (".git", ".autofix"):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        paths = [
            path
            for path, mode in self._modes(commit).items()
            if mode in _REGULAR_FILES and (path.endswith(_READ_BY_ANALYSIS) or path == self.scope)
        ]
        self._git.run("read-tree", commit)
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        self._git.run("checkout-index", "--force", "-z", "--stdin", stdin=names)
        return (self.folder / self.scope).exists()

    def _modes(self, commit: str) -> dict[str, str]:
        rows = self._git.text("ls-tree", "-r", "-z", commit).split("\0")
        return {row.partition("\t")[2]: row.partition(" ")[0] for row in rows if row}

    def read(self, commit: str, path: str) -> bytes | None:
        try:
            return self._git.run("cat-file", "blob", f"{commit}:{path}")
        except GitError:
            return None

    def tree_with(self, commit: str, files: Mapping[str, bytes]) -> str:
        modes = self._modes(commit)
        self._git.run("read-tree", commit)
        for path, content in files.items():
            blob = self._git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
            self._git.run("update-index", "--cacheinfo", f"{modes[path]},{blob},{path}")
        return self._git.text("write-tree")

    def commit(self, tree: str, parent: str, message: str, branch: str) -> str:
        text = f"{message}\n\n{_BRANCH_TRAILER}: {branch}\n".encode()
        arguments = ("commit-tree", "--no-gpg-sign", "-p", parent, tree)
        return self._git.run(*arguments, stdin=text, variables=_IDENTITY).decode().strip()

    def is_untouched(self, tip: str, branch: str) -> bool:
        """Whether the tip is the bot's one commit for this branch.

        Whoever adds, amends, rebases or merges becomes the committer of the tip.
        """
        header, _, message = self._git.text("cat-file", "commit", tip).partition("\n\n")
        emails = re.findall(r"^(?:author|committer) .*<(.*)>", header, re.MULTILINE)
        return emails == [EMAIL, EMAIL] and message.endswith(f"{_BRANCH_TRAILER}: {branch}")

    def merges_into(self, tip: str, onto: str, tree: str) -> bool:
        """Whether merging the one commit `tip` into `onto` is clean, and gives `tree`."""
        if not self._holds("merge-base", "--is-ancestor", f"{tip}^", onto):
            return False
        self._git.run("read-tree", onto)
        strictly = ("--whitespace=nowarn", "--no-ignore-whitespace")
        applies = self._git.succeeds(
            "apply", "--cached", *strictly, stdin=self.diff(f"{tip}^", tip)
        )
        return applies and self._git.text("write-tree") == tree

    def diff(self, old: str, new: str) -> bytes:
        return self._git.run("diff-tree", "-p", "--text", old, new)

    def merge_base(self, one: str, other: str) -> str:
        if not self._holds("merge-base", one, other):
            raise BotError("the pull request shares no history with its base.")
        return self._git.text("merge-base", one, other)

    def renames(self, old: str, new: str) -> dict[str, str]:
        """The new path of each file that moved."""
        options = ("-r", "-z", "-M", "--name-status", "--diff-filter=R")
        fields = self._git.text("diff-tree", *options, old, new).split("\0")
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def hunks(self, old: str, new: str, *names: str) -> list[range]:
        """The lines of the new file that a forge shows in its diff. A moved file has two names."""
        patch = self._git.run("diff-tree", "-p", "-M", "-U3", old, new, "--", *names)
        spans = [(int(start), int(count or 1)) for start, count in _HUNK_HEADER.findall(patch)]
        return [range(start, start + count) for start, count in spans]


def _failure(purpose: str, error: GitError) -> BotError:
    if "couldn't find remote ref" in error.reason:
        return BotError(f"could not {purpose}: there is no such branch.")
    if "without `workflow" in error.reason:
        cure = "sync your fork with its upstream, or give the token the `workflow` scope"
        return BotError(f"could not {purpose}: it brings a changed workflow along; {cure}.")
    if _DENIED.search(error.reason):
        cause = f"the token in {TOKEN_VARIABLE} lacks the permission"
        return BotError(f"could not {purpose}: {cause} ({error.reason}).")
    return BotError(f"could not {purpose} ({error.reason}).")
