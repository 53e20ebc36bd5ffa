"""Values that pass through a partial, a checkpoint, a record, a loop over rows or a named view.

Each program has a harmless form, whose natural fix must be safe, and forms in which that fix does
harm. Real torch judges both. The marks on the lines are those of `test_wrong_fixes.py`.
"""

import contextlib
import re
from textwrap import dedent
from uuid import uuid4

import pytest
from golden_support.runner import Runner
from proving import trial_of

from autofix import api
from autofix.proof.prover import doubt_of

PRELUDE = """import json
import torch
from collections import namedtuple
from functools import partial
from typing import NamedTuple
from torch import nn
from torch.optim import SGD
from torch.optim.swa_utils import AveragedModel
from torch.utils.checkpoint import checkpoint
net, head, x, kept = nn.Linear(3, 3), nn.Linear(3, 3), torch.randn(3, 3), []
opt, head_opt = SGD(net.parameters(), lr=0.1), SGD(head.parameters(), lr=0.1)
"""


def program(*parts):
    return "".join(dedent(each).strip("\n") + "\n" for each in parts)


def doubled(start, shown="x"):
    """The start sets `h`, which is then written."""
    end = f"- h *= 2\n+ h = h * 2\nh.sum().backward()\nopt.step()\nprint({shown}.sum().item())"
    return program(start, end)


KEEPER = """
class Keeper(nn.Module):
    def forward(self, v):
        kept.append(v)
        return v
"""
BLOCK = """
class Block(nn.Module):
    def __init__(self, {parameter}):
        super().__init__()
        self.body = nn.Sequential(nn.Sigmoid(), {made})
    def forward(self, v):
        return self.body(v)
"""
NAMED = BLOCK.format(parameter="act=nn.Identity", made="act()")
PACKED = BLOCK.format(parameter="**options", made="options.get('act', nn.Identity)()")
CHECKPOINTED = """
def block(v, log=None):
    {body}
    return head(v)
h = net(x)
- h += checkpoint(block, h, use_reentrant=False{more})
+ h = h + checkpoint(block, h, use_reentrant=False{more})
h.sum().backward()
opt.step()
print(sum(each.sum().item() for each in kept[:1]))
"""
WRAPPED = "body = {body}\nfor _ in range(2):\n    body = nn.Sequential(body, nn.Identity())\n"
SPREAD = """
def pick(first, second, third=None):
    return {returned}
old = net(x).sigmoid()
h = pick({arguments})
"""


def replayed(stored, columns, record='Step = namedtuple("Step", "state action")'):
    """Only the pass through `states` feeds the step of `opt`, so no action may be among them."""
    return program(
        record,
        f"""
        def remember(*fields):
            kept.append({stored})
        for step in range(3):
            action = net(net(x).tanh())
            - remember(x, action)
            + remember(x, action.detach())
            {columns}
            head_opt.zero_grad()
            head(torch.stack(actions)).mean().backward()
            head_opt.step()
            opt.zero_grad()
            net(torch.stack(states)).pow(2).mean().backward()
            opt.step()
        """,
    )


BY_NAME = "batch = Step(*zip(*kept)); states, actions = batch.state, batch.action"
TYPED = "class Step(NamedTuple):\n    state: torch.Tensor\n    action: torch.Tensor"


def iterated(header, meant, start="pass", shown="x"):
    """`meant` indexes the rows, which may then be written."""
    return program(
        f"""
        {start}
        total = 0
        - for {header}:
        + for {header}:
            + row = row.clone()
        = {meant[0]}
        = for n in range(2):
            = row = rows[n]
            row[0] = row[0] + 1
            total = total + row.sum() + {meant[1]}
        total.backward()
        opt.step()
        print(total.item(), {shown}.sum().item())
        """
    )


STACK = "torch.stack([net(x), net(-x)])"


def biased(meant, end):
    return program(
        f"""
        rows = net.bias.view(3, 1)
        - rows[0] += 2.0
        + with torch.no_grad():
        +     rows[0] += 2.0
        = {meant}
        {end}
        opt = SGD(net.parameters(), lr=0.1)
        net(x).pow(2).sum().backward()
        opt.step()
        """
    )


def averaged(made, between="pass", shown="x"):
    return program(
        f"""
        def mix(mean, new, count):
            return mean + new * torch.rand(())
        teacher = AveragedModel({made})
        for step in range(3):
            loss = teacher(net(x)).sum()
            - teacher.update_parameters(net)
            {between}
            opt.zero_grad()
            loss.backward()
            + teacher.update_parameters(net)
            opt.step()
        print(teacher(x).sum().item(), {shown}.sum().item())
        """
    )


def multiplied(body, cast=".double()"):
    return program(
        f"""
        def spread(v, wide):
            {body}
        table = torch.tensor(json.loads("[[1.0, 0, 0], [0, 1, 0], [0, 0, 1]]")){cast}
        h = net(x).relu()
        - h += spread(head(x), table)
        + h = h + spread(head(x), table)
        h.sum().backward()
        opt.step()
        print(h.dtype)
        """
    )


