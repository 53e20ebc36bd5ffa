"""The installed command, end to end."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import BUG, COMMAND, ERASE, autofix, git_apply, on_terminal

from autofix import __version__

CLEAN = BUG.replace(b"h[:, 0] = 0\n", b"")


@pytest.fixture(autouse=True)
def train(folder):
    (folder / "repo").mkdir()
    (folder / "repo/train.py").write_bytes(BUG)
    return folder / "repo/train.py"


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
    assert autofix("repo").stdout.startswith(b"Checked 1 file and found no bugs.\n")


def test_a_patch_for_a_folder_elsewhere_applies_at_its_root(train, folder):
    (folder / "elsewhere").mkdir()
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
    # On a busy machine, a progress bar is drawn and erased first.
    coloured, plain = (on_terminal("repo", NO_COLOR=no).rpartition(ERASE)[2] for no in ("", "1"))
    assert b"\x1b[" in coloured
    assert plain == b"Checked 1 file and found no bugs.\r\n"


def test_a_reader_that_stops_early_is_no_failure():
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = subprocess.run([COMMAND, "repo"], stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_clean_file_loads_no_heavy_library(train, unmeasured):
    train.write_bytes(CLEAN)
    done = autofix("repo", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0
    assert "autofix.engine.fixpoint" in loaded
    assert not loaded & {"libcst", "rapidfuzz", "rich", "torch", "unidiff"}
    assert not loaded & {"httpx", "multiprocessing"}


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


@pytest.mark.parametrize(
    ("line", "offer"),
    [
        ("autofix --uns", b"--unsafe-fixes"),
        ("autofix app", b"apply"),
        ("autofix apply --rev", b"--reverse"),
        ("autofix --select leaf-write,view", b"leaf-write,view-write"),
    ],
)
def test_a_shell_gets_completions(line, offer):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    done = autofix(env=os.environ | words | {"_AUTOFIX_COMPLETE": "complete_bash"})
    assert done.stdout.split() == [offer]


def test_zsh_gets_the_options_of_a_named_command():
    words = {"_AUTOFIX_COMPLETE": "complete_zsh", "_TYPER_COMPLETE_ARGS": "autofix apply --rev"}
    assert b'"--reverse"' in autofix(env=os.environ | words).stdout


def test_a_suggested_command_searches_as_far_as_the_check_did():
    done = autofix("--check", "--thorough", ".")
    assert b"Apply the fixes: autofix --thorough ." in done.stdout


def test_a_folder_with_nothing_to_check_gets_the_likely_cause():
    assert b"leaves them all out" in autofix("--check", "--exclude=*.py", ".").stdout
