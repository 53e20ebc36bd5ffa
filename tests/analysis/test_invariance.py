"""How a program is spelt changes no finding."""

import ast
import builtins
import random

import pytest
import torch
from golden_support.cases import load_cases

from autofix import api
from autofix.engine.driver import Driver
from autofix.index.project import Project

PROTOCOL = {
    *("forward", "backward", "step", "zero_grad", "train", "eval", "fit", "setup", "setup_context"),
    *("training_step", "validation_step", "configure_optimizers", "compute_loss", "sample"),
}
MISLEADING = ("init", "reset", "loss", "evaluate", "no_grad", "main", "docstring", "count")
MISLEADING_VARIABLES = (
    *("half", "double", "amp", "fp16", "info_clip", "grade", "version", "torch_side", "device"),
    *("accelerate", "compile", "checkpoint", "inference", "loss", "optimizer", "state", "data"),
)


def findings(sources):
    witnesses = Driver(Project(sources), debug=True).analyse(list(sources)).witnesses
    hazards = [each.hazard for each in witnesses if not each.hazard.is_latent]
    return sorted({(each.kind, str(each.write), each.saver, each.writer) for each in hazards})


def renamed(trees, dice):
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    strings = {node.value for node in nodes if isinstance(node, ast.Constant)}
    taken = {*dir(torch.Tensor), *dir(torch.nn.Module), *dir(torch), *dir(list), *dir(dict)}
    taken |= {*PROTOCOL, *strings, *(path.removesuffix(".py") for path in trees)}
    free = sorted(name for name in own - taken if not name.startswith(("__", "on_", "test_")))
    names = {name: f"{dice.choice(MISLEADING)}_{number}" for number, name in enumerate(free)}
    for node in nodes:
        for field in ("id", "attr", "name", "arg"):
            if getattr(node, field, None) in names:
                setattr(node, field, names[getattr(node, field)])


def with_variables_renamed(trees, dice):
    """All variables and arguments but those that something also reaches by another route."""
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    taken = {"self", "cls", "labels", *dir(builtins)}
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            fields = (each for each in node.body if isinstance(each, (ast.Assign, ast.AnnAssign)))
            taken |= {getattr(part, "id", "") for each in fields for part in ast.walk(each)}
        if isinstance(node, ast.keyword):
            taken.add(node.arg)
        taken |= {getattr(node, field, None) for field in ("name", "asname", "attr")}
        taken |= {*node.names} if isinstance(node, (ast.Global, ast.Nonlocal)) else set()
        taken |= {node.value} if isinstance(node, ast.Constant) else set()
    free = sorted(own - taken)
    spelt = {getattr(node, "id", None) for node in nodes} | own | taken
    words = [each for each in MISLEADING_VARIABLES if each not in spelt]
    words += [f"{dice.choice(MISLEADING_VARIABLES)}_{n}" for n in range(len(free) - len(words))]
    names = dict(zip(free, dice.sample(words, len(free)), strict=True))
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = names.get(node.arg, node.arg)


def with_helper_moved(trees, dice):
    """One function that needs nothing of its file but the imports gets a file of its own."""
    for tree in list(trees.values()):
        imports = [each for each in tree.body if isinstance(each, (ast.Import, ast.ImportFrom))]
        bound = {getattr(each, "name", "") for each in tree.body}
        for statement in (
            s for s in tree.body if not isinstance(s, (ast.FunctionDef, ast.ClassDef))
        ):
            bound |= {
                n.id
                for n in ast.walk(statement)
                if type(getattr(n, "ctx", 0)) is ast.Store and isinstance(n, ast.Name)
            }
        helpers = [
            each
            for each in tree.body
            if isinstance(each, ast.FunctionDef)
            if bound.isdisjoint(n.id for n in ast.walk(each) if isinstance(n, ast.Name))
        ]
        if helpers and not any(getattr(each, "level", 0) for each in imports):
            helper = dice.choice(helpers)
            moved = ast.parse(f"from moved_here import {helper.name}").body[0]
            tree.body[tree.body.index(helper)] = moved
            trees["moved_here.py"] = ast.Module([*imports, helper], [])
            return


