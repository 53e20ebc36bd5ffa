"""`--since` and `verify --against` read any checkout rightly, and run none of its commands."""

import os
import shutil
from pathlib import Path

import pytest
from command_line import BUG, SECOND_BUG, autofix, git, report, write

from autofix.workspace.errors import WorkspaceError
from autofix.workspace.revisions import contents_at

OLD = {"same.py": BUG, "edited.py": BUG + b"steps = 1\n", "data.bin": b"\0\1"}
EDITED = OLD["edited.py"] + SECOND_BUG


def commit_all(folder=".", *options):
    git("init", "--quiet", *options, cwd=folder)
    git("add", ".", cwd=folder)
    git("commit", "--quiet", "--message=Start", cwd=folder)


def touch_all():
    """As unpacking an archive does, so that git must read the files to compare them."""
    for path in Path().rglob("*.*"):
        os.utime(path, (2e9, 2e9))


def new_findings(since="HEAD", path="."):
    return [(each["path"], each["line"]) for each in report("--since", since, path)["findings"]]


@pytest.fixture
def marker(folder):
    """A file that exists once the command `../command` has run."""
    script = folder.parent / "command"
    script.write_text(f'#!/bin/sh\ntouch "{script}.ran"\nexit 1\n')
    script.chmod(0o755)
    return script.with_suffix(".ran")


@pytest.mark.parametrize("inside", [".", "sub"])
@pytest.mark.parametrize(
    "key",
    [
        "filter.own.clean",
        "filter.own.process",
        "diff.own.textconv",
        "diff.own.command",
        "diff.external",
        "core.fsmonitor",
    ],
)
def test_no_configured_command_runs(folder, marker, key, inside):
    files = OLD | {".gitattributes": b"* filter=own diff=own\n"}
    write(files | {f"sub/{name}": content for name, content in files.items()})
    commit_all("sub")
    commit_all()
    git("config", key, str(marker.with_suffix("")), cwd=inside)
    write({"edited.py": EDITED, "sub/edited.py": EDITED})
    touch_all()
    assert new_findings() == [("edited.py", 10), ("sub/edited.py", 10)]
    assert contents_at(folder, "HEAD") == {"edited.py": OLD["edited.py"]}
    assert not marker.exists()
    os.system(f"git -C {inside} diff")
    assert marker.exists()


def test_no_hook_runs_and_the_index_stays(folder, marker):
    write(OLD)
    commit_all()
    shutil.copy(marker.with_suffix(""), ".git/hooks/post-index-change")
    touch_all()
    index = Path(".git/index").read_bytes()
    assert (new_findings(), contents_at(folder, "HEAD")) == ([], {})
    assert (marker.exists(), Path(".git/index").read_bytes()) == (False, index)
    git("update-index", "--force-write-index")
    assert marker.exists()


def test_a_partial_clone_fetches_nothing_and_is_told_how_to(folder, marker, monkeypatch):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    origin = folder.parent / "origin"
    write({origin / name: content for name, content in OLD.items()})
    commit_all(origin)
    write({origin / "edited.py": EDITED})
    commit_all(origin)
    git("config", "uploadpack.allowFilter", "true", cwd=origin)
    git("clone", "--quiet", "--filter=blob:none", origin.as_uri(), ".")
    git("config", "remote.origin.uploadpack", str(marker.with_suffix("")))

    assert new_findings() == []
    assert b"git knows no commit" in autofix("--check", "--since", "1" * 40, ".").stderr
    with pytest.raises(WorkspaceError, match="partial clone"):
        contents_at(folder, "HEAD^")
    refused = autofix("--check", "--since", "HEAD^", ".")
    assert (refused.returncode, marker.exists()) == (2, False)

    git("config", "--unset", "remote.origin.uploadpack")
    git(*refused.stderr.decode().split("`")[1].split()[1:])
    assert new_findings("HEAD^") == [("edited.py", 10)]


@pytest.mark.parametrize("by", ["core.autocrlf", ".gitattributes", ".git/info/attributes"])
def test_converted_line_endings_are_no_change(folder, by):
    git("init", "--quiet")
    if by == "core.autocrlf":
        git("config", by, "true")
    else:
        write({by: b"*.py text eol=crlf\n"})
    write({name: content.replace(b"\n", b"\r\n") for name, content in OLD.items()})
    commit_all()
    write({"edited.py": EDITED.replace(b"\n", b"\r\n")})
    touch_all()
    assert new_findings() == [("edited.py", 10)]
    assert contents_at(folder, "HEAD") == {"edited.py": OLD["edited.py"]}


@pytest.mark.parametrize("kind", ["sha256", "split index", "sparse", "linked", "subfolder"])
def test_each_kind_of_checkout_shows_its_one_edit(folder, monkeypatch, kind):
    write(OLD | {"far/away.py": BUG})
    if kind == "subfolder":
        write({"pyproject.toml": b"", "../outside.py": b"old = 1\n"})
        commit_all("..")
        write({"../outside.py": b"newer = 2\n"})
    else:
        commit_all(".", *["--object-format=sha256"] * (kind == "sha256"))
    if kind == "split index":
        git("update-index", "--split-index")
    elif kind == "sparse":
        git("sparse-checkout", "set", "--cone", "--sparse-index")
    elif kind == "linked":
        git("worktree", "add", "--quiet", "../linked")
        monkeypatch.chdir("../linked")
    write({"edited.py": EDITED})
    assert contents_at(Path.cwd(), "HEAD") == {"edited.py": OLD["edited.py"]}
    git("mv", "same.py", "renamed.py")
    assert new_findings() == [("edited.py", 10)]
