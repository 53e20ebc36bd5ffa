"""On generated programs, autofix agrees with torch.

For a longer run: python -m tests.differential COUNT [--seed N] [--out FOLDER]
"""

from __future__ import annotations

import pytest
from differential.generator import sample
from differential.judge import Tally, survey

from autofix.rule import load_rules

PROGRAMS = 250
UNREACHABLE = {"removed-argument"}  # a TypeError, so no valid program has it


@pytest.fixture(scope="module")
def tally() -> Tally:
    return survey(sample(PROGRAMS))


def test_autofix_agrees_with_torch(tally: Tally) -> None:
    """Every finding is real, no error goes unfound, and safe fixes keep the reference results."""
    reports = [
        f"{len(group)} of this kind: {group[0].explain()}\n{group[0].program.text}"
        for group in tally.groups.values()
    ]
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)


def test_the_programs_are_a_real_trial(tally: Tally) -> None:
    assert tally.programs == PROGRAMS
    assert PROGRAMS / 3 <= tally.raising <= PROGRAMS * 3 / 4
    assert tally.patched >= PROGRAMS / 10
    assert set(tally.rules) == {rule.name for rule in load_rules()} - UNREACHABLE
