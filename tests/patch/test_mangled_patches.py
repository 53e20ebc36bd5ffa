"""A patch that was re-encoded or padded on its way applies rightly, or says why it cannot."""

import codecs

import pytest
from command_line import BUG, FIXED, PADDING, autofix, tree, write

from autofix.patch.build import diff_bytes


@pytest.mark.parametrize("twin", [FIXED, BUG], ids=["fixed", "faulty"])
def test_a_twin_of_the_code_does_not_stand_in_for_a_place_that_changed(folder, twin):
    rest = PADDING * 9 + twin
    edited = BUG.replace(b"= 0", b"= 0  # later") + rest
    write({"a.py": edited, "../fix.patch": diff_bytes("a.py", BUG + rest, FIXED + rest)})
    done = autofix("apply", "../fix.patch")
    assert (done.returncode, tree()) == (2, {"a.py": edited})
    assert b"line 6 is `h[:, 0] = 0  # later`" in done.stderr


@pytest.mark.parametrize("page", ["cp437", "cp850", "cp866", "cp1252", "utf-8"])
@pytest.mark.parametrize("saved_as", ["utf-16", "utf-8-sig"])
def test_a_patch_that_powershell_read_in_a_code_page_applies(folder, page, saved_as):
    before, after = (each.replace(b"= 0", "= 0  # décalé".encode()) for each in (BUG, FIXED))
    text = diff_bytes("a.py", before, after).decode(page).replace("\n", "\r\n")
    write({"a.py": before, "../fix.patch": text.encode(saved_as)})
    autofix("apply", "../fix.patch")
    assert tree() == {"a.py": after}


def test_a_patch_whose_characters_were_lost_names_the_encoding(folder):
    before, after = (each.replace(b"= 0", "= 0  # 梯度".encode()) for each in (BUG, FIXED))
    lost = diff_bytes("a.py", before, after).decode().encode("ascii", "replace")
    write({"a.py": before, "../fix.patch": codecs.BOM_UTF8 + lost})
    assert b"another encoding" in autofix("apply", "../fix.patch").stderr


def test_blanks_that_a_patch_has_gained_stay_out_of_the_file(folder):
    write({"a.py": BUG, "../fix.patch": diff_bytes("a.py", BUG, FIXED).replace(b"\n", b"  \n")})
    autofix("apply", "../fix.patch")
    assert tree() == {"a.py": FIXED}
