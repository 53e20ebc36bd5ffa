"""The manual shows what the tool really does. `python -m scripts.manual` brings it up to date."""

import re
from pathlib import Path

import pytest

from autofix.model.hazards import HazardKind
from autofix.runtime.messages import Relative, errors_in
from scripts.manual import errors, picture, transcripts

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


@pytest.mark.parametrize("page", transcripts.pages_in(ROOT), ids=lambda page: page.name)
def test_each_transcript_is_current(page):
    text = page.read_text("utf-8")
    assert transcripts.refreshed(text, ROOT) == text


def test_the_page_of_errors_is_current():
    assert errors.page(ROOT / "golden") == (ROOT / "docs/errors.md").read_text("utf-8")


def test_the_page_of_errors_has_each_message_that_explain_knows():
    listed = {message.kind for text in errors.MESSAGES for message in errors_in(text)}
    assert listed == {*Relative, *HazardKind} - {HazardKind.OUTLIVED, HazardKind.DETECTED}


def test_the_picture_shows_the_present_report():
    def words(svg):
        return "".join(re.findall(r">([^<]*)</text>", svg))

    stored = (ROOT / "docs/report.svg").read_text("utf-8")
    assert "step-before-backward" in words(stored)
    assert words(picture.of_report(ROOT / "examples")) == words(stored)


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    titles = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
