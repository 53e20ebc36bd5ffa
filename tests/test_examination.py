"""What the search did not decide is counted, listed, and left to `--thorough`."""

import json

from command_line import autofix

from autofix import limits
from autofix.engine.fixpoint import Options, repair

BLIND = """\
import torch, vendor
class Net(torch.nn.Module):
    def forward(self, x):
        h = x * 2
        h += 1
        return h
def update(optimizer, loss):
    loss.backward()
    optimizer.step()
"""


def test_no_bugs_does_not_stand_alone_when_a_step_is_undecided(folder):
    (folder / "a.py").write_text(BLIND)
    said = autofix("--dry-run", ".").stderr.decode()
    assert "found no bugs" in said
    assert "decided: 1 of 2. A bug may hide in the rest." in said


def test_json_and_statistics_give_the_place_and_the_reason(folder):
    (folder / "a.py").write_text(BLIND)
    report = json.loads(autofix("--dry-run", "--format", "json", ".").stdout)
    reason = "the optimizer's parameters are not known"
    assert [(e["path"], e["line"], e["reason"]) for e in report["unexamined"]] == [
        ("a.py", 9, reason)
    ]
    listed = autofix("--dry-run", "--statistics", ".").stderr.decode()
    assert "a.py:9" in listed and reason in listed


def test_thorough_runs_the_callers_that_a_limit_left_out():
    harmless = "".join(
        f"class A{n:02}(torch.nn.Module):\n    def forward(self, x):\n        return bump(x * 2)\n"
        for n in range(limits.CALLERS_OF_A_WRITE + 4)
    )
    faulty = "class Z(torch.nn.Module):\n    def forward(self, x):\n        return bump(x.exp())\n"
    sources = {
        "a.py": f"import torch\ndef bump(t):\n    t.add_(1)\n    return t\n{harmless}{faulty}"
    }
    usual, thorough = (repair(sources, ["a.py"], Options(thorough=on)) for on in (False, True))
    assert [each.reason for each in usual.examination.unexamined] == [
        "it has more callers than were run"
    ]
    assert [each.place.line for each in thorough.findings] == [3]
    assert not thorough.examination.unexamined
