"""What the command does with the engine's outcome: streams, files and exit status."""

import json
import subprocess
from dataclasses import replace

import pytest

from autofix.checking.request import FixRequest, Format
from autofix.cli.delivery import deliver
from autofix.model.findings import Change, Finding, Fix, Outcome, Place, Safety, Skipped
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import open_workspace

BEFORE = b"# coding: latin-1\r\nx += y  # \xe9\r\n"
AFTER = b"# coding: latin-1\r\nx = x + y  # \xe9\r\n"


@pytest.fixture(autouse=True)
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/nets.py").write_text("")
    (tmp_path / "repo/train.py").write_bytes(BEFORE)
    return tmp_path / "repo/train.py"


def outcome(*, fixed=True):
    change = Change("train.py", BEFORE.decode("latin-1"), AFTER.decode("latin-1"))
    fix = Fix(Safety.SAFE if fixed else Safety.UNSAFE, "Rebind.", "Same values.", (change,))
    place = Place("train.py", 2, via=(Place("nets.py", 1),))
    finding = Finding("augmented-assign", place, "m", "w", "e", "f", saved=place, fix=fix)
    return Outcome((replace(finding, fixed=fixed),), {"train.py": change.after} if fixed else {})


def run(*outcomes, paths=("repo",), **options):
    return deliver(FixRequest(paths, **options), open_workspace(paths), outcomes)


def test_fixes_are_written_in_the_encoding_of_the_file(train, capfd):
    assert run(outcome()) == 0
    assert train.read_bytes() == AFTER
    assert "Fixed 1 bug in repo/train.py." in capfd.readouterr().out


def test_a_finding_that_is_left_gives_status_1(train):
    assert run(outcome(fixed=False)) == 1
    assert train.read_bytes() == BEFORE


def test_a_dry_run_prints_only_the_patch(train, capfdbinary):
    assert run(outcome(), dry_run=True) == 1
    patch, report = capfdbinary.readouterr()
    assert train.read_bytes() == BEFORE
    assert patch.startswith(b"--- a/repo/train.py\n")
    assert b"--> repo/train.py:2:1" in report
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, check=True)
    assert train.read_bytes() == AFTER


def test_json_is_alone_on_standard_output_with_paths_as_shown(train, capfd):
    assert run(outcome(), dry_run=True, format=Format.JSON) == 1
    (finding,) = json.loads(capfd.readouterr().out)["findings"]
    assert train.read_bytes() == BEFORE
    assert finding["path"] == "repo/train.py"
    assert finding["saved"]["via"][0]["path"] == "repo/nets.py"
    assert finding["fix"]["diff"].startswith("--- a/repo/train.py\n")


def test_fingerprints_differ_between_copies_of_a_project(tmp_path, capfd):
    (tmp_path / "twin").mkdir()
    (tmp_path / "twin/train.py").write_bytes(BEFORE)
    run(outcome(), outcome(), paths=("repo", "twin"), format=Format.JSON)
    findings = json.loads(capfd.readouterr().out)["findings"]
    assert len({finding["fingerprint"] for finding in findings}) == 2


@pytest.mark.parametrize(("path", "status"), [("repo", 0), ("repo/train.py", 2)])
def test_a_skipped_file_fails_the_run_only_when_it_was_named(path, status, capfd):
    assert run(Outcome((), {}, skipped=(Skipped("train.py", "bad"),)), paths=(path,)) == status
    assert "skipped repo/train.py: bad" in capfd.readouterr().out


def test_nothing_outside_the_given_paths_is_written(train):
    with pytest.raises(WorkspaceError, match="outside the given paths"):
        run(outcome(), paths=("repo/nets.py",))
    assert train.read_bytes() == BEFORE


def test_a_failed_write_is_not_reported_as_a_fix(train, capfd):
    train.chmod(0o444)
    with pytest.raises(WorkspaceError, match="read-only"):
        run(outcome())
    assert capfd.readouterr().out == ""
