"""Bugs whose witness needs data, options, parts or a schedule that lie far from the fault."""

import pytest
import torch

from autofix.api import fix_source
from autofix.engine.fixpoint import Options, repair

pytestmark = pytest.mark.filterwarnings("ignore")

HEAD = "import numpy as np\nimport torch\nfrom torch import nn\n"


def rules(text, **files):
    sources = {"a.py": HEAD + text, **{f"{name}.py": each for name, each in files.items()}}
    return [each.rule for each in repair(sources, [*sources], Options(seeks_fixes=False)).findings]


def raises(text, **given):
    """Whether the real torch refuses the program."""
    try:
        with torch.enable_grad():
            exec(HEAD + text, {"__name__": "__main__", **given})
    except RuntimeError:
        return True
    return False


def check(bug, clean, rule, **given):
    assert (rules(bug), raises(bug, **given)) == ([rule], True)
    assert (rules(clean), raises(clean, **given)) == ([], False)


def test_a_dictionary_that_is_filled_from_out_of_sight_is_not_empty():
    text = """\
shards = {}
shards.update(read_shards())
heads = [nn.Linear(2, 1) for _ in range(len(shards))]
scores = [head(torch.ones(2)).sum() for head in heads]
np.array([each.detach() for each in scores]), scores[0].detach().numpy()
np.mean(scores)
heads[0](torch.ones(2)).sum().backward()
"""
    clean = text.replace("np.mean(scores)\n", "")
    check(text, clean, "tensor-to-numpy", read_shards=lambda: {"north": 1})


def test_options_that_a_loop_in_another_module_declares_have_their_defaults():
    options = """\
import argparse
parser = argparse.ArgumentParser()
def declare(parser, name, default):
    parser.add_argument(f"--{name}", default=default)
    return parser
for name, default in {"width": 4, "gate": "tanh"}.items():
    parser = declare(parser, name, default)
"""
    text = """\
from options import parser
args = parser.parse_args()
h = getattr(torch, args.gate)(nn.Linear(4, 4)(torch.ones(4)))
h += 1
h.sum().backward()
"""
    assert rules(text, options=options) == ["augmented-assign"]
    assert rules(text, options=options.replace("tanh", "neg")) == []


FALLBACK = """\
net = nn.Linear(2, 2)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
def penalty(h, x):
    assert x.min() < 1 and x.dim() == 1
    return h.sigmoid().sum()
for step in range(100):
    x = torch.full((2,), float(step))
    optimizer.zero_grad()
    h = net(x)
    try:
        extra = penalty(h, x)
    except AssertionError:
        print("no penalty")
    (h.sum() + extra).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('print("no penalty")', "extra = 0"),
        ('print("no penalty")', "continue"),
        ("x.min() < 1 and ", ""),
    ],
)
def test_an_assertion_on_data_may_fail_and_leave_the_last_updates_term(old, new):
    check(FALLBACK, FALLBACK.replace(old, new), "carried-state")


def test_a_handler_for_another_error_does_not_let_an_assertion_fail():
    assert rules(FALLBACK.replace("AssertionError", "KeyError")) == []


def test_what_an_optimizers_group_lists_is_a_parameter():
    text = """\
points = load()
optimizer = torch.optim.SGD([{"params": [points]}], 0.1)
size = points.exp()
size += 1
size.sum().backward()
optimizer.step()
"""
    clean = text.replace(".exp()", ".neg()")
    check(text, clean, "augmented-assign", load=lambda: torch.nn.Parameter(torch.ones(2)))


SCALES = """\
def rescaled(batch):
    copy = batch.clone()
    for plane, factor in zip(copy[0], [2, 3]):
        plane.mul_(factor)
    return copy
"""
TEST = """\
import torch
from a import rescaled
def test_it_keeps_the_sign():
    result = rescaled(torch.ones(1, 2, 2, requires_grad=True))
    assert result.min() > 0
