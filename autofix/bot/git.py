"""Run git so that it runs nothing else, asks nothing, and shows the token to one site only."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from autofix.bot.credentials import TOKEN_VARIABLE, Token
from autofix.bot.errors import BotError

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
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:file",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
# Other GIT_ variables could point git at the user's index, or trace the token into a file.
_INHERITED = ("GIT_SSL_", "GIT_SSH", "GIT_PROXY_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES")
_CONFIG_FILES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class GitError(BotError):
    def __init__(self, command: str, reason: str) -> None:
        super().__init__(f"git {command} failed: {reason}.")
        self.reason = reason


class Git:
    def __init__(self, folder: Path, token: Token | None = None, site: str = "") -> None:
        self._folder = folder
        self._token = token or Token("")
        settings = dict(_SETTINGS)
        if self._token.secret:
            settings[f"http.{site}/.extraHeader"] = self._token.git_header
        self._environment = _environment(settings)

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
                ["git", "-C", self._folder, *arguments],
                input=stdin,
                capture_output=True,
                env={**self._environment, **(variables or {})},
                timeout=_TIMEOUT_SECONDS,
            )
        except FileNotFoundError as error:
            raise BotError("git is not installed, and the bot needs it.") from error
        except subprocess.TimeoutExpired:
            minutes = _TIMEOUT_SECONDS // 60
            raise BotError(f"git {arguments[0]} did not finish in {minutes} minutes.") from None
        if done.returncode:
            said = self._token.redact(done.stderr.decode(errors="replace"))
            lines = [" ".join(line.split()).rstrip(".") for line in said.splitlines()]
            reasons = [line for line in lines if line and not line.startswith(("hint:", "To "))]
            raise GitError(arguments[0], "; ".join(reasons))
        return done.stdout


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_", "SSH_ASKPASS", TOKEN_VARIABLE))
        or name.startswith((*_INHERITED, *_CONFIG_FILES))
    }
    # Settings travel in the environment, as any user of the machine can read a command line.
    for index, (key, value) in enumerate(settings.items()):
        environment[f"GIT_CONFIG_KEY_{index}"] = key
        environment[f"GIT_CONFIG_VALUE_{index}"] = value
    return environment | _VARIABLES | {"GIT_CONFIG_COUNT": str(len(settings))}
