"""The stored formats, and text that must stay text."""

import pytest
from markdown_it import MarkdownIt

from autofix.bot.errors import BotError
from autofix.bot.marker import Marker, branch_name, read_marker, review_marker, reviewed_in
from autofix.report.markdown import code, fenced, prose

STORED = (
    '<!-- autofix:pull v1 {"base":"main","scope":".","unsafe":false,"findings":["0f"],'
    '"paths":["a.py"],"commit":"c0","withdrawn":false} -->'
)
AWKWARD = [
    "`",
    "a``b",
    "<img src=x>",
    "[a](b) **c**",
    "x\n# title",
    "``` @lab fixes #1",
    "a` <b> `",
]


def test_version_1_stays_readable():
    marker = Marker("main", ".", False, ["0f"], ["a.py"], "c0")
    assert marker.render() == STORED
    assert read_marker(f"A note.\r\n{STORED}\r\nMore.") == marker
    assert read_marker(STORED.replace('{"base"', '{"added":1,"base"')) == marker
    assert review_marker(["0f"]) == '<!-- autofix:review v1 {"findings":["0f"]} -->'
    assert reviewed_in(review_marker(["0f"])) == ["0f"]
    assert (
        branch_name("main", "src/My Net.py", ["0f"], unsafe=False) == "autofix/safe/my-net-70dbc282"
    )


def test_damaged_and_newer_markers():
    for old, new in (('["0f"]', "3"), ('"base":"main",', ""), ("{", "[")):
        assert read_marker(STORED.replace(old, new)) is None
    with pytest.raises(BotError, match="upgrade"):
        read_marker(STORED.replace("v1", "v2"))


@pytest.mark.parametrize("text", AWKWARD)
def test_text_makes_no_markup(text):
    parser = MarkdownIt()
    _, inline, _ = parser.parse(f"See {code(text)} and {prose(f'detach `{text}` here')}")
    assert {token.type for token in inline.children} == {"text", "code_inline"}
    assert inline.children[1].content == text.replace("\n", "\\n")
    plain = "".join(token.content for token in inline.children if token.type == "text")
    assert "@lab" not in plain and "#1" not in plain
    assert [token.content for token in parser.parse(fenced(text))] == [text + "\n"]