def with_noise(tree, dice):
    """Comments that look like code, and parentheses around assigned values."""
    text = ast.unparse(tree)
    lines = text.split("\n")
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, (ast.Assign, ast.AugAssign)) and node.lineno == node.end_lineno:
            line, start = lines[node.lineno - 1].encode(), node.value.col_offset
            comment = dice.choice(["", "  # x += 1", "  # loss.backward()", "  # no_grad"])
            lines[node.lineno - 1] = f"{line[:start].decode()}({line[start:].decode()}){comment}"
    return "\n".join(lines) + "\n"


def parsed(case):
    try:
        return {path: ast.parse(text) for path, text in case.sources().items()}
    except (SyntaxError, UnicodeError):
        return {}


CASES = [each for each in load_cases() if parsed(each)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_names_comments_and_files_do_not_matter(case):
    expected = findings(case.sources())
    for seed in range(2):
        dice, trees = random.Random(f"{case.name} {seed}"), parsed(case)
        renamed(trees, dice)
        with_variables_renamed(trees, dice)
        with_helper_moved(trees, dice)
        sources = {path: with_noise(tree, dice) for path, tree in trees.items()}
        assert findings(sources) == expected


def verdicts(text):
    """Each finding, whether its fix is safe, and whether that clones or turns gradients off."""
    fixed, found = api.fix_source(text, unsafe_fixes=True)
    each = [(f.rule, f.place.line, f.fix and f.fix.safety) for f in found]
    return sorted(each, key=str), fixed.count(".clone()"), fixed.count("no_grad()")


SCRIPTS = [each for each in CASES if len(each.sources()) == 1 and each.fix != "none"]


@pytest.mark.parametrize("case", SCRIPTS[::8], ids=lambda case: case.name)
def test_the_names_of_variables_change_no_fix(case):
    trees = parsed(case)
    [tree] = trees.values()
    expected = verdicts(ast.unparse(tree))
    with_variables_renamed(trees, random.Random(case.name))
    assert verdicts(ast.unparse(tree)) == expected


PRELUDE = """\
import math
import torch
from torch import nn
net, x = nn.Linear(3, 3), torch.randn(4, 3)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
"""
LATE_CLIP = """
NAME = LIMIT
for step in range(5):
    opt.zero_grad()
    net(x).sum().backward()
    opt.step()
    nn.utils.clip_grad_norm_(net.parameters(), NAME)
"""
NOISY_WEIGHT = """
NAME = torch.randn(3, 3)
w = net.weight
w += NAME
y = x @ w
y.sum().backward()
"""
RESIDUAL = """
NAME = nn.Linear(3, 3)
h = torch.relu(NAME(x))
h += net(x)
h.sum().backward()
"""
OLD_IDIOM = """
NAME = TEST
loss = net(x).sum()
if NAME:
    print(loss.data[0])
"""
MOVED_PARAMETER = """
NAME = TARGET
net.cuda()
gain = nn.Parameter(torch.ones(3)).to(NAME)
torch.optim.SGD([gain], lr=0.1)
(net(x) * gain).sum().backward()
"""
ON_A_GPU = "torch.device('cuda')"


@pytest.mark.parametrize(
    ("program", "name", "rules"),
    [
        (LATE_CLIP.replace("LIMIT", "1.0"), "info_clip", ["update-order"]),
        (LATE_CLIP.replace("LIMIT", "float('inf')"), "inf", []),
        (LATE_CLIP.replace("LIMIT", "math.inf"), "inf", []),
        (LATE_CLIP.replace("LIMIT", "torch.inf"), "inf", []),
        (NOISY_WEIGHT, "grade", ["leaf-write"]),
        (RESIDUAL, "half", ["augmented-assign"]),
        (OLD_IDIOM.replace("TEST", "True"), "conversion", ["scalar-index"]),
        (OLD_IDIOM.replace("TEST", "torch.__version__ < '0.4'"), "old_version", []),
        (MOVED_PARAMETER.replace("TARGET", ON_A_GPU), "device", ["untrained-parameter"]),
        (MOVED_PARAMETER.replace("TARGET", "torch.float32"), "device_dtype", []),
    ],
)
def test_a_variable_counts_for_what_it_holds(program, name, rules):
    fixed, found = api.fix_source(PRELUDE + program.replace("NAME", name), unsafe_fixes=True)
    plain, others = api.fix_source(PRELUDE + program.replace("NAME", "qq"), unsafe_fixes=True)
    assert [each.rule for each in found] == [each.rule for each in others] == rules
    assert fixed == plain.replace("qq", name)
