"""The golden outputs, with no torch to confirm them: for every Python and every system."""

import pytest
from golden_support.cases import load_cases

from autofix.cli.main import run

SAMPLE = list({case.rule: case for case in load_cases() if case.expect != "clean"}.values())


@pytest.mark.parametrize("case", SAMPLE, ids=lambda case: case.name)
def test_the_output_is_the_same(case, tmp_path, monkeypatch, capsysbinary):
    monkeypatch.setenv("AUTOFIX_DEBUG", "1")
    monkeypatch.chdir(case.copy(tmp_path / "project"))
    run(["--dry-run", "--unsafe-fixes", "."])
    out, err = (each.decode().replace("\r\n", "\n") for each in capsysbinary.readouterr())
    assert out == case.expected("expected.diff").replace("\r\n", "\n")
    assert err == case.expected("expected.txt")