"""


def test_a_test_needs_no_backward_pass_to_show_a_refused_write():
    for test, expected in (TEST, ["view-write"]), (TEST.replace("True", "False"), []):
        assert rules(SCALES, test_a=test) == expected
        together = SCALES + test.replace("from a import rescaled", "") + "test_it_keeps_the_sign()"
        assert raises(together) == bool(expected)


def test_a_fix_keeps_what_a_test_asserts_of():
    sources = {"a.py": SCALES, "test_a.py": TEST}
    (finding,) = repair(sources, [*sources]).findings
    assert finding.fix.summary == "Index `copy[0]` instead of iterating over it."


FUNCTIONS = """\
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v):
        ctx.save_for_backward(v)
        return v * v
    @staticmethod
    def backward(ctx, g):
        return 2 * g * ctx.saved_tensors[0]
class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v):
        ctx.save_for_backward(v)
        return v * v * v
    @staticmethod
    def backward(ctx, g):
        (v,) = ctx.saved_tensors
        v.pow_(2)
        return 3 * g * v
"""


@pytest.mark.parametrize("total", ["first + second", "second + first"])
def test_the_later_of_two_custom_functions_runs_its_backward_first(total):
    text = FUNCTIONS + (
        "h = nn.Linear(2, 2)(torch.ones(2))\n"
        "first, second = {}.apply(h), {}.apply(h)\n"
        f"({total}).sum().backward()\n"
    )
    check(text.format("Square", "Cube"), text.format("Cube", "Square"), "inplace-method")


SCHEDULED = f"""\
from megatron.core.pipeline_parallel import get_forward_backward_func
{FUNCTIONS}
def cubed(h):
    return Cube.apply(h)
def train(model, batches, learns_cube=False):
    def loss_of(h):
        loss = Square.apply(h).sum()
        with torch.set_grad_enabled(learns_cube):
            extra = cubed(h).sum()
        return loss + extra, {{}}
    def step(batches, model):
        return model(next(batches)).view(-1), loss_of
    get_forward_backward_func()(
        forward_step_func=step, data_iterator=batches, model=model, forward_only=False
    )
"""


def test_megatrons_schedule_backpropagates_the_loss_with_what_an_option_turns_on():
    assert rules(SCHEDULED) == ["inplace-method"]
    assert rules(SCHEDULED.replace("forward_only=False", "forward_only=True")) == []


def test_a_member_that_is_stored_at_an_unknown_position_is_read_by_a_later_loop():
    text = """\
h = nn.Linear(2, 2)(torch.ones(2)).exp()
parts = [torch.zeros(2) for _ in range(world_size())]
parts[rank()] = h
total = torch.zeros(2)
for n in range(world_size()):
    total = total + parts[n]
h += 1
total.sum().backward()
"""
    clean = text.replace("] = h", "] = h.detach().clone().requires_grad_()")
    check(text, clean, "augmented-assign", world_size=lambda: 2, rank=lambda: 0)


def test_a_part_that_a_second_method_builds_from_a_class_of_the_file_is_there():
    text = """\
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(2, 2)
    def forward(self, x):
        return self.inner(x).tanh()
class Host(nn.Module):
    def attach(self):
        self.gate = Gate()
    def forward(self, x):
        h = self.gate(x)
        h += x
        return h
"""
    use = "host = Host()\nhost.attach()\nhost(torch.ones(2)).sum().backward()\n"
    for program, expected in (text, ["augmented-assign"]), (text.replace(".tanh()", ""), []):
        assert (rules(program), raises(program + use)) == (expected, bool(expected))


def test_a_replay_memory_gives_up_its_oldest_entries_in_every_update():
    program = f"""{HEAD}
encoder, head, memory = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), nn.Linear(3, 1), []
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], 0.1)
for episode in torch.rand(9, 4, 3):
    for seen in episode:
        memory.append((encoder(seen), 1.0))
    rows = [memory[n][0] for n in np.random.choice(len(memory), 8)]
    optimizer.zero_grad()
    head(torch.stack(rows)).sum().backward()
    optimizer.step()
"""
    assert [each.rule for each in fix_source(program)[1]] == ["stored-graph"]
