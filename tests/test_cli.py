"""The installed command, end to end."""

import json
import os
import pty
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from autofix import __version__

COMMAND = str(Path(sysconfig.get_path("scripts"), "autofix"))
BUG = b"""\
import torch

layer = torch.nn.Linear(3, 3)
x = torch.ones(2, 3)
h = torch.sigmoid(layer(x))
h[:, 0] = 0
h.sum().backward()
"""
CLEAN = BUG.replace(b"h[:, 0] = 0\n", b"")


@pytest.fixture(autouse=True)
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AUTOFIX_DEBUG", raising=False)
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/train.py").write_bytes(BUG)
    return tmp_path / "repo/train.py"


def autofix(*arguments, **options):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, timeout=120, **options)
    assert b"Traceback" not in done.stderr
    return done


def git_apply(patch, folder="."):
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=folder, check=True)


def on_terminal(*arguments, **variables):
    controller, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    with subprocess.Popen([COMMAND, *arguments], stdout=terminal, env=environment):
        os.close(terminal)
        output = b""
        try:
            while chunk := os.read(controller, 4096):
                output += chunk
        except OSError:
            pass  # How Linux says that the other end has closed.
    os.close(controller)
    return output


def test_no_arguments_print_the_help(train):
    done = autofix()
    assert done.returncode == 0
    assert b"--dry-run" in done.stdout
    assert b"autofix rules" in done.stdout
    assert train.read_bytes() == BUG


def test_the_version_from_the_command_and_the_module():
    as_module = subprocess.check_output([sys.executable, "-m", "autofix", "--version"])
    assert autofix("--version").stdout == as_module == f"autofix {__version__}\n".encode()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["repo", "absent.py"], b"absent.py: no such file or directory"),
        (["--dry-run"], b"Missing PATH"),
        (["--dry-runn", "repo"], b"--dry-runn"),
        (["--format", "xml", "repo"], b"xml"),
    ],
)
def test_a_wrong_call_names_the_cause(train, arguments, cause):
    done = autofix(*arguments)
    assert (done.returncode, done.stdout) == (2, b"")
    assert cause in done.stderr
    assert train.read_bytes() == BUG


def test_a_bug_is_fixed_and_the_program_then_runs(train):
    done = autofix("repo")
    assert done.returncode == 0
    assert b"error[indexed-write]" in done.stdout
    assert b"\x1b" not in done.stdout
    subprocess.run([sys.executable, train], check=True)
    assert autofix("repo").stdout == b"Checked 1 file and found no bugs.\n"


@pytest.mark.parametrize(
    "content",
    [
        BUG,
        b"\xef\xbb\xbf" + BUG.replace(b"\n", b"\r\n"),
        b"# coding: latin-1\n" + BUG.replace(b"(2, 3)", b"(2, 3)  # \xe9").rstrip(),
    ],
    ids=["plain", "bom and crlf", "latin-1 with no final newline"],
)
def test_the_patch_gives_the_same_bytes_as_writing_in_place(train, content):
    train.write_bytes(content)
    done = autofix("--dry-run", "--no-cache", "repo")
    assert done.returncode == 1
    assert b"repo/train.py:" in done.stderr
    assert train.read_bytes() == content
    git_apply(done.stdout)
    patched = train.read_bytes()
    train.write_bytes(content)
    autofix("repo")
    assert train.read_bytes() == patched != content


def test_a_patch_for_a_folder_elsewhere_applies_at_its_root(train, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    done = autofix("--dry-run", "../repo", cwd="elsewhere")
    assert os.fsencode(train.parent) in done.stderr
    git_apply(done.stdout, train.parent)
    assert b".clone()" in train.read_bytes()


@pytest.mark.parametrize("switches", [["--dry-run"], ["--dry-run", "--unsafe-fixes", "--no-cache"]])
def test_the_quick_parser_agrees_with_the_full_one(switches):
    quick, full = autofix("repo", *switches), autofix("repo", *switches, "--format", "text")
    assert quick.returncode == full.returncode == 1
    assert (quick.stdout, quick.stderr) == (full.stdout, full.stderr)


def test_json_names_the_three_places():
    done = autofix("--dry-run", "--format", "json", "repo")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["path"], finding["line"]) == ("repo/train.py", 6)
    assert [finding[key]["line"] for key in ("saved", "written", "backward")] == [5, 6, 7]
    assert finding["fix"]["safety"] == "safe"


def test_naming_one_file_follows_its_imports_and_edits_no_other(train):
    helper = b"import torch\n\n\ndef squash(x):\n    return torch.sigmoid(x)\n"
    train.with_name("nets.py").write_bytes(helper)
    train.with_name("other.py").write_bytes(BUG)
    train.write_bytes(b"from nets import squash\n" + BUG.replace(b"torch.sigmoid", b"squash"))
    (finding,) = json.loads(autofix("--format", "json", "repo/train.py").stdout)["findings"]
    assert finding["saved"]["path"] == "repo/nets.py"
    assert train.with_name("nets.py").read_bytes() == helper
    assert train.with_name("other.py").read_bytes() == BUG


@pytest.mark.parametrize(("paths", "status"), [(["repo"], 0), (["repo", "repo/bad.py"], 2)])
def test_an_unparsable_file_is_skipped_and_the_run_goes_on(train, paths, status):
    train.with_name("bad.py").write_text("import torch\ndef broken(:\n")
    done = autofix(*paths)
    assert done.returncode == status
    assert b"skipped repo/bad.py" in done.stdout
    assert b".clone()" in train.read_bytes()


def test_colour_is_for_terminals_that_want_it(train):
    train.write_bytes(CLEAN)
    assert b"\x1b[" in on_terminal("repo")
    assert on_terminal("repo", NO_COLOR="1") == b"Checked 1 file and found no bugs.\r\n"


def test_a_reader_that_stops_early_is_no_failure():
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = subprocess.run([COMMAND, "repo"], stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_clean_file_loads_no_heavy_library(train):
    train.write_bytes(CLEAN)
    done = autofix("repo", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0
    assert "autofix.engine" in loaded
    assert not loaded & {"libcst", "rapidfuzz", "rich", "torch", "typer", "unidiff"}


def test_rules_are_listed_and_explained():
    listing = autofix("rules")
    assert listing.returncode == 0
    assert b"indexed-write" in listing.stdout
    assert b"clone" in autofix("rules", "indexed-write").stdout
    assert b"clone" in on_terminal("rules", "indexed-write")


def test_an_unknown_rule_gets_a_suggestion():
    done = autofix("rules", "index-write")
    assert done.returncode == 2
    assert b"Did you mean `indexed-write`?" in done.stderr


def test_a_folder_with_the_name_of_a_command_needs_a_dot(train):
    train.parent.rename("rules")
    autofix("rules")
    assert Path("rules/train.py").read_bytes() == BUG
    assert b"Fixed 1 bug in rules/train.py" in autofix("./rules").stdout
