"""On generated programs, autofix agrees with torch.

For more: python -m tests.differential COUNT [--seed N] [--wide | --gradients] [--out FOLDER]
With --wide, every failing program is saved with its safe diff, and all cores are used.
"""

from __future__ import annotations

import pytest
from differential import gradients
from differential.generator import sample
from differential.judge import Tally, survey
from differential.wide.generator import sample as wide_sample
from differential.wide.harm import Baseline
from differential.wide.judge import Tally as WideTally
from differential.wide.judge import survey as wide_survey
from differential.wide.report import counts, failures
from differential.wide.script import WideProgram

from autofix.rule import detects, load_rules

PROGRAMS = 250
WIDE_PROGRAMS = 300
# The prover is known to harm the wide programs with these numbers.
KNOWN_HARMS: list[int] = []
UNREACHABLE = {"removed-argument"}  # a TypeError, so no valid program has it
UNREACHABLE |= {rule.name for rule in load_rules() if rule.needs_run}
# Under coverage these take three times as long.
pytestmark = pytest.mark.no_cover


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
    assert (
        set(tally.rules)
        == {rule.name for rule in load_rules() if not (detects(rule) or rule.words)} - UNREACHABLE
    )


ALIASED = """\
import torch
net = torch.nn.Linear(4, 4)
opt = torch.optim.SGD(net.parameters(), 0.1)
h = net(torch.randn(4, 4)).sigmoid()
row = h[0]
h *= 2
(h.sum() + row.sum()).backward()
opt.step()
"""


@pytest.mark.parametrize(
    ("old", "new", "harm"),
    [
        pytest.param("sigmoid()", "sigmoid().clone()", None, id="right"),
        pytest.param("row = h[0]", "row = h[0, :]", None, id="fault left in place"),
        pytest.param("h *= 2", "h = h * 2", "other gradients", id="alias lost"),
        pytest.param("h *= 2", "h = h.copy()", "fails in a new way", id="broken"),
        pytest.param(
            "sigmoid()", "sigmoid().clone(); torch.rand(1)", "other random state", id="extra draw"
        ),
        pytest.param(
            "h *= 2", "h *= 2; h.numpy()", "fails in a new way", id="another autograd error"
        ),
    ],
)
def test_harm_is_told_from_a_right_fix(old: str, new: str, harm: str | None) -> None:
    found = Baseline(WideProgram(ALIASED, ALIASED)).harm(ALIASED.replace(old, new))
    assert (found and found.kind) == harm


UNTRACKED = """\
import torch
net = torch.nn.Linear(4, 4)
opt = torch.optim.SGD(net.parameters(), 0.1)
h = net(net(torch.randn(4, 4))).tanh()
h *= 2
loss = h.sum()
print(1)
print(2)
loss.backward()
net.weight.data.mul_(2)
opt.step()
"""


@pytest.mark.parametrize(
    ("first", "second", "is_harm"),
    [("print(1)", "print(2)", False), ("loss.backward()", "net.weight.data.mul_(2)", True)],
)
def test_log_lines_may_swap_but_an_untracked_write_may_not(
    first: str, second: str, is_harm: bool
) -> None:
    patched = UNTRACKED.replace("h *= 2", "h = h * 2")
    patched = patched.replace(f"{first}\n{second}", f"{second}\n{first}")
    assert bool(Baseline(WideProgram(UNTRACKED, UNTRACKED)).harm(patched)) == is_harm


def test_wide_programs_are_valid_and_mostly_faulty() -> None:
    baselines = [Baseline(program) for program in wide_sample(100)]
    assert sum(each.invalidity is not None for each in baselines) <= 3
    assert sum(each.before.error is not None for each in baselines) >= 75


@pytest.fixture(scope="module")
def wide_tally() -> WideTally:
    programs = enumerate(wide_sample(WIDE_PROGRAMS))
    return wide_survey(program for number, program in programs if number not in KNOWN_HARMS)


@pytest.mark.xfail(strict=False, reason="listed in KNOWN_HARMS")
@pytest.mark.parametrize("number", KNOWN_HARMS)
def test_no_safe_fix_harms_a_program_that_is_set_aside(number: int) -> None:
    assert not wide_survey(wide_sample(1, start=number)).groups


def test_no_safe_fix_harms_a_wide_program(wide_tally: WideTally) -> None:
    if wide_tally.groups:
        pytest.fail(f"{failures(wide_tally)}\n{counts(wide_tally)}", pytrace=False)


def test_many_wide_programs_get_a_safe_fix(wide_tally: WideTally) -> None:
    """Offering no fix at all would do no harm either."""
    assert wide_tally.patched >= WIDE_PROGRAMS * 0.35, counts(wide_tally)


def test_the_rules_on_lost_gradients_agree_with_torch() -> None:
    tally = gradients.survey(gradients.sample(80))
    assert not tally.wrong, tally.wrong[0]
    assert tally.found == tally.faults and min(map(tally.faults.get, gradients.RULES)) >= 20
    assert tally.repaired == tally.faulty < tally.programs
