"""The engine's limits and its handling of rules that fail."""

import sys

import pytest

from autofix import limits
from autofix.engine.fixpoint import Options, repair
from autofix.model.hazards import HazardKind
from autofix.rule import Explanation, Rule

HEAD = "import torch\nlayer = torch.nn.Linear(3, 3)\nx = torch.ones(2, 3)\n"
BUG = "def f{}():\n    h = torch.sigmoid(layer(x))\n    h[:, 0] = 0\n    h.sum().backward()\n"


def test_findings_past_the_search_budget_are_reported_and_fixed_by_the_next_run(monkeypatch):
    text = HEAD + "".join(BUG.format(number) for number in range(4))
    monkeypatch.setattr(limits, "SEARCHED_CHARACTERS", 3 * len(text) - 1)
    first = repair({"a.py": text}, ["a.py"])
    assert [finding.fixed for finding in first.findings] == [True, True, False, False]
    assert "run again" in first.findings[-1].advice
    second = repair(first.sources, ["a.py"])
    assert [finding.fixed for finding in second.findings] == [True, True]


def test_a_patch_to_a_class_of_torch_does_not_reach_other_programs():
    patching = HEAD + "torch.nn.Linear.forward = lambda self, x: x\nlayer(x).sum().backward()\n"
    outcome = repair({"a.py": patching, "b.py": HEAD + BUG.format(0)}, ["a.py", "b.py"])
    assert [finding.place.path for finding in outcome.findings] == ["b.py"]


class Failing(Rule):
    name = "failing"

    def claims(self, hazard):
        return hazard.kind is HazardKind.OVERWRITTEN

    def explain(self, hazard):
        return Explanation("a write", "it was saved")

    def repairs(self, scene):
        raise KeyError("no such thing")


def test_a_finding_outlives_a_failed_search_for_its_fix():
    outcome = repair({"a.py": HEAD + BUG.format(0)}, ["a.py"], Options(rules=[Failing()]))
    (finding,) = outcome.findings
    assert finding.fix is None
    assert "KeyError" in finding.advice
    assert outcome.sources == {}


def test_debugging_raises_the_failure_and_still_restores_the_recursion_limit():
    before = sys.getrecursionlimit()
    assert before < limits.PYTHON_FRAMES
    with pytest.raises(KeyError):
        repair({"a.py": HEAD + BUG.format(0)}, ["a.py"], Options(rules=[Failing()], debug=True))
    assert sys.getrecursionlimit() == before
