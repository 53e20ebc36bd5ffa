"""The engine's limits and its handling of rules that fail."""

import sys

import pytest

from autofix import limits
from autofix.engine.fixpoint import Options, repair
from autofix.model.findings import Safety
from autofix.model.hazards import HazardKind
from autofix.rule import Explanation, Rule

HEAD = "import torch\nlayer = torch.nn.Linear(3, 3)\nx = torch.ones(2, 3)\n"
BUG = "def f{}():\n    h = torch.sigmoid(layer(x))\n    h[:, 0] = 0\n    h.sum().backward()\n"


def test_a_crowded_file_is_repaired_in_batches_as_each_finding_would_be_alone():
    count = 2 * limits.BATCHED_FINDINGS + limits.CROWDED_FILE + 5
    text = HEAD + "".join(BUG.format(number) for number in range(count))
    outcome = repair({"a.py": text}, ["a.py"], Options(debug=True))
    assert [finding.fixed for finding in outcome.findings] == [True] * count
    assert len(outcome.applied) == 3
    assert outcome.sources["a.py"] == text.replace("    h[:, 0]", "    h = h.clone()\n    h[:, 0]")


def test_a_batch_leaves_a_finding_whose_first_repair_is_wrong_to_its_own_search():
    aliased = BUG.replace("    h[:, 0]", "    seen = h\n    h[:, 0]").replace("h.sum", "seen.sum")
    plain = "".join(BUG.format(number) for number in range(limits.CROWDED_FILE + 2))
    alone = repair({"a.py": HEAD + aliased.format("_")}, ["a.py"]).sources["a.py"]
    outcome = repair({"a.py": HEAD + aliased.format("_") + plain}, ["a.py"], Options(debug=True))
    assert all(finding.fixed for finding in outcome.findings)
    assert outcome.sources["a.py"].startswith(alone)


CARRIED = """\
layer = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(layer.parameters(), 0.1)
h = torch.zeros(2, 3)
for n in range(100):
    h = layer(h).tanh()
    optimizer.zero_grad()
    h.sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("unsafe_fixes", [False, True])
def test_the_carried_graphs_of_a_crowded_file_share_one_unsafe_fix(unsafe_fixes):
    count = limits.CROWDED_FILE + 1
    text = HEAD + CARRIED * count
    outcome = repair({"a.py": text}, ["a.py"], Options(debug=True, unsafe_fixes=unsafe_fixes))
    assert [finding.fixed for finding in outcome.findings] == [unsafe_fixes] * count
    (fix,) = {finding.fix for finding in outcome.findings}
    assert fix.safety is Safety.UNSAFE
    assert fix.changes[0].after == text.replace(".step()\n", ".step()\n    h = h.detach()\n")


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


def test_a_step_in_a_helper_is_blamed_on_the_call_though_the_backward_pass_is_there_too():
    source = """\
import torch

def update_all(optimizers, losses):
    for optimizer, loss in zip(optimizers, losses):
        optimizer.zero_grad()
        loss.backward(retain_graph=True)
        optimizer.step()

first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (second, first)]
y = second(first(torch.randn(4, 2)))
update_all(optimizers, [y.mean(), y.pow(2).mean()])
"""
    (finding,) = repair({"train.py": source}, ["train.py"]).findings
    assert (finding.place.line, finding.written.line) == (12, 7)
    assert finding.fix is not None
