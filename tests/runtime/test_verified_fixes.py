"""`autofix run` checks its fixes in the user's own program, and applies those that it verifies."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import COMMAND, autofix, git, write

# No seed is set, and `eval` keeps the static analysis from seeing either bug.
UNSEEN = """\
import random, torch
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
squash = eval("".join(["torch.", "tanh"]))
def loss_of(x, step):
    h = squash(net(x))
    first = h[0]
    print(first.sum().item())
    h *= 2
    g = squash(h)
    g.mul_(3)
    {later}
    return g.sum()
for step in range(3):
    optimizer.zero_grad()
    loss_of(torch.randn(2, 3) * random.random(), step).backward()
    optimizer.step()
"""


def run(*options):
    command = [COMMAND, "run", "--format=json", *options, "--", sys.executable, "main.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return json.loads(done.stdout), done.stderr.count("Testing possible fixes on a copy")


def runs_by_itself():
    return subprocess.run([sys.executable, "main.py"], capture_output=True).returncode == 0


def test_one_more_run_checks_all_the_fixes_and_the_patch_is_kept(folder):
    program = UNSEEN.format(later="print(first.shape)")
    Path("main.py").write_text(program)
    report, checks = run()
    assert checks == 1
    assert [each["fix"]["verified"]["steps"] for each in report["findings"]] == [3, 3]
    assert Path("main.py").read_text() == program
    applied = autofix(*report["apply"].split()[1:])
    assert b"Undo:" in applied.stdout
    expected = program.replace("h *= 2", "h = h * 2").replace("g.mul_(3)", "g = g.mul(3)")
    assert Path("main.py").read_text() == expected


ONE_BUG = UNSEEN.replace("g.mul_(3)", "pass")


def test_a_write_that_another_name_sees_stays_in_place(folder):
    program = ONE_BUG.format(later="g = g + first")
    Path("main.py").write_text(program)
    run("--fix")
    cloned = program.replace("    first = h[0]", "    h = h.clone()\n    first = h[0]")
    assert Path("main.py").read_text() in (cloned, program.replace("net(x))", "net(x)).clone()"))


def test_an_exact_run_verifies_nothing_while_a_reader_has_not_run(folder):
    program = ONE_BUG.format(later="if step > 1000:\n        g = g + first")
    Path("main.py").write_text(program)
    (finding,) = run("--fix", "--trials=1")[0]["findings"]
    assert finding["fix"]["effect"].endswith("The test never reached main.py:13.")
    assert Path("main.py").read_text() == program


BACKBONE = """\
from torch import nn
class Backbone(nn.Module):
    def __init__(self, options):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.ReLU(**options))
    def forward(self, x):
        return self.stem(x)
"""
ON_A_PACKAGE = """\
import torch, yaml, zoo
settings = yaml.safe_load(open("model.yaml"))
net = zoo.Backbone(settings["activation"])
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(2):
    optimizer.zero_grad()
    net(torch.randn(2, 3)).sum().backward()
    optimizer.step()
