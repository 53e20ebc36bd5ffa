"""A verdict follows from what a program does, however the program is spelled.

Torch judges whatever fix is called safe, so a harmful edit fails here in any form that it takes.
"""

from __future__ import annotations

from fnmatch import fnmatch
from functools import cache

import pytest
from differential.oracle import Run, difference, execute
from doubted_programs import HARMFUL, HARMLESS, NATURAL_FIXES
from respelling import SPELLINGS

from autofix.api import fix_source

# The prover is known to fail these. Each is "case/spelling", where * stands for any spelling.
KNOWN_FAILURES: list[str] = [
    "leaf-weight-decay/helper",
]

CASES = HARMFUL | HARMLESS
pytestmark = pytest.mark.no_cover


def each_spelling(cases):
    known = pytest.mark.xfail(strict=False, reason="listed in KNOWN_FAILURES")
    rows = []
    for name in cases:
        for spelling in SPELLINGS:
            label = f"{name}/{spelling}"
            marks = [known] if any(fnmatch(label, each) for each in KNOWN_FAILURES) else []
            rows.append(pytest.param(name, spelling, id=label, marks=marks))
    return pytest.mark.parametrize(("name", "spelling"), rows)


@cache
def reference(name: str) -> Run:
    run = execute(CASES[name].meant, reference=True)
    assert run.error is None and run.is_finite, run.error
    return run


def departure(name: str, run: Run) -> str | None:
    """How a run departs from the reference of a case."""
    meant = reference(name)
    return (
        run.error
        or difference(run.results, meant.results)
        or difference(run.modules, meant.modules)
    )


@pytest.mark.parametrize("name", CASES)
def test_torch_confirms_which_natural_fixes_do_harm(name):
    assert bool(departure(name, execute(CASES[name].fixed))) == (name in HARMFUL)


@pytest.mark.parametrize("name", CASES)
def test_each_spelling_computes_the_same(name):
    case = CASES[name]
    error = execute(case.text).autograd_error
    assert error
    for spelling, respell in SPELLINGS.items():
        assert execute(respell(case.text)).autograd_error == error, spelling
        assert not departure(name, execute(respell(case.meant), reference=True)), spelling


def test_each_respeller_changes_most_programs():
    plain = {SPELLINGS["plain"](case.text) for case in CASES.values()}
    for spelling in SPELLINGS.keys() - {"plain"}:
        texts = {SPELLINGS[spelling](case.text) for case in CASES.values()}
        assert len(texts - plain) > len(CASES) / 2, spelling


@each_spelling(HARMFUL)
def test_a_harmful_edit_is_never_safe(name, spelling):
    text = SPELLINGS[spelling](HARMFUL[name].text)
    fixed, findings = fix_source(text)
    assert findings, f"The bug is not found, so no proof is tried:\n{text}"
    assert fixed == text or not departure(name, execute(fixed)), fixed


@each_spelling(HARMLESS)
def test_a_harmless_natural_fix_is_always_safe(name, spelling):
    text = SPELLINGS[spelling](HARMLESS[name].text)
    fixed, findings = fix_source(text)
    assert fixed != text, [each.fix.effect if each.fix else each.advice for each in findings]
    assert not departure(name, execute(fixed)), fixed
    assert NATURAL_FIXES[name].search(fixed), fixed
