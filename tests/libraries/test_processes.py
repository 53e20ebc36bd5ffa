"""Every worker process runs its target, as an integer argument may pick what the worker does."""

from autofix.engine.fixpoint import repair

PROGRAM = """\
import torch, torch.multiprocessing as mp
ACTIVATIONS = [torch.neg, torch.neg, torch.tanh]
def work(net, role):
    h = ACTIVATIONS[role](net(torch.ones(3)))
    h += 1
    h.sum().backward()
if __name__ == "__main__":
    net = torch.nn.Linear(3, 3)
    for role in range(3):
        mp.Process(target=work, args=(net, role)).start()
"""


def test_a_bug_that_only_the_third_worker_has_is_found():
    findings = repair({"main.py": PROGRAM}, ["main.py"]).findings
    assert [(each.rule, each.place.line) for each in findings] == [("augmented-assign", 5)]