"""


def test_a_packages_layer_is_named_with_its_setting_and_repaired_outside(
    folder, tmp_path_factory, monkeypatch
):
    site = tmp_path_factory.mktemp("site-packages")
    write({site / "zoo.py": BACKBONE.encode(), "main.py": ON_A_PACKAGE.encode()})
    write({"model.yaml": b"activation: {inplace: true}\n"})
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    (finding,) = run("--fix")[0]["findings"]
    assert finding["line"] == 3
    assert finding["written"]["label"].endswith("in `stem.2` (zoo.py:5)")
    assert "`activation.inplace` is `true`" in finding["why"]
    assert finding["fixed"] and runs_by_itself()


REFUSED = """\
import torch
net = torch.nn.Linear(3, 4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
cut = eval("".join(["torch.", "chunk"]))
kept = []
def loss_of(x):
    left, right = cut(net(x), 2, 1)
    kept.append(left.shape)
    left *= 2
    right.tanh_()
    return (left * right).sum()
for _ in range(3):
    optimizer.zero_grad()
    loss_of(torch.randn(2, 3)).backward()
    optimizer.step()
"""


def test_refused_writes_to_views_are_compared_with_a_run_that_allows_them(folder):
    Path("main.py").write_text(REFUSED)
    (finding,) = run("--fix")[0]["findings"]
    assert "the gradients were right" in finding["fix"]["verified"]["how"]
    assert runs_by_itself()


def test_a_write_to_a_weight_has_no_reference_and_is_never_verified(folder):
    program = REFUSED.replace(
        "left *= 2\n    right.tanh_()", "w = net.weight\n    eval('w').mul_(2)"
    )
    Path("main.py").write_text(program)
    (finding,) = run("--fix")[0]["findings"]
    assert (finding["rule"], finding["fixed"]) == ("leaf-write", False)
    assert Path("main.py").read_text() == program


CACHED = """\
import torch
class Slot:
    keys = torch.zeros(3)
class Cache:
    def __init__(self):
        self.layers = [Slot(), Slot()]
net, cache = torch.nn.Linear(3, 3), eval("".join(["Cache", "()"]))
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
def attend(cache):
    for slot in cache.layers:
        slot.keys = net(slot.keys).tanh()
    return sum(slot.keys.sum() for slot in cache.layers)
for _ in range(3):
    optimizer.zero_grad()
    attend(cache).backward()
    optimizer.step()
"""


def test_state_in_each_member_of_a_list_is_detached_after_the_step(folder):
    Path("main.py").write_text(CACHED)
    run("--fix", "--unsafe-fixes")
    cut = "    for layer in cache.layers:\n        layer.keys = layer.keys.detach()\n"
    assert Path("main.py").read_text() == CACHED + cut


ACTOR_AND_CRITIC = """\
import torch
from torch import nn
from zoo import average
actor, critic = nn.Linear(3, 1), nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))
first, second = torch.optim.SGD(critic.parameters(), 0.1), torch.optim.SGD(actor.parameters(), 0.1)
for _ in range(3):
    fit = critic(torch.randn(5, 1)).pow(2).mean()
    gain = -critic(actor(torch.randn(5, 3))).mean()

    first.zero_grad()
    fit.backward()
    first.step()

    second.zero_grad()
    gain.backward()
    second.step()
    average(critic.parameters())
