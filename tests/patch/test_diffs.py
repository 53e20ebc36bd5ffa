"""Building a unified diff, and reading and applying it again."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autofix.patch.applying import apply_hunks
from autofix.patch.build import diff_bytes, diff_text
from autofix.patch.matching import differences
from autofix.patch.reading import read_patch


def git_apply(folder, name, before, after):
    (folder / name).write_bytes(before)
    patch = diff_bytes(name, before, after)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=folder, check=True)
    return (folder / name).read_bytes()


def changed_lines(before, after):
    return [line for line in diff_text("m.py", before, after).splitlines()[2:] if line[0] in "+-"]


def update(name):
    return (
        "    with autocast():\n"
        f"        {name}_loss = {name}(batch)\n"
        "\n"
        "    optimizer.zero_grad()\n"
        f"    {name}_loss.backward()\n"
        "    optimizer.step()\n"
        "\n"
    )


def test_the_form_of_a_patch():
    assert diff_text("m.py", "a\nb\nc", "a\nB\nc") == (
        "--- a/m.py\n+++ b/m.py\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n\\ No newline at end of file\n"
    )


def test_no_change_gives_no_patch():
    assert diff_bytes("m.py", b"a\n", b"a\n") == b""


def test_distant_changes_get_their_own_hunks():
    middle = "".join(f"line {number}\n" for number in range(7))
    assert diff_text("m.py", f"a\n{middle}b\n", f"A\n{middle}B\n").count("@@ -") == 2


def test_swapped_blocks_are_one_deletion_and_one_insertion():
    def block(name):
        return f"    # Update the {name}.\n{update(name)}"

    before = f"def train():\n{block('actor')}{block('critic')}    return\n"
    after = f"def train():\n{block('critic')}{block('actor')}    return\n"
    lines = changed_lines(before, after)
    removed = "".join(line[1:] + "\n" for line in lines if line[0] == "-")
    added = "".join(line[1:] + "\n" for line in lines if line[0] == "+")
    assert removed == added
    assert removed in (block("actor"), block("critic"))
    assert len(differences(before.splitlines(), after.splitlines())) == 2


def test_blocks_that_begin_and_end_alike_move_whole():
    before = f"def train():\n\n{update('actor')}{update('critic')}    return\n"
    after = f"def train():\n\n{update('critic')}{update('actor')}    return\n"
    lines = changed_lines(before, after)
    for sign in "+-":
        moved = "".join(line[1:] + "\n" for line in lines if line[0] == sign)
        assert moved in (update("actor"), update("critic"))


@pytest.mark.parametrize("name", ["a b.py", "é 梯.py", 'q"uote.py', "tab\t.py", "back\\slash.py"])
def test_git_takes_awkward_names(tmp_path, name):
    assert git_apply(tmp_path, name, b"a\n", b"b\n") == b"b\n"
    assert read_patch(diff_bytes(name, b"a\n", b"b\n"))[0].names == (name,)


def test_git_applies_a_patch_from_a_subfolder(tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    (tmp_path / "sub").mkdir()
    assert git_apply(tmp_path / "sub", "m.py", b"a\n", b"b\n") == b"b\n"


PIECES = [b"a\n", b"b\n", b"c\r\n", b"\n", b"\r", b"\x0c", b"\xe9\n", b"\xef\xbb\xbf", b"-- x\n"]
PIECES += [b"++ y\n", b"@@ -1 +1 @@\n", b"\\ z\n", b" \n", b"\r\n", b"\x85", b"a\na\na\na\n"]
FILES = st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(before=FILES, after=FILES)
def test_we_and_git_give_exactly_the_new_bytes_and_reversing_gives_the_old(
    tmp_path_factory, before, after
):
    after += b"!" if after == before else b""
    assert git_apply(tmp_path_factory.mktemp("apply"), "m.py", before, after) == after
    (patch,) = read_patch(diff_bytes("m.py", before, after))
    assert apply_hunks(before, patch.hunks).content == after
    assert apply_hunks(after, patch.reversed().hunks).content == before


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(edits=st.lists(st.tuples(st.integers(0, 30), st.integers(0, 2), st.integers(0, 2))))
def test_a_patch_follows_shifted_lines_and_is_never_applied_twice(edits):
    old = [b"line %d\n" % number for number in range(30)]
    new = [*old]
    for number, (at, removed, added) in enumerate(edits[:5]):
        new[at : at + removed] = [b"new %d %d\n" % (number, each) for each in range(added)]
    before, after = b"".join(old), b"".join(new)
    for patch in read_patch(diff_bytes("m.py", before, after)):
        assert apply_hunks(b"top\n" * 5 + before, patch.hunks).content == b"top\n" * 5 + after
        assert apply_hunks(after, patch.hunks) == (after, ())
