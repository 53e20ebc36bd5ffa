from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from .fake_github import TOKEN, FakeGitHub
from .people import Clone, Result, autofix


@pytest.fixture(autouse=True)
def isolated(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    """No proxy, token or git setting of the machine takes part."""
    for name in list(os.environ):
        if name.startswith("GIT_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("AUTOFIX_TOKEN", TOKEN)
    # For speed: no test needs a certificate, housekeeping or a durable write.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    (tmp_path / "gitconfig").write_text(
        "[core]\nfsync = none\n[maintenance]\nauto = false\n[receive]\nautogc = false\n"
    )


@pytest.fixture
def waits(monkeypatch: pytest.MonkeyPatch) -> list[float]:
    """The pauses that the bot asks for, which take no time."""
    asked: list[float] = []
    monkeypatch.setattr("autofix.bot.api_client.sleep", asked.append)
    return asked


@pytest.fixture
def github(tmp_path: Path, waits: list[float]) -> Iterator[FakeGitHub]:
    fake = FakeGitHub(tmp_path / "models.git")
    yield fake
    fake.stop()


@pytest.fixture
def clone(tmp_path: Path, github: FakeGitHub) -> Clone:
    return Clone(tmp_path / "clone", str(github.bare))


@pytest.fixture
def bot(github: FakeGitHub, clone: Clone) -> Callable[..., Result]:
    def run(*options: str, path: str = ".", status: int = 0) -> Result:
        where = ("--repo", "lab/models", "--api-url", f"{github.site}/api/v3")
        result = autofix("bot", str(clone.folder / path), *where, *options)
        assert result.status == status, result.output
        assert TOKEN not in result.output
        return result

    return run
