"""Run git so that it runs no hook or helper, asks nothing, and takes no lock that it can spare."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from autofix.workspace.errors import WorkspaceError, cause_of

_TIMEOUT_SECONDS = 30 * 60
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.fsync": "none",
    "core.askPass": "",
    "credential.helper": "",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
    "i18n.commitEncoding": "UTF-8",
    "push.gpgSign": "false",
    "push.followTags": "false",
    "submodule.recurse": "false",
}
_VARIABLES = {
    # A partial clone fetches what it lacks, with commands from its own configuration.
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
# Other GIT_ variables could point git at the user's index, or trace a token into a file.
_INHERITED = ("GIT_SSL_", "GIT_SSH", "GIT_PROXY_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES")
_CONFIG_FILES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class GitUnavailableError(WorkspaceError):
    """Git could not be started, or never finished."""


class GitError(WorkspaceError):
    """Git ran, and failed."""

    def __init__(self, command: str, said: str) -> None:
        lines = [" ".join(line.split()).rstrip(".") for line in said.splitlines()]
        self.reason = "; ".join(
            line for line in lines if line and not line.startswith(("hint:", "To "))
        )
        self.headline = said.strip().partition("\n")[0].removeprefix("fatal: ")
        super().__init__(f"git {command} failed: {self.reason}.")


class Git:
    def __init__(
        self,
        folder: Path,
        variables: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        # Unlike settings in the environment, `-c` is heeded by every version of git.
        pairs = {**(settings or {}), **_SETTINGS}.items()
        options = [word for pair in pairs for word in ("-c", "=".join(pair))]
        self._command = ["git", "-C", str(folder), *options]
        self._environment = {**_inherited_variables(), **_VARIABLES, **(variables or {})}

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def succeeds(self, *arguments: str, stdin: bytes = b"") -> bool:
        try:
            self.run(*arguments, stdin=stdin)
        except GitError:
            return False
        return True

    def run(
        self, *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> bytes:
        try:
            done = subprocess.run(
                [*self._command, *arguments],
                input=stdin,
                capture_output=True,
                env={**self._environment, **(variables or {})},
                timeout=_TIMEOUT_SECONDS,
            )
        except OSError as error:
            raise GitUnavailableError(
                f"git is needed, and cannot be run: {cause_of(error)}"
            ) from error
        except subprocess.TimeoutExpired:
            message = f"git {arguments[0]} did not finish in {_TIMEOUT_SECONDS // 60} minutes."
            raise GitUnavailableError(message) from None
        if done.returncode:
            raise GitError(arguments[0], self._redact(done.stderr.decode(errors="replace")))
        return done.stdout

    def _redact(self, said: str) -> str:
        """A subclass that gives git a secret takes it out of git's messages here."""
        return said


def _inherited_variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_", "SSH_ASKPASS", "AUTOFIX_"))
        or name.startswith((*_INHERITED, *_CONFIG_FILES))
    }
