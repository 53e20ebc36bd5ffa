"""What the search did not decide is counted, listed, and left to `--thorough`."""

import json

from command_line import BUG, autofix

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
    said = autofix("--dry-run", "--verbose", ".").stderr.decode()
    assert "found no bugs" in said and "There may be bugs" in said
    assert "optimizer steps: 1 harmless, 1 undecided" in said


def test_a_write_whose_finding_is_ignored_is_not_called_harmless(folder):
    (folder / "a.py").write_bytes(BUG.replace(b"] = 0", b"] = 0  # autofix: ignore"))
    assert autofix("--check", ".").stdout == b"Checked 1 file and found no bugs.\n"


def test_json_and_statistics_give_the_place_and_the_reason(folder):
    (folder / "a.py").write_text(BLIND)
    report = json.loads(autofix("--dry-run", "--format", "json", ".").stdout)
    reason = (
        "this step may change weights that a backward pass still needs; "
        "the optimizer's parameters are not known"
    )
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
        "this line writes to an argument; its function has too many callers to check them all"
    ]
    assert [each.place.line for each in thorough.findings] == [3]
    assert not thorough.examination.unexamined


def test_a_run_that_finds_nothing_leaves_the_write_listed():
    text = """\
import torch
def bump(t):
    t.add_(1)
    return t
bump(torch.nn.Linear(2, 2)(torch.ones(2))).sum().backward()
"""
    outcome = repair({"a.py": text}, ["a.py"], Options())
    assert not outcome.findings
    assert outcome.examination.decided == 0
    [left] = outcome.examination.unexamined
    assert (
        left.reason
        == "this line writes to an argument; autofix saw no bug here, but cannot rule one out"
    )


def test_with_no_finding_the_likeliest_suspects_come_first(folder):
    (folder / "a.py").write_text("""\
import torch
def count(seen, key):
    seen[key] += 1
def shift(t):
    t += 1
def gate(x):
    g = torch.sigmoid(x)
    g *= 2
    return g
""")
    said = autofix("--dry-run", ".").stderr.decode()
    assert (
        "look first at:\n  a.py:8: this line writes to a tensor that the line above has saved"
        in said
    )
    assert "a.py:3" not in said
    assert "autofix run -- python SCRIPT" in said


def test_a_save_and_a_write_under_different_options_are_brought_together():
    others = "".join(f"        if self.cfg.o{n}:\n            return x\n" for n in range(3))
    text = f"""\
import torch
class Net(torch.nn.Module):
    def forward(self, x):
        h = x * 2
        if self.cfg.mode == "gated":
            h = h.exp()
        elif self.cfg.mode == "plain":
            h = h + 1
        if not self.cfg.kept:
            h += 1
            return h
{others}        return h
"""
    assert [each.place.line for each in repair({"a.py": text}, ["a.py"], Options()).findings] == [
        10
    ]
