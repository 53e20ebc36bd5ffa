"""What the search for a fix may cost, and the runs that it does without."""

from dataclasses import replace

import pytest
from sample_programs import SIBLINGS

from autofix import limits
from autofix.analysis import runs
from autofix.engine import interpreted_search
from autofix.engine.fixpoint import Options, repair
from autofix.proof import prover
from autofix.proof.doubts import Doubt

WRITE = """\
import torch
layer = torch.nn.Linear(3, 3)
h = torch.sigmoid(layer(torch.ones(2, 3)))
h[:, 0] = 0
h.sum().backward()
"""
GIVEN_UP = "was given up. `autofix --thorough PATH` searches further."


def findings(text, **options):
    return repair({"a.py": text}, ["a.py"], Options(debug=True, **options)).findings


@pytest.mark.parametrize("reuses_runs", [True, False])
def test_a_search_that_spends_its_budget_says_so(monkeypatch, reuses_runs):
    monkeypatch.setattr(limits, "FIX_STEPS", 1)
    (finding,) = findings(WRITE, reuses_runs=reuses_runs)
    assert finding.fix is None
    assert finding.advice.endswith(GIVEN_UP)


def test_a_thorough_search_goes_further(monkeypatch):
    monkeypatch.setattr(limits, "FIX_STEPS", 3)
    assert not findings(WRITE)[0].fixed
    assert findings(WRITE, thorough=True)[0].fixed


@pytest.mark.parametrize("steps", [50, 150, 400, 1_000])
def test_kept_runs_count_against_the_budget_like_new_ones(monkeypatch, steps):
    monkeypatch.setattr(limits, "FIX_STEPS", steps)
    assert findings(SIBLINGS) == findings(SIBLINGS, reuses_runs=False)


def test_a_fix_outlasts_a_budget_that_is_spent_on_its_alternative(monkeypatch):
    def costly(*_):
        raise interpreted_search.BudgetSpentError

    monkeypatch.setattr(interpreted_search, "_other_reading", costly)
    (finding,) = findings(WRITE)
    assert finding.fixed
    assert "given up" not in finding.advice


@pytest.mark.parametrize("unsafe_fixes", [False, True])
def test_no_second_unsafe_fix_is_sought_for_a_finding(monkeypatch, unsafe_fixes):
    made, run = [], runs.run
    monkeypatch.setattr(runs, "run", lambda *args, **named: made.append(1) or run(*args, **named))
    spared, count = findings(SIBLINGS, unsafe_fixes=unsafe_fixes), len(made)
    monkeypatch.setattr(interpreted_search, "may_be_safe", lambda _: True)
    assert findings(SIBLINGS, unsafe_fixes=unsafe_fixes) == spared
    assert count < len(made) - count


LONG_WAY = """\
import torch
layer = torch.nn.Linear(3, 3)

def masked(x):
    h = torch.sigmoid(layer(x))
    h[:, 0] = 0
    return h

def update(optimizer):
    masked(torch.ones(2, 3)).sum().backward()
    optimizer.step()

{padding}
masked(torch.ones(2, 3)).sum().backward()
""".format(padding="n = 1\n" * 400)


def test_an_unproved_edit_that_breaks_a_short_run_is_spared_the_long_one(monkeypatch):
    lengths, run = [], runs.run

    def spoilt(*args, **named):
        made = run(*args, **named)
        if args[0].edits:
            lengths.append(made.record.steps)
            faults = frozenset({("a.py", 1)})
            made.record.behaviour = replace(made.record.behaviour, faults=faults)
        return made

    monkeypatch.setattr(runs, "run", spoilt)
    monkeypatch.setattr(prover, "first_doubt", lambda _: Doubt("it is not proved"))
    (finding,) = findings(LONG_WAY)
    assert finding.fix is None
    assert 0 < max(lengths) < 400
