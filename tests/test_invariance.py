"""How a program is spelt changes no finding."""

import ast
import random

import pytest
import torch
from golden_support.cases import load_cases

from autofix.engine.driver import Driver
from autofix.index.project import Project

PROTOCOL = {
    *("forward", "backward", "step", "zero_grad", "train", "eval", "fit", "setup", "setup_context"),
    *("training_step", "validation_step", "configure_optimizers", "compute_loss", "sample"),
}
MISLEADING = ("init", "reset", "loss", "evaluate", "no_grad", "main", "docstring", "count")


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
        with_helper_moved(trees, dice)
        sources = {path: with_noise(tree, dice) for path, tree in trees.items()}
        assert findings(sources) == expected
