"""Choosing files and findings, the formats for CI, and the pre-commit hook."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from command_line import (
    BUG,
    COMMAND,
    FIXED,
    PADDING,
    SECOND_BUG,
    SECOND_FIXED,
    autofix,
    git,
    tree,
    write,
)

from autofix import api
from autofix.cli.main import run

pytestmark = pytest.mark.usefixtures("folder")

TESTS = Path(__file__).parents[1]
BOTH = BUG + SECOND_BUG
INDEXED, AUGMENTED = "indexed-write", "augmented-assign"


@pytest.fixture
def found(capfd):
    def values_of(key, *arguments):
        run(["--dry-run", "--format", "json", *arguments])
        return [finding[key] for finding in json.loads(capfd.readouterr().out)["findings"]]

    return values_of


def configure(table, folder="."):
    write({f"{folder}/pyproject.toml": f"[tool.autofix]\n{table}\n".encode()})


def test_what_git_ignores_is_left_out_unless_it_is_named(found):
    git("init", "-q")
    names = ["a.py", "build/b.py", "src/gen_x.py", "src/gen_keep.py", "src/local.py", "mine.py"]
    write(dict.fromkeys([*names, "env/e.py"], BUG) | {"env/pyvenv.cfg": b""})
    write({".gitignore": b"build/\r\ngen_*\r\n\\\n", ".git/info/exclude": b"mine.py\n"})
    write({"src/.gitignore": b"!gen_keep.py\n/local.py\n"})
    assert found("path", ".") == ["a.py", "src/gen_keep.py"]
    assert found("path", "src", "build", "mine.py") == ["build/b.py", "mine.py", "src/gen_keep.py"]


def test_excluded_files_are_checked_only_when_named_and_not_forced(found):
    configure('exclude = ["old", "./top.py"]')
    write(dict.fromkeys(["a.py", "a_test.py", "top.py", "src/top.py", "src/old/b.py"], BUG))
    assert found("path", ".", "--exclude", "*_test.py") == ["a.py", "src/top.py"]
    assert found("path", "src/old/b.py") == ["src/old/b.py"]
    assert found("path", "src/old/b.py", "--force-exclude") == []


def test_an_excluded_file_still_serves_imports():
    nets = b"import torch\ndef squash(x):\n    return torch.sigmoid(x)\n"
    write(
        {"nets.py": nets, "a.py": b"import nets\n" + BUG.replace(b"torch.sigmoid", b"nets.squash")}
    )
    assert [each.saved.path for each in api.check(".", exclude=["nets.py"]).findings] == ["nets.py"]


@pytest.mark.parametrize(
    ("table", "options", "rules"),
    [
        ("", ["--select", f"{AUGMENTED},leaf-write"], [AUGMENTED]),
        ("", ["--ignore", AUGMENTED], [INDEXED]),
        (f'select = ["{INDEXED}"]', [], [INDEXED]),
        (f'ignore = ["{INDEXED}"]', [], [AUGMENTED]),
        (f'ignore = ["{INDEXED}"]', ["--select", INDEXED], [INDEXED]),
        (f'per-file-ignores = {{"a.py" = ["{INDEXED}"], "b.py" = ["ALL"]}}', [], [AUGMENTED]),
    ],
)
def test_rules_are_chosen(found, table, options, rules):
    configure(table)
    write({"a.py": BOTH})
    assert found("rule", ".", *options) == rules


def test_the_nearest_table_counts():
    configure('ignore = ["ALL"]')
    configure("", "inner")
    write({"a.py": BUG, "inner/a.py": BUG, "other/a.py": BUG, "other/pyproject.toml": b""})
    assert [each.place.path for each in api.check(".").findings] == ["inner/a.py"]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ("exlude = []", [], "unknown key `exlude`. Did you mean `exclude`?"),
        ("per_file_ignores = {}", [], "Did you mean `per-file-ignores`?"),
        ("SELECT = []", [], "Did you mean `select`?"),
        ('select = "leaf-write"', [], "`select` must be a list of strings"),
        ('ignore = ["leaf-writ"]', [], "there is no rule `leaf-writ`. Did you mean `leaf-write`?"),
        ("select = [", [], "pyproject.toml is not valid TOML"),
        ("", ["--select", "nothing"], "--select: there is no rule `nothing`"),
        ("", ["--since", "main"], "not a git repository"),
    ],
)
def test_a_wrong_choice_names_the_cause(table, options, cause):
    configure(table)
    write({"a.py": BUG})
    done = autofix(".", *options)
    assert (done.returncode, tree()["a.py"]) == (2, BUG)
    assert cause in done.stderr.decode()


def test_ignore_comments(found):
    lines = {
        "bare.py": "h[:, 0] = 0  # autofix: ignore",
        "named.py": "h[:, 0] = 0  # noqa: E501  # autofix: ignore[leaf-write, indexed-write] why",
        "above.py": "# autofix: ignore[indexed-write]\nh[:, 0] = 0",
        "spread.py": "h[\n    :, 0\n] = 0  # autofix: ignore",
        "file.py": "h[:, 0] = 0\nx = 1\n# autofix: ignore-file",
        "not_another_rule.py": "h[:, 0] = 0  # autofix: ignore[leaf-write]",
        "not_another_line.py": "y = 1  # autofix: ignore\nh[:, 0] = 0",
        "not_in_a_string.py": "h[:, 0] = len('# autofix: ignore #')",
        "not_mistyped.py": "h[:, 0] = 0  # autofix: ignore(leaf-write)",
    }
    write({name: BUG.replace(b"h[:, 0] = 0", line.encode()) for name, line in lines.items()})
    assert found("path", ".") == sorted(name for name in lines if name.startswith("not_"))


def test_since_fixes_only_what_is_new(found):
    nets = b"import torch\ndef squash(x):\n    return x + 1\n"
    caller = b"from nets import squash\n" + BUG.replace(b"torch.sigmoid", b"squash")
    git("init", "-q")
    write({"a.py": BUG, "old_name.py": BUG + PADDING, "nets.py": nets, "caller.py": caller})
    git("add", ".")
    git("commit", "-qm", "Start")
    git("mv", "old_name.py", "moved.py")
    write({"a.py": PADDING + BOTH, "new.py": BUG, "nets.py": nets.replace(b"x + 1", b"x.exp()")})
    assert found("path", ".", "--since", "HEAD") == ["a.py", "caller.py", "new.py"]
    assert autofix("a.py", "--since", "HEAD").returncode == 0
    assert tree()["a.py"] == PADDING + BUG + SECOND_FIXED
    assert b"git knows no commit `nope`" in autofix(".", "--since", "nope").stderr


def test_sarif_is_valid_and_holds_the_places_and_the_fixes():
    cells = [{"cell_type": "code", "source": BUG.decode().splitlines(keepends=True)}]
    write(
        {
            "a b.py": BOTH,
            "bad.py": b"def (",
            "n.ipynb": json.dumps({"cells": cells}, indent=1).encode(),
        }
    )
    document = json.loads(autofix("--dry-run", "--format", "sarif", ".").stdout)
    schema = json.loads(gzip.decompress((TESTS / "data/sarif-schema-2.1.0.json.gz").read_bytes()))
    jsonschema.Draft7Validator(schema).validate(document)
    first, second, in_notebook = document["runs"][0]["results"]
    places = [each["physicalLocation"] for each in first["relatedLocations"]]
    assert [each["region"]["startLine"] for each in places] == [5, 6, 7]
    assert places[0]["artifactLocation"]["uri"] == "a%20b.py"
    line = in_notebook["locations"][0]["physicalLocation"]["region"]["startLine"]
    assert b"h[:, 0] = 0" in tree()["n.ipynb"].splitlines()[line - 1]
    for result, expected in ((first, FIXED + SECOND_BUG), (second, BUG + SECOND_FIXED)):
        (edit,) = result["fixes"][0]["artifactChanges"][0]["replacements"]
        lines, region = BOTH.decode().splitlines(keepends=True), edit["deletedRegion"]
        lines[region["startLine"] - 1 : region["endLine"] - 1] = [edit["insertedContent"]["text"]]
        assert "".join(lines).encode() == expected


def test_annotations_keep_a_hostile_name_as_text():
    write({"a,b:\n::error::%.py": BUG})
    (line,) = autofix("--dry-run", "--format", "github", ".").stdout.decode().splitlines()
    assert line.startswith(
        "::error title=autofix (indexed-write),file=a%2Cb%3A%0A%3A%3Aerror%3A%3A%25.py,line=6,"
    )
    assert "%0AFix (safe): " in line


def test_the_hook_under_pre_commit(folder):
    # The tool is installed already, so pre-commit is spared building an environment for it.
    hooks = (TESTS.parent / ".pre-commit-hooks.yaml").read_bytes()
    write(
        {"../hook/.pre-commit-hooks.yaml": hooks.replace(b"language: python", b"language: system")}
    )
    configure('exclude = ["old.py"]')
    write({"a.py": BUG, "old.py": BUG})
    for repository in ("../hook", "."):
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            git(*command, cwd=repository)
    path = os.path.dirname(COMMAND) + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        [sys.executable, "-m", "pre_commit", "try-repo", "../hook", "--all-files"],
        env=os.environ | {"PATH": path, "PRE_COMMIT_HOME": str(folder.parent / "store")},
        capture_output=True,
    )
    assert b"files were modified by this hook" in done.stdout
    assert (done.returncode, tree()["a.py"], tree()["old.py"]) == (1, FIXED, BUG)
