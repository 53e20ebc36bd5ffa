"""What every caller of git is spared."""

import os
from pathlib import Path

import pytest
from command_line import git, write

from autofix.workspace.git import Git, GitError, GitUnavailableError
from autofix.workspace.revisions import contents_at, fork_point, sources_at


@pytest.fixture(autouse=True)
def repository(folder: Path) -> None:
    write({"a.py": b"old = 1\n"})
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--message", "Start")
    write({"a.py": b"newer = 2\n"})


def test_reading_history_runs_no_file_monitor(folder: Path) -> None:
    monitor = folder.parent / "monitor"
    monitor.write_text('#!/bin/sh\ntouch "$0.ran"\n')
    monitor.chmod(0o755)
    git("config", "core.fsmonitor", str(monitor))
    assert contents_at(folder, "HEAD") == {"a.py": b"old = 1\n"}
    old, _ = sources_at(folder, fork_point(folder, "HEAD"), {"a.py": ""}, {})
    assert old["a.py"] == "old = 1\n"
    assert not monitor.with_suffix(".ran").exists()
    git("status")
    assert monitor.with_suffix(".ran").exists()


def test_only_history_follows_the_environment_to_a_repository(
    folder: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("GIT_DIR", str((folder / ".git").rename(folder.parent / "apart")))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(folder.parent))
    assert contents_at(folder, "HEAD") == {"a.py": b"old = 1\n"}
    with pytest.raises(GitError, match="not a git repository"):
        Git(folder).run("rev-parse", "HEAD")


def test_a_missing_git_is_not_taken_for_a_no(folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(GitUnavailableError, match="git is needed"):
        Git(folder).succeeds("version")
