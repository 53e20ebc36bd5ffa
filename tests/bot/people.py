"""What people do with git and the command line while the bot is at work."""

from __future__ import annotations

import io
import subprocess
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from autofix.cli.main import run


def git(folder: Path, *arguments: str) -> str:
    identity = ("-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com")
    command = ["git", "-C", str(folder), *identity, *arguments]
    done = subprocess.run(command, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="surrogateescape")


@dataclass(frozen=True)
class Result:
    status: int
    output: str


class Clone:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")
        self.git("remote", "add", "origin", url)

    def git(self, *arguments: str) -> str:
        return git(self.folder, *arguments)

    def push(self, files: Mapping[str, str | bytes | None], branch: str = "main") -> None:
        """Commit to the branch, which starts from main if it is new. None deletes a file."""
        tips = self.tips()
        if start := tips.get(branch) or tips.get("main"):
            self.git("checkout", "--detach", start)
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "--all")
        self.git("commit", "--message", "Work on the model")
        self.git("push", "origin", f"HEAD:refs/heads/{branch}")

    def tips(self) -> dict[str, str]:
        self.git("fetch", "--prune", "origin")
        form = "--format=%(refname:lstrip=3) %(objectname)"
        rows = self.git("for-each-ref", form, "refs/remotes/origin").splitlines()
        return dict(row.split() for row in rows if not row.startswith("HEAD "))

    def show(self, branch: str, path: str) -> str:
        return self.git("show", f"{self.tips()[branch]}:{path}")


def autofix(*arguments: str) -> Result:
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with redirect_stdout(stream), redirect_stderr(stream):
        status = run(arguments)
    stream.seek(0)
    return Result(status, stream.read())
