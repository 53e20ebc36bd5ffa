"""Each special case that drops a violation is needed by its golden case."""

import pytest
from golden_support.cases import GOLDEN

from autofix.analysis import exemptions
from autofix.engine.fixpoint import Options, repair


@pytest.mark.parametrize("exemption", exemptions.EXEMPTIONS, ids=lambda each: each.golden_case)
def test_without_it_the_golden_case_gets_a_false_alarm(exemption, monkeypatch):
    files = (GOLDEN / exemption.golden_case / "program").glob("*.py")
    sources = {each.name: each.read_text("utf-8") for each in files}
    assert not repair(sources, list(sources), Options(seeks_fixes=False)).findings
    others = [each for each in exemptions.EXEMPTIONS if each is not exemption]
    monkeypatch.setattr(exemptions, "EXEMPTIONS", others)
    assert repair(sources, list(sources), Options(seeks_fixes=False)).findings
