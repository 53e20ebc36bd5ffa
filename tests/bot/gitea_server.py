"""A real Gitea on loopback."""

from __future__ import annotations

import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from .tools import require_tool

_NOBODY = 65534
_SWITCHED_OFF = ("cron", "cron.update_checker", "mailer", "actions", "mirror", "oauth2", "packages")
_CONFIGURATION = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[picture]
DISABLE_GRAVATAR = true
[indexer]
ISSUE_INDEXER_TYPE = db
[git.config]
core.fsync = none
receive.autogc = false
[queue]
TYPE = channel
[api]
MAX_RESPONSE_ITEMS = 2
[log]
LEVEL = Warn
"""


def eventually(condition: Callable[[], object]) -> None:
    """Gitea does much of its work from a queue."""
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "Gitea did not catch up"
        time.sleep(0.1)


class GiteaServer:
    def __init__(self, site: str, password: str) -> None:
        self.site = site
        self._password = password

    def call(self, method: str, path: str, user: str = "lab", **body: Any) -> Any:
        url, auth = f"{self.site}/api/v1{path}", (user, self._password)
        response = httpx.request(method, url, json=body or None, auth=auth, timeout=60)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def add_user(self, name: str) -> None:
        account = {"username": name, "email": f"{name}@example.com", "password": self._password}
        self.call("POST", "/admin/users", must_change_password=False, **account)

    def token(self, user: str, *scopes: str) -> str:
        return self.call("POST", f"/users/{user}/tokens", user, name="bot", scopes=scopes)["sha1"]

    def url_with_password(self, repository: str) -> str:
        return f"{self.site}/{repository}.git".replace("://", f"://lab:{self._password}@")

    def is_up(self) -> bool:
        try:
            return httpx.get(f"{self.site}/api/v1/version").is_success
        except httpx.TransportError:
            return False


@contextmanager
def running_gitea() -> Iterator[GiteaServer]:
    installed = require_tool("gitea")
    # Gitea refuses root, and another user may not be able to reach the clone or pytest's folders.
    with TemporaryDirectory(prefix="gitea-") as name:
        home = Path(name)
        program = shutil.copy(installed, home / "gitea")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        switches = "".join(f"[{section}]\nENABLED = false\n" for section in _SWITCHED_OFF)
        (home / "custom/conf").mkdir(parents=True)
        (home / "custom/conf/app.ini").write_text(_CONFIGURATION.format(port=port) + switches)
        variables = {"HOME": name, "GITEA_WORK_DIR": name, "USER": "gitea"}
        options: dict[str, Any] = {"cwd": home, "env": variables | {"PATH": os.environ["PATH"]}}
        if os.geteuid() == 0:
            options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (home, *home.rglob("*")):
                os.chown(path, _NOBODY, _NOBODY)
        password = secrets.token_hex(12)
        account = ("--username=lab", "--email=lab@example.com", f"--password={password}", "--admin")
        subprocess.run([program, "migrate"], check=True, **options)
        subprocess.run([program, "admin", "user", "create", *account], check=True, **options)
        server = GiteaServer(f"http://127.0.0.1:{port}", password)
        with subprocess.Popen([program, "web"], **options) as process:
            try:
                eventually(lambda: process.poll() is not None or server.is_up())
                assert process.poll() is None, "Gitea did not start"
                yield server
            finally:
                process.terminate()
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    process.kill()