HARMLESS = {
    "a checkpoint that only reads": CHECKPOINTED.format(body="pass", more=""),
    "a Sequential around its own old value": doubled(
        WRAPPED.format(body="nn.Sigmoid()") + "h = body(net(x))"
    ),
    "a partial of a class": doubled(NAMED + "h = partial(Block, act=nn.Flatten)()(net(x))"),
    "a partial of a layer that works in place": doubled(
        "act = partial(nn.ReLU, inplace=True)\nh = act()(net(x))"
    ),
    "an argument after a spread": doubled(
        SPREAD.format(returned="third", arguments="*[old] * 2, net(x).sigmoid()"), "old"
    ),
    "the columns of named tuples": replayed("Step(*fields)", BY_NAME),
    "the columns of typed tuples": replayed("Step(*fields)", BY_NAME, TYPED),
    "the columns of plain tuples": replayed("fields", "states, actions = zip(*kept)"),
    "the rows of a new tensor": iterated(f"row in {STACK}", (f"rows = {STACK}", "0")),
    "numbered rows": iterated(f"n, row in enumerate({STACK})", (f"rows = {STACK}", "n")),
    "zipped rows": iterated(f"row, n in zip({STACK}, range(2))", (f"rows = {STACK}", "n")),
    "a view of a bias": biased("net.bias.data[0] += 2.0", "pass"),
    "a view that becomes the bias": biased(
        "net.bias.data[0] += 2.0", "net.bias = nn.Parameter(rows.view(-1))"
    ),
    "an averaged model": averaged("net"),
    "a factor of a product": multiplied(
        "degree = wide.sum(1); return torch.matmul(wide, v) / degree", ""
    ),
}

HARMFUL = {
    "a checkpoint that keeps its input": CHECKPOINTED.format(body="kept.append(v)", more=""),
    "a checkpoint that is given a list": CHECKPOINTED.format(
        body="log.append(v)", more=", log=kept"
    ),
    "a keeper deep in a Sequential": doubled(
        KEEPER + WRAPPED.format(body="Keeper()") + "h = body(net(x).sigmoid())", "kept[0]"
    ),
    "a Sequential that passes its input on": doubled(
        WRAPPED.format(body="nn.Identity()") + "old = net(x).sigmoid()\nh = body(old)", "old"
    ),
    "a partial binds a keeper": doubled(
        KEEPER + NAMED + "h = partial(Block, act=Keeper)()(net(x))", "kept[0]"
    ),
    "a partial binds a keeper to **options": doubled(
        KEEPER + PACKED + "h = partial(Block, act=Keeper)()(net(x))", "kept[0]"
    ),
    "a partial spreads a keeper": doubled(
        KEEPER + NAMED + "given = {'act': Keeper}\nh = partial(Block, **given)()(net(x))", "kept[0]"
    ),
    "a partial binds a keeper by position": doubled(
        KEEPER + NAMED + "h = partial(Block, Keeper)()(net(x))", "kept[0]"
    ),
    "a partial of a partial": doubled(
        KEEPER + NAMED + "h = partial(partial(Block, act=Keeper))()(net(x))", "kept[0]"
    ),
    "a partial's layer returns its input": doubled(
        "old = net(x)\nh = partial(nn.ReLU, inplace=True)()(old)", "old"
    ),
    "a partial binds the tensor that is returned": doubled(
        "def same(v=None):\n    return v\nget = partial(same, v=net(x).sigmoid())\nh = get()",
        "get()",
    ),
    "a partial binds the tensor that is written": """
        def double(v=None):
            - v *= 2
            + v = v * 2
            return v
        old = net(x).sigmoid()
        partial(double, v=old)().sum().backward()
        print(old.sum().item())
    """,
    "a partial is called with a tensor that is still in use": """
        def scale(v, by):
            - v *= by
            + v = v * by
            return v
        scale(net(x).sigmoid(), 3).sum().backward()
        old = net(x).sigmoid()
        partial(scale, by=2)(old)
        print(old.sum().item())
    """,
    "a partial fills a list of layers": doubled(
        KEEPER
        + "def fill(layers):\n    layers.append(Keeper())\nlayers = [nn.Sigmoid()]\n"
        + "partial(fill, layers=layers)()\nh = nn.Sequential(*layers)(net(x))",
        "kept[0]",
    ),
    "a spread that reaches the parameter": doubled(
        SPREAD.format(returned="second", arguments="*[old] * 2, net(x).sigmoid()"), "old"
    ),
    "a short spread": doubled(SPREAD.format(returned="second", arguments="*[x] * 1, old"), "old"),
    "fields that are named in another order": replayed(
        "Step(*fields)", BY_NAME, 'Step = namedtuple("Step", "action state")'
    ),
    "fields that are given by keyword": replayed(
        "Step(action=fields[0], state=fields[1])", BY_NAME
    ),
    "fields that are reversed": replayed("Step(*fields[::-1])", BY_NAME),
    "fields after another argument": replayed(
        "Step(x, *fields)", BY_NAME, 'Step = namedtuple("Step", "extra action state")'
    ),
    "fields after another spread": replayed(
        "Step(*[x] * 1, *fields)", BY_NAME, 'Step = namedtuple("Step", "extra action state")'
    ),
    "columns that have lost the first": replayed(
        "fields + fields",
        "rest = zip(*kept); next(rest); states, actions, _ = rest",
    ),
    "columns that are kept": replayed(
        "(x, fields[1], x)", "rest = zip(*kept); next(rest); states, actions = rest"
    ),
    "rows of a tensor that is used again": iterated(
        "row in rows", ("pass", "0"), f"rows = {STACK}", "rows"
    ),
    "rows that share their memory": iterated(
        "row in net(x).expand(2, 3, 3)", ("rows = [net(x)] * 2", "0")
    ),
    "rearranged rows that share their memory": iterated(
        "row in net(x).expand(2, 3, 3).transpose(1, 2)", ("rows = [net(x).t()] * 2", "0")
    ),
    "rows that come round again": iterated(
        "row, other in zip(rows, rows[1:].expand(2, 3, 3))",
        ("other = rows[1]", "other.sum()"),
        f"rows = {STACK}",
    ),
    "a view that is read as a new value": biased(
        "rows = rows.clone(); rows[0] += 2.0", "print(rows.sum().item())"
    ),
    "a view that is backpropagated": biased(
        "rows = rows.clone(); rows[0] += 2.0", "rows.pow(2).sum().backward()"
    ),
    "a view that becomes another's bias": biased(
        "rows = rows.clone(); rows[0] += 2.0", "head.bias = nn.Parameter(rows.view(-1))"
    ),
    "an average that is read before the pass": averaged(
        "net", "old = teacher.module.weight * 1", "old"
    ),
    "an average that draws random numbers": averaged(
        "net, avg_fn=mix", "noise = torch.rand(3)", "noise"
    ),
    "a product of two wide factors": multiplied(
        "other = wide * 2; return torch.matmul(wide, other) + v"
    ),
    "a factor that was cast": multiplied(
        "degree = wide.sum(1); wide = wide.float(); return torch.matmul(wide, v) / degree"
    ),
    "a product that does not run": multiplied("return torch.matmul(wide, v) if kept else wide * v"),
    "a product whose error is caught": multiplied(
        "try: degree = wide.sum(1); torch.matmul(wide, v)\n            except RuntimeError: pass"
        "\n            return degree * v"
    ),
    "a product that is tried beside a wide term": multiplied(
        "more = wide + 1; return torch.matmul(v, more.float()) + more"
    ),
}


