"""What the bot reads from the user's checkout. It writes nothing there."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from autofix.bot.errors import BotError
from autofix.workspace.git import Git, GitError

_OLDEST_GIT = (2, 31)
"""The first to take settings from the environment."""


@dataclass(frozen=True)
class Checkout:
    scope: str
    """The given path, relative to the top of the repository."""
    remote: str | None = field(repr=False)
    object_format: str
    objects: Path | None
    """The checkout's object store, if that holds whole history and so can spare a download."""


def read_checkout(path: str, *, prefer_upstream: bool) -> Checkout:
    real = Path(path).resolve()
    if not real.exists():
        raise BotError(f"{path}: no such file or directory")
    folder = real if real.is_dir() else real.parent
    git = Git(folder)
    version = tuple(map(int, re.findall(r"\d+", git.text("version"))[:2]))
    if version < _OLDEST_GIT:
        raise BotError("the bot needs git {}.{} or later.".format(*_OLDEST_GIT))
    try:
        top = Path(git.text("rev-parse", "--show-toplevel")).resolve()
    except GitError as error:
        raise BotError(f"{path} is not in a git checkout ({error.reason}).") from error
    objects = folder / git.text("rev-parse", "--git-path", "objects")
    is_shallow = git.text("rev-parse", "--is-shallow-repository") == "true"
    is_partial = any(objects.glob("pack/*.promisor"))
    return Checkout(
        scope=real.relative_to(top).as_posix(),
        remote=_remote_url(git, prefer_upstream=prefer_upstream),
        object_format=git.text("rev-parse", "--show-object-format"),
        objects=None if is_shallow or is_partial else objects.resolve(),
    )


def _remote_url(git: Git, *, prefer_upstream: bool) -> str | None:
    names = git.text("remote").split()
    usual = ("upstream", "origin") if prefer_upstream else ("origin", "upstream")
    name = next((each for each in usual if each in names), names[0] if len(names) == 1 else None)
    return git.text("remote", "get-url", "--", name) if name else None
