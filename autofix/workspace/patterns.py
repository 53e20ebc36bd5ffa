"""Lists of paths in the syntax of .gitignore."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path


class Patterns:
    """Matches POSIX paths. A folder's path ends with a slash."""

    def __init__(self, folder: Path, lines: Iterable[str]) -> None:
        """Raises ValueError for a line that is no pattern."""
        from pathspec import GitIgnoreSpec  # slow to load, and many runs have no pattern

        self._prefix = folder.as_posix().rstrip("/") + "/"
        self._spec = GitIgnoreSpec.from_lines(lines)

    @classmethod
    def read(cls, folder: Path, file: Path) -> Patterns | None:
        """Like git, passes over a file that cannot be read and lines that are no patterns."""
        try:
            content = file.read_bytes() if file.is_file() else b""
        except OSError:
            return None
        text = content.decode("utf-8-sig", "surrogateescape")
        lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
        try:
            return cls(folder, lines) if lines else None
        except ValueError:
            return cls(folder, [line for line in lines if is_pattern(line)])

    def verdict(self, path: str) -> bool | None:
        """True if the absolute path is listed, False if taken back with `!`, else None."""
        if not path.startswith(self._prefix) or path == self._prefix:
            return None
        return self._spec.check_file(path[len(self._prefix) :]).include

    def expressions(self) -> list[tuple[str, bool]]:
        """Each pattern as a regular expression, and whether a match is listed or taken back."""
        return [(p.regex.pattern, bool(p.include)) for p in self._spec.patterns if p.regex]


def is_pattern(line: str) -> bool:
    with suppress(ValueError):
        return bool(Patterns(Path(), [line]))
    return False


def is_listed(path: str, lists: Sequence[Patterns]) -> bool:
    """The last list that has a verdict decides."""
    verdicts = (patterns.verdict(path) for patterns in reversed(lists))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _git_folder(top: Path) -> Path:
    """The repository's git folder. In a worktree or a submodule, the file `.git` names it."""
    folder = top / ".git"
    with suppress(OSError):
        folder = top / os.fsdecode(folder.read_bytes()).removeprefix("gitdir:").strip()
        folder = folder / os.fsdecode((folder / "commondir").read_bytes()).strip()
    return folder


def ignored_from_above(folder: Path) -> tuple[Patterns, ...]:
    """The ignore files of the repository around `folder`, outermost first."""
    chain = [folder, *folder.parents]
    top = next((each for each in chain if (each / ".git").exists()), None)
    if top is None:
        return ()
    files = [(top, _git_folder(top) / "info/exclude")]
    files += [(each, each / ".gitignore") for each in reversed(chain[1 : chain.index(top) + 1])]
    return tuple(filter(None, (Patterns.read(*file) for file in files)))
