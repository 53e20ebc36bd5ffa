"""The token, which must never be shown, and how git is given it."""

from __future__ import annotations

import os
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path

from autofix.bot.errors import BotError
from autofix.workspace.git import Git

TOKEN_VARIABLE = "AUTOFIX_TOKEN"
_ONLINE = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:file"}


@dataclass(frozen=True)
class AccessToken:
    secret: str = field(repr=False)

    @property
    def api_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.secret}"} if self.secret else {}

    @property
    def git_header(self) -> str:
        return f"Authorization: Basic {self._basic}"

    @property
    def _basic(self) -> str:
        # GitHub wants this user name for an app's token, and Gitea accepts any.
        return b64encode(f"x-access-token:{self.secret}".encode()).decode()

    def redact(self, text: str) -> str:
        """Hide the secret in what a server or git says, as either may echo what it was sent."""
        if not self.secret:
            return text
        return text.replace(self._basic, "***").replace(self.secret, "***")


class AuthenticatedGit(Git):
    """The only git that may reach a remote. It shows the token to one site only."""

    def __init__(self, folder: Path, token: AccessToken, site: str) -> None:
        # It travels in the environment, as any user of the machine can read a command line.
        header = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"http.{site}/.extraHeader",
            "GIT_CONFIG_VALUE_0": token.git_header,
        }
        super().__init__(folder, {**(header if token.secret else {}), **_ONLINE})
        self._token = token

    def _redact(self, said: str) -> str:
        return self._token.redact(said)


def read_token(*, required: bool) -> AccessToken:
    secret = os.environ.get(TOKEN_VARIABLE, "").strip()
    if required and not secret:
        raise BotError(
            f"{TOKEN_VARIABLE} is not set; set it to a token that may push branches and open "
            "pull requests."
        )
    if not all("!" <= character <= "~" for character in secret):
        raise BotError(f"{TOKEN_VARIABLE} holds a space or another character that no token has.")
    return AccessToken(secret)
