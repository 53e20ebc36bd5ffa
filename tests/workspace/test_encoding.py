"""A file is read in its own encoding, and written back with no other byte changed."""

import pytest

from autofix.workspace.encoding import decode
from autofix.workspace.errors import WorkspaceError

FORMS = {
    "empty": b"",
    "crlf": b"a = 1\r\nb = 2\r\n",
    "mixed endings and no final one": b"a = 1\r\nb = 2\nc = 3\rd = 4",
    "bom": b"\xef\xbb\xbfa = '\xc3\xa9'\n",
    "latin-1": b"# -*- coding: latin-1 -*-\na = '\xe9'\n",
    "latin-1 above the declaration": b"# Andr\xe9\n# coding: latin-1\na = 1\n",
    "gbk": "# coding=gbk\na = '梯度'\n".encode("gbk"),
    "form feed": b"a = 1\n\x0c\nb = 2\n",
    "stray byte in a comment": b"a = 1  # \xe9\xff\n",
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_an_edit_changes_no_other_byte(content):
    source = decode(content)
    assert source.encode(source.text) == content
    assert source.encode(source.text + "\nz = 0") == content + b"\nz = 0"


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_the_text_parses_and_has_no_bom(content):
    text = decode(content).text
    compile(text, "<test>", "exec")
    assert not text.startswith("\ufeff")


def test_line_endings_are_not_translated():
    assert decode(b"a\r\nb\rc\n").text == "a\r\nb\rc\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a = 1\nb = '\xe9'\n", "byte 0xe9 on line 2 is not valid utf-8"),
        (b"# coding: klingon\n", "unknown encoding: klingon"),
        (b"# coding: hex\n", "cannot be read as hex"),
        (b"\xef\xbb\xbf# coding: latin-1\n", "declaration is wrong"),
        ("a = 1\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_undecodable_files_name_the_cause(content, cause):
    with pytest.raises(WorkspaceError, match=cause):
        decode(content)


def test_a_character_with_two_encodings_is_refused():
    with pytest.raises(WorkspaceError, match="saved again as cp932"):
        decode(b"# coding: cp932\n# \x87\x90\n").require_round_trip()


def test_an_edit_that_the_encoding_cannot_hold_is_refused():
    source = decode(b"# coding: ascii\n")
    with pytest.raises(WorkspaceError, match="cannot be saved as ascii"):
        source.encode(source.text + "# é\n")


def test_an_edit_that_displaces_the_declaration_is_refused():
    source = decode(b"# coding: latin-1\na = '\xc3\xa9'\n")
    with pytest.raises(WorkspaceError, match="would not read back"):
        source.encode("import torch\n\n" + source.text)