"""


def test_a_run_bears_out_an_edit_that_the_analysis_took_for_a_change(
    folder, tmp_path_factory, monkeypatch
):
    site = tmp_path_factory.mktemp("site-packages")
    write({site / "zoo.py": b"average = list\n", "main.py": ACTOR_AND_CRITIC.encode()})
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    report, checks = run("--fix")
    assert [each["fix"]["verified"]["steps"] for each in report["findings"]] == [6]
    assert checks <= 2 and runs_by_itself()


# `eval` keeps the static analysis from seeing the bug.
TWO_PHASES = """\
import torch
teacher, student = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
def pretrain(steps):
    optimizer = torch.optim.SGD(teacher.parameters(), lr=0.1)
    for _ in range(steps):
        teacher(torch.ones(3)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
pretrain({steps})
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
batches = [torch.randn(3), torch.randn(3)]
label = eval("".join(["lambda x: ", "(teacher(x).tanh(), x)"]))
targets = [label(x) for x in batches]
for epoch in range(3):
    for target, x in targets:
        optimizer.zero_grad()
        (student(x) - target).pow(2).sum().backward()
        optimizer.step()
"""


@pytest.mark.parametrize("steps", [0, 30])
def test_a_guess_that_breaks_or_ends_a_later_phase_is_not_offered(folder, steps):
    program = TWO_PHASES.format(steps=steps)
    Path("main.py").write_text(program)
    (finding,) = run("--fix", "--unsafe-fixes")[0]["findings"]
    assert (finding["rule"], finding["fix"]) == ("graph-reused", None)
    assert Path("main.py").read_text() == program


TWO_WRITES = """\
import torch
body = torch.nn.Sequential(
    torch.nn.Linear(3, 3),
    torch.nn.ReLU(),
)
optimizer = torch.optim.SGD(body.parameters(), lr=0.1)
for x in torch.randn(3, 3):
    h = body(x)
    h *= 2
    h += x
    h.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def test_a_further_write_that_the_same_fix_cures_is_no_bug_of_its_own(folder):
    Path("main.py").write_text(TWO_WRITES)
    assert [each["line"] for each in run()[0]["findings"]] == [9]


REUSED_SCORE = """\
import torch
maker, critic = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
maker_opt, critic_opt = (torch.optim.SGD(each.parameters(), lr=0.5) for each in (maker, critic))
for x in torch.randn(3, 2):
    score = critic(maker(x))
    critic_opt.zero_grad()
    (score - 1).pow(2).sum().backward()
    critic_opt.step()
    maker_opt.zero_grad()
    score.pow(2).sum().backward()
    maker_opt.step()
"""
RIGHT_ORDER = (
    REUSED_SCORE.replace("    critic_opt.step()\n", "")
    .replace("1).pow(2).sum().backward()", "1).pow(2).sum().backward(retain_graph=True)")
    .replace("score.pow(2).sum().backward()", "score.pow(2).sum().backward(inputs=weights)")
    .replace("for x in", "weights = list(maker.parameters())\nfor x in")
    + "    critic_opt.step()\n"
)


def test_the_reference_keeps_the_weights_that_a_freed_graph_has_saved(folder):
    Path("main.py").write_text(REUSED_SCORE)
    git("init", "-q"), git("add", "."), git("commit", "-qm", "start")
    Path("main.py").write_text(RIGHT_ORDER)
    done = autofix("verify", "--against=HEAD", "--", sys.executable, "main.py")
    assert done.stdout.startswith(b"identical"), done.stdout


BANK = """\
import torch
net, table = torch.nn.Linear(3, 3), torch.zeros(4, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for row, x in enumerate(torch.randn(4, 3)):
    z = net(x)
    z /= z.norm()
    loss = (table @ z).logsumexp(0)
    table[row] = z
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def test_bugs_that_share_a_line_keep_their_own_fixes(folder):
    Path("main.py").write_text(BANK)
    fixed = {each["rule"]: each["fixed"] for each in run("--fix")[0]["findings"]}
    assert fixed == {"augmented-assign": True, "indexed-write": True, "stored-graph": False}


def test_a_parameter_that_an_optimizer_lists_twice_is_compared_once(folder):
    twice = "[*body.parameters(), *body.parameters()], lr"
    Path("main.py").write_text(TWO_WRITES.replace("body.parameters(), lr", twice))
    assert autofix("verify", "--", sys.executable, "main.py").stdout.startswith(b"identical")


BARE = """\
import torch
pose = torch.ones(3, requires_grad=True)
optimizer = torch.optim.SGD([pose], lr=0.1)
(pose * 2).sum().backward()
optimizer.step()
float(pose.sum())
"""


def test_a_bare_tensor_keeps_its_name_and_torchs_warning_its_place(folder):
    Path("main.py").write_text(BARE)
    git("init", "-q"), git("add", "."), git("commit", "-qm", "start")
    assert b"main.py:6: UserWarning" in autofix("run", "--", sys.executable, "main.py").stderr
    Path("main.py").write_text(BARE.replace("* 2", "* 3"))
    assert (
        b"different gradients for pose" in autofix("verify", "--", sys.executable, "main.py").stdout
    )


ONE_TERM_KEPT = """\
import torch
net, total = torch.nn.Linear(3, 3), 0
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(5, 3):
    out = net(x).tanh()
    error = out.pow(2).sum()
    optimizer.zero_grad()
    (error + out.sum()).backward()
    optimizer.step()
    total += error
"""


def test_a_run_confirms_the_leak_of_one_term_of_the_loss(folder):
    Path("main.py").write_text(ONE_TERM_KEPT)
    assert [each["rule"] for each in run()[0]["findings"]] == ["graph-leak"]
