"""Which files are checked and which findings are kept: excludes, rules, comments and `--since`."""

import json

import pytest
from command_line import (
    BUG,
    PADDING,
    SECOND_BUG,
    SECOND_FIXED,
    autofix,
    git,
    report,
    tree,
    write,
)

from autofix import api
from autofix.cli.main import run

pytestmark = pytest.mark.usefixtures("folder")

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


def commit(*where):
    git(*where, "init", "-q"), git(*where, "add", "-A"), git(*where, "commit", "-qm", "x")


def test_since_sees_into_a_submodule_and_counts_what_it_hides(folder):
    write({"inner/old.py": BUG, "main.py": b""})
    commit("-C", "inner")
    commit()
    write({"inner/new.py": BUG})
    found = report("--since", "HEAD", ".")
    assert ([each["path"] for each in found["findings"]], found["hidden"]) == (["inner/new.py"], 1)
    assert b"--since hides 1 older finding" in autofix("--since", "HEAD", ".").stdout


def test_a_worktree_shares_its_repositorys_exclude_file(folder, monkeypatch):
    write({"main.py": b""})
    commit()
    write({".git/info/exclude": b"private.py\n"})
    git("worktree", "add", "-q", "../other")
    monkeypatch.chdir("../other")
    write({"private.py": BUG, "public.py": BUG})
    assert [each["path"] for each in report(".")["findings"]] == ["public.py"]


def test_build_folders_are_left_alone_unless_they_are_packages_or_named(folder):
    write({"build/lib/a.py": BUG, "dist/a.py": BUG, "src/build/__init__.py": BUG})
    assert [each["path"] for each in report(".")["findings"]] == ["src/build/__init__.py"]
    assert [each["path"] for each in report("dist")["findings"]] == ["dist/a.py"]
