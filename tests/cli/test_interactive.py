"""`--interactive`, on a pseudo-terminal."""

import re

import pytest
from command_line import (
    BUG,
    FIXED,
    PADDING,
    SECOND_BUG,
    SECOND_FIXED,
    autofix,
    on_terminal,
    tree,
    write,
)

from autofix.patch.build import diff_bytes

BEFORE = BUG + PADDING + SECOND_BUG
PATCH = diff_bytes("train.py", BEFORE, FIXED + PADDING + SECOND_FIXED)


@pytest.fixture(autouse=True)
def files(folder):
    write({"train.py": BEFORE, "../fix.patch": PATCH})


@pytest.mark.parametrize("command", [["."], ["apply", "../fix.patch"]])
@pytest.mark.parametrize(
    ("answers", "first", "second"),
    [
        ([b"what?\n", b"n\n", b"YES\n"], BUG, SECOND_FIXED),
        ([b"a\n"], FIXED, SECOND_FIXED),
        ([b"y\n", b"q\n"], FIXED, SECOND_BUG),
        ([b"y\n", b"\x03"], BUG, SECOND_BUG),
    ],
    ids=["no, yes", "all", "yes, quit", "yes, Ctrl-C"],
)
def test_only_the_accepted_fixes_are_written(command, answers, first, second):
    shown = on_terminal(*command, "--interactive", answers=answers)
    assert re.search(rb"\x1b\[32m\+ ?h = h.clone", shown)
    assert (b"why it is safe" in shown) == (command == ["."])
    assert tree() == {"train.py": first + PADDING + second}


def test_a_file_that_is_edited_meanwhile_is_not_overwritten():
    def edit_and_accept():
        write({"train.py": BEFORE + b"# mine\n"})
        return b"a\n"

    assert b"edited during the run" in on_terminal(".", "-i", answers=[edit_and_accept])
    assert tree() == {"train.py": BEFORE + b"# mine\n"}


@pytest.mark.parametrize("command", [["."], ["apply", "../fix.patch"], ["apply", "-"]])
def test_with_no_terminal_it_says_so(command):
    done = autofix(*command, "--interactive", input=b"y\n", start_new_session=True)
    assert (done.returncode, tree()) == (2, {"train.py": BEFORE})
    assert b"needs a terminal" in done.stderr
