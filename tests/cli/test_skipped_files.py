"""A file that cannot be analysed is skipped, the others are still fixed, and none is run."""

from pathlib import Path

import pytest
from command_line import BUG, FIXED, autofix, tree, with_hook, write

BUGS, FIXES = {"a.py": BUG, "b.py": BUG}, {"a.py": FIXED, "b.py": FIXED}


@pytest.fixture(autouse=True)
def files(folder):
    write(BUGS)


def test_files_past_a_limit_are_skipped_and_the_run_goes_on():
    write(
        {
            "large.py": BUG + b"#" * 5_000_000,
            "long.py": BUG + b"y = x" + b" + x" * 10_000,
            "longer.py": BUG + b"y = x" + b" + x" * 100_000,
            "brackets.py": BUG + b"y = " + b"(" * 5_000 + b")" * 5_000,
        }
    )
    done = autofix(".")
    assert done.returncode == 0
    assert b"large.py: it is larger than the limit of 5 MB" in done.stdout
    assert done.stdout.count(b"nested more than 2,000 levels") == 2
    assert b"brackets.py: syntax error at line 8: too many nested parentheses" in done.stdout
    assert tree().items() >= FIXES.items()


def test_a_file_on_which_the_analysis_fails_is_skipped():
    hook = """
from autofix.analysis import paths
real = paths.explore
def explore(project, entry, kept):
    return 1 / 0 if entry.path == "a.py" else real(project, entry, kept)
paths.explore = explore
"""
    assert b"skipped a.py: the analysis failed" in autofix(".", env=with_hook(hook)).stdout
    assert tree() == {"a.py": BUG, "b.py": FIXED}


def test_no_code_of_the_user_is_run():
    trap = b"open('ran', 'w')\n"
    write(
        dict.fromkeys(["torch.py", "libcst.py", "json.py", "setup.py"], trap) | {"a.py": trap + BUG}
    )
    autofix(".")
    assert tree()["a.py"] == trap + FIXED
    assert not Path("ran").exists()
