import signal
from uuid import uuid4

import pytest

from autofix.collector import claim_process

claim_process()  # as the command does, for its speed
# Under nohup or `&`, SIGINT starts out ignored, and every child process would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("command_line", "proving", "snippets")


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Where `run` and `verify` keep their copies. It is made only if they do."""
    home = tmp_path_factory.getbasetemp() / f"state-{uuid4().hex}"
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    return home


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty folder to work in, above which no project is sought."""
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("AUTOFIX_DEBUG", raising=False)
    # Else each run of the command would compile the package anew.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def unmeasured(monkeypatch):
    """Keep coverage out of subprocesses whose disk is full, or whose imports are counted."""
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)
