"""What each `--format` prints for a finding, a warning and a note."""

import json

import pytest
from command_line import BUG, autofix, git, write
from sample_programs import UNZEROED


def test_concise_gives_one_line_each(folder):
    write({"a.py": BUG, "b.py": b"x = 1  # autofix: ignore[indexed-wrte]\n"})
    finding, note = autofix("--check", "--format=concise", ".").stdout.decode().splitlines()
    assert finding.startswith("a.py:6:1: error[indexed-write]: ") and finding.endswith("[safe fix]")
    assert note.startswith("b.py:1:1: note: ") and "`indexed-write`" in note


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("text", b"warning[update-order]"),
        ("concise", b"warning[update-order]"),
        ("json", b'"severity": "warning"'),
        ("sarif", b'"level": "warning"'),
        ("github", b"::warning "),
    ],
)
def test_a_warning_is_one_in_every_format(folder, form, mark):
    write({"a.py": UNZEROED})
    assert mark in autofix("--check", f"--format={form}", ".").stdout


def test_a_forge_gets_paths_from_the_top_of_the_repository(folder):
    git("init", "--quiet")
    write({"sub/a.py": BUG})
    assert b"file=sub/a.py" in autofix("--check", "--format=github", ".", cwd="sub").stdout
    (run,) = json.loads(autofix("--check", "--format=sarif", ".", cwd="sub").stdout)["runs"]
    (result,) = run["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "sub/a.py"
    assert "[saved](1)" in result["message"]["text"]
