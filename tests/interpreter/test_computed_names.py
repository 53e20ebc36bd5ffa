"""An option that picks a model by its module's name, and a trainer by its class's, picks both."""

import runpy
import sys

import pytest

from autofix.engine.fixpoint import Options, repair

MODEL = """\
import torch
class NAME(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    def losses(self, x):
        return self.first(x).sum(), self.second(INPUT).sum()
"""
CHAINED, APART = "self.first(self.second(x))", "x"
FILES = {
    "main.py": """\
import argparse
from zoo.tools.lookup import model_class, trainer_class
parser = argparse.ArgumentParser()
parser.add_argument("--model", default="Plain")
args = parser.parse_args()
trainer_class(args.model)(model_class(args.model)()).fit()
""",
    "zoo/__init__.py": "",
    "zoo/tools/lookup.py": """\
import importlib.util
def model_class(name):
    for family in ["big", "small"]:
        path = ".".join(["...models", family, name.lower()])
        if importlib.util.find_spec(path, __name__):
            module = importlib.import_module(path, __name__)
    return getattr(module, name)
def trainer_class(name):
    return getattr(importlib.import_module("zoo.trainers"), name + "Trainer")
""",
    "zoo/trainers.py": """\
import torch
class PlainTrainer:
    def __init__(self, model):
        self.model = model
    def fit(self):
        sum(self.model.losses(torch.ones(2))).backward()
class TwinTrainer(PlainTrainer):
    def fit(self):
        parts = self.model.first, self.model.second
        optimizers = [torch.optim.SGD(each.parameters(), 0.1) for each in parts]
        for optimizer, loss in zip(optimizers, self.model.losses(torch.ones(2))):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
""",
}


def project(twin, plain):
    return FILES | {
        "zoo/models/big/twin.py": MODEL.replace("NAME", "Twin").replace("INPUT", twin),
        "zoo/models/small/plain.py": MODEL.replace("NAME", "Plain").replace("INPUT", plain),
    }


def raises(sources, folder, monkeypatch):
    for path, text in sources.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "argv", ["main.py", "--model", "Twin"])
    try:
        runpy.run_path(str(folder / "main.py"))
    except RuntimeError as error:
        return "inplace operation" in str(error)
    finally:
        for name in [each for each in sys.modules if each.partition(".")[0] == "zoo"]:
            del sys.modules[name]
    return False


@pytest.mark.parametrize(("twin", "plain"), [(CHAINED, APART), (APART, CHAINED)])
def test_a_trainer_is_judged_with_the_model_of_its_name(twin, plain, tmp_path, monkeypatch):
    sources = project(twin, plain)
    findings = repair(sources, [*sources], Options(seeks_fixes=False)).findings
    assert [each.rule for each in findings] == ["step-before-backward"] * (twin == CHAINED)
    assert raises(sources, tmp_path, monkeypatch) == (twin == CHAINED)