def version(text, mark):
    """With "=", the lines that say what the program means, or else the program."""
    rows = re.findall(r"( *)(?:([-+=]) )?(.*\n)", program(text))
    wanted = mark if any(each == mark for _, each, _ in rows) or mark != "=" else "-"
    return PRELUDE + "".join(indent + rest for indent, each, rest in rows if each in ("", wanted))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def run_program(source, mode="plain"):
        project = tmp_path_factory.mktemp(uuid4().hex)
        (project / "main.py").write_text(source)
        return runner.run(project, mode)

    with contextlib.closing(Runner()) as runner:
        yield run_program


@pytest.mark.parametrize("text", HARMLESS.values(), ids=HARMLESS)
def test_the_natural_fix_is_safe(run, text):
    fixed, findings = api.fix_source(version(text, "-"))
    assert fixed == version(text, "+"), [each.fix and each.fix.effect for each in findings]
    assert run(fixed).difference(run(version(text, "="), "reference")) is None


@pytest.mark.parametrize("text", HARMFUL.values(), ids=HARMFUL)
def test_a_harmful_fix_is_not_safe(run, text):
    right = run(version(text, "="), "reference")
    assert right.error is None
    assert run(version(text, "+")).difference(right), "the repair does no harm"
    marked = re.sub(r"(?m)^ *= .*\n", "", "# alone\n" + PRELUDE + program(text))
    doubt = doubt_of(trial_of(marked))
    assert doubt and "caller or branch" not in doubt
    fixed, _ = api.fix_source(version(text, "-"))
    assert fixed == version(text, "-") or run(fixed).difference(right) is None, fixed


@pytest.mark.parametrize(("listed", "is_needed"), [("head", False), ("net", True)])
def test_a_pass_with_inputs_needs_only_the_graph_that_leads_to_them(run, listed, is_needed):
    text = program(
        f"""
        z = net(x).tanh()
        - z.sum().backward(retain_graph=True)
        + z.sum().backward()
        head(z).sum().backward(inputs=list({listed}.parameters()))
        x.requires_grad_().exp().mul_(2).sum().backward()
        """
    )
    # The last line gives the trial a bug to start from.
    assert (doubt_of(trial_of("# alone\n" + PRELUDE + text)) is not None) is is_needed
    error = run(version(text, "+")).error
    assert ("second time" in error) is is_needed
