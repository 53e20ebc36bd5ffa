"""`--check` and `--diff`, and what a warning does to the exit status."""

from command_line import BUG, autofix, tree, write
from sample_programs import UNZEROED


def test_check_prints_the_report_and_diff_the_patch(folder):
    write({"a.py": BUG})
    checked, diffed = autofix("--check", "."), autofix("--diff", ".")
    assert checked.stdout.startswith(b"error[") and b"+++" not in checked.stdout
    assert diffed.stdout.startswith(b"--- a/a.py")
    assert (checked.returncode, diffed.returncode, tree()) == (1, 1, {"a.py": BUG})


def test_a_warning_fails_the_check_only_when_its_rule_is_named(folder):
    write({"a.py": UNZEROED})
    assert autofix("--check", ".").returncode == 0
    assert autofix("--check", "--select=ALL,update-order", ".").returncode == 1
    write({"pyproject.toml": b'[tool.autofix]\nselect = ["update-order"]\n'})
    assert autofix(".").returncode == 1
