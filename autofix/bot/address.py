"""Work out which forge and repository are meant, from the options and the checkout's remote."""

from __future__ import annotations

import re
from dataclasses import dataclass

import httpx

from autofix.bot.api_client import TIMEOUT_SECONDS, origin_of
from autofix.bot.credentials import TOKEN_VARIABLE
from autofix.bot.errors import BotError

_NAME = re.compile(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", re.ASCII)
_SCP_STYLE = re.compile(r"(?:[^@/]+@)?(?P<host>[\w.-]{2,}):(?!//)(?P<path>.+)")
_API_PATHS = {"gitea": "/api/v1", "github": "/api/v3"}


@dataclass(frozen=True)
class Address:
    forge: str
    api_url: str
    repository: str

    @property
    def site(self) -> str:
        """Where the forge serves git: the only place besides the API that gets the token."""
        for path in _API_PATHS.values():
            if self.api_url.endswith(path):
                return self.api_url.removesuffix(path)
        return self.api_url.replace("://api.", "://", 1)

    def git_url(self, name: str, clone_url: str) -> str:
        """The forge's own URL for a repository, unless that names some other host."""
        url = httpx.URL(clone_url)
        is_local = url.scheme in ("", "file") and url.path.startswith("/")
        if is_local or origin_of(url) == origin_of(httpx.URL(self.site)):
            return clone_url
        return f"{self.site}/{name}.git"


def locate(
    remote: str | None, repository: str | None, forge: str | None, api_url: str | None
) -> Address:
    site, remote_name = _split_remote(remote or "")
    if repository is not None and not _NAME.fullmatch(repository):
        raise BotError("--repo takes OWNER/NAME, such as pytorch/examples.")
    if not (name := repository or remote_name):
        raise BotError("no remote of this checkout names a repository on a forge; give --repo.")
    if api_url is not None:
        api_url = _checked_api_url(api_url)
        forge = forge or ("gitea" if api_url.endswith(_API_PATHS["gitea"]) else "github")
        if forge == "gitea" and not api_url.endswith(_API_PATHS["gitea"]):
            api_url += _API_PATHS["gitea"]
        return Address(forge, api_url, name)
    if site is None:
        raise BotError("no remote of this checkout names a forge; give --api-url.")
    host = httpx.URL(site).host.removeprefix("ssh.").removeprefix("www.")
    if host == "github.com" or host.endswith(".ghe.com"):
        return Address("github", f"https://api.{host}", name)
    forge = forge or _recognise(site)
    return Address(forge, site + _API_PATHS[forge], name)


def _split_remote(remote: str) -> tuple[str | None, str | None]:
    """The site and OWNER/NAME. A password in the remote is dropped here."""
    if match := _SCP_STYLE.fullmatch(remote):
        remote = f"ssh://{match['host']}/{match['path'].lstrip('/')}"
    try:
        url = httpx.URL(remote)
    except httpx.InvalidURL:
        return None, None
    parts = url.path.strip("/").removesuffix(".git").split("/")
    name = "/".join(parts[-2:])
    if not url.host or not _NAME.fullmatch(name):
        return None, None
    if url.scheme in ("http", "https"):
        return "/".join([f"{url.scheme}://{url.netloc.decode()}", *parts[:-2]]), name
    return f"https://{url.copy_with(port=None).netloc.decode()}", name


def _checked_api_url(text: str) -> str:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise BotError("--api-url takes a URL, such as https://git.example.com/api/v1.")
    if url.userinfo or url.query or url.fragment:
        raise BotError(f"--api-url takes no password or query; the token goes in {TOKEN_VARIABLE}.")
    return str(url).rstrip("/")


def _recognise(site: str) -> str:
    """Ask without the token, which a server that is neither must not get."""
    try:
        answer = httpx.get(f"{site}/api/v3/meta", timeout=TIMEOUT_SECONDS)
        if any(header.startswith("x-github-") for header in answer.headers):
            return "github"
        answer = httpx.get(f"{site}/api/v1/version", timeout=TIMEOUT_SECONDS)
    except httpx.RequestError as error:
        raise BotError(f"cannot reach {site} ({error}).") from error
    # A Gitea that demands a login still refuses in JSON.
    if answer.status_code in (200, 401, 403) and "json" in answer.headers.get("content-type", ""):
        return "gitea"
    raise BotError(f"{site} answers as neither GitHub nor Gitea; give --forge and --api-url.")
