"""Which project a named path belongs to, and which of its files are read."""

import os

import pytest

from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import open_workspace


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An unmarked folder to work in, above which no project is sought."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def create(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("")


def only_project(*paths):
    (project,) = open_workspace(paths).projects
    return project


@pytest.mark.parametrize("marker", [".git/HEAD", "pyproject.toml", "setup.py"])
def test_one_file_brings_the_marked_project_around_it(home, marker):
    create(home / "repo", marker, "src/train.py", "lib/nets.py")
    project = only_project("repo/src/train.py")
    assert project.root == home / "repo"
    assert project.targets == ("src/train.py",)
    assert "lib/nets.py" in project.sources


def test_without_a_marker_the_top_package_is_the_project(home):
    create(home / "code", "pkg/__init__.py", "pkg/sub/__init__.py", "pkg/sub/a.py", "other/b.py")
    create(home / "code", "pkg/sub/setup.py", "main.py")
    project = only_project("code/pkg/sub/a.py")
    assert project.root == home / "code"
    assert {"pkg/__init__.py", "main.py"} <= project.sources.keys()
    assert "other/b.py" not in project.sources


def test_a_home_folder_is_not_walked_even_under_git(home):
    create(home, ".git/HEAD", "train.py", "nets.py", "Documents/other.py")
    assert list(only_project("train.py").sources) == ["nets.py", "train.py"]


def test_a_home_folder_is_walked_when_it_is_named(home):
    create(home, "Documents/other.py")
    assert only_project(".").targets == ("Documents/other.py",)


def test_environments_and_hidden_folders_are_left_out_unless_named(home):
    create(home / "repo", "env/cartpole.py", "venv/pyvenv.cfg", "venv/x.py", ".tox/y.py")
    assert only_project("repo").targets == ("env/cartpole.py",)
    assert only_project("repo/.tox").targets == ("y.py",)


def test_overlapping_paths_give_each_file_once(home):
    create(home / "repo", ".git/HEAD", "a.py", "vendored/.git", "vendored/b.py")
    project = only_project("repo/vendored", "repo", "repo/a.py", "repo/vendored/b.py")
    assert project.targets == ("a.py", "vendored/b.py")


def test_separate_projects_stay_apart(home):
    create(home, "one/train.py", "two/train.py")
    workspace = open_workspace(["two", "one"])
    shown = [workspace.shown_path(p, name) for p in workspace.projects for name in p.targets]
    assert shown == ["one/train.py", "two/train.py"]


def test_paths_are_shown_from_the_current_folder(home, monkeypatch):
    create(home / "repo", ".git/HEAD", "src/train.py", "nets.py")
    monkeypatch.chdir(home / "repo/src")
    workspace = open_workspace(["."])
    (project,) = workspace.projects
    assert workspace.shown_path(project, "src/train.py") == "train.py"
    assert workspace.shown_path(project, "nets.py") == "../nets.py"


def test_paths_outside_the_current_folder_are_shown_from_the_root(home, monkeypatch):
    create(home, "repo/.git/HEAD", "repo/src/train.py", "elsewhere/x")
    monkeypatch.chdir(home / "elsewhere")
    workspace = open_workspace(["../repo/src"])
    assert (workspace.base, workspace.base_is_current) == (home / "repo", False)
    assert workspace.shown_path(workspace.projects[0], "src/train.py") == "src/train.py"


def test_other_files_are_read_late_and_as_empty_when_unreadable(home):
    create(home / "repo", "train.py", "late.py", "gone.py")
    sources = only_project("repo/train.py").sources
    (home / "repo/late.py").write_text("x = 1\n")
    (home / "repo/gone.py").unlink()
    assert (sources["late.py"], sources["gone.py"]) == ("x = 1\n", "")
    assert sources.get("absent.py") is None


def test_unusable_targets_are_skipped_with_their_cause(home):
    create(home, "repo/good.py", "outside.py")
    repo = home / "repo"
    (repo / "bytes.py").write_bytes(b"x = '\xff'\n")
    (repo / "alias.py").symlink_to("good.py")
    (repo / "broken.py").symlink_to("nowhere.py")
    (repo / "out.py").symlink_to("../outside.py")
    os.mkfifo(repo / "pipe.py")
    project = only_project("repo")
    reasons = {entry.path: entry.reason for entry in project.skipped}
    assert project.targets == ("good.py",)
    assert reasons.keys() == {"bytes.py", "broken.py", "out.py", "pipe.py"}
    assert "0xff" in reasons["bytes.py"]
    assert "broken symbolic link" in reasons["broken.py"]
    assert "outside the given paths" in reasons["out.py"]
    assert "not a regular file" in reasons["pipe.py"]


def test_a_named_file_must_be_python(home):
    (home / "train").write_text("#!/usr/bin/env python3\n")
    (home / "notes.txt").write_text("hello\n")
    project = only_project("train", "notes.txt")
    assert project.targets == ("train",)
    assert [entry.path for entry in project.skipped] == ["notes.txt"]


@pytest.mark.parametrize("path", ["absent.py", ""])
def test_a_missing_path_is_an_error(path):
    with pytest.raises(WorkspaceError, match="no such file or directory"):
        open_workspace([path])
