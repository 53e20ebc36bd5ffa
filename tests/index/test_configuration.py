"""A project's configuration gives the classes and the options that it runs with."""

import json
import time
from textwrap import dedent

import pytest

from autofix.engine.fixpoint import Options, repair
from autofix.index.data_files import DataFiles
from autofix.index.data_formats import interpolated, parse_data
from autofix.index.hydra_groups import composed
from autofix.model.configuration import DATA_SUFFIXES, Setting

IMPORTS = "import torch\nfrom torch import nn\n"
NET = f"""{IMPORTS}
class Net(nn.Module):
    def __init__(self, squash=None, rate=0.5):
        super().__init__()
        self.linear, self.squash, self.drop = nn.Linear(3, 3), squash, nn.Dropout(rate)

    def forward(self, x):
        h = BODY
        h += x
        return h
"""
SQUASHING = NET.replace("BODY", "self.squash(self.linear(x))")
DROPPING = NET.replace("BODY", "self.drop(self.linear(x).relu())")
TRAIN = "\nnet(torch.ones(2, 3)).sum().backward()\n"


def findings(files, **options):
    data = {name: text for name, text in files.items() if name.endswith(DATA_SUFFIXES)}
    sources = {name: text for name, text in files.items() if name not in data}
    return repair(sources, list(sources), Options(debug=True, data_texts=data, **options)).findings


def script(text):
    return IMPORTS + "from net import Net\n" + dedent(text) + TRAIN


def with_value(files, value):
    return {name: dedent(text).replace("VALUE", value) for name, text in files.items()}


RATES = {
    "PyYAML": {
        "main.py": script("import yaml\nnet = Net(**yaml.safe_load(open('run.yml'))['net'])"),
        "run.yml": "net: {rate: VALUE}",
    },
    "JSON beside the script": {
        "main.py": script("""
            import json, pathlib
            text = (pathlib.Path(__file__).parent / "conf" / "run.json").read_text()
            net = Net(rate=json.loads(text).get("rate", 0.5))"""),
        "conf/run.json": '{"rate": VALUE}',
    },
    "TOML": {
        "main.py": script("""
            import tomllib
            with open("run.toml", "rb") as file:
                net = Net(rate=tomllib.load(file)["net"]["rate"])"""),
        "run.toml": "[net]\nrate = VALUE",
    },
    "a reference of OmegaConf's": {
        "main.py": script("""
            from omegaconf import OmegaConf
            cfg = OmegaConf.merge(OmegaConf.load("run.yaml"), OmegaConf.from_cli())
            net = Net(rate=cfg.net.rate)"""),
        "run.yaml": "shared: VALUE\nnet:\n  rate: ${shared}",
    },
    "a file that an option names": {
        "main.py": script("""
            import argparse, easydict, yaml
            parser = argparse.ArgumentParser()
            parser.add_argument("--name", default="small")
            with open(f"conf/{parser.parse_args().name}.yaml") as file:
                net = Net(rate=easydict.EasyDict(yaml.load(file, yaml.FullLoader)).rate)"""),
        "conf/large.yaml": "rate: 0.3",
        "conf/small.yaml": "rate: VALUE",
    },
    "a file that the user has to name": {
        "main.py": script("""
            import argparse, sys, yaml
            cfg = argparse.Namespace(**yaml.safe_load(open(sys.argv[1])))
            net = Net(rate=cfg.rate)"""),
        "environment.yml": "name: run\ndependencies: [torch]",
        "conf/run.yaml": "rate: VALUE",
    },
    "argparse": {
        "main.py": script("""
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--rate", type=float, default=VALUE)
            net = Net(**vars(parser.parse_known_args()[0]))"""),
    },
    "a dataclass that a command line fills": {
        "main.py": script("""
            import dataclasses, tyro
            @dataclasses.dataclass
            class Settings:
                rate: float = VALUE
            net = Net(rate=tyro.cli(Settings).rate)"""),
    },
    "a dataclass in an annotation": {
        "net.py": DROPPING.replace("squash=None, rate=0.5", "cfg: Settings, squash=None")
        .replace("Dropout(rate)", "Dropout(cfg.rate)")
        .replace("class Net", "@dataclass\nclass Settings:\n    rate: float = VALUE\nclass Net")
        .replace("import nn", "import nn\nfrom dataclasses import dataclass"),
    },
    "a file that names the class": {"run.yaml": "arch:\n  type: Net\n  args: {rate: VALUE}"},
    "one of several such files": {
        "a.yaml": "net: {name: Net, rate: 0.2}",
        "b.yaml": "net: {name: Net, rate: VALUE}",
    },
}


@pytest.mark.parametrize("files", RATES.values(), ids=RATES)
def test_a_dropout_at_a_configured_rate_of_zero_returns_its_input(files):
    files = {"net.py": DROPPING} | files
    (finding,) = findings(with_value(files, "0.0"))
    assert "is `0.0`" in finding.why
    assert not findings(with_value(files, "0.1"))


HYDRA_MAIN = f"""{IMPORTS}import hydra
@hydra.main(config_path="conf", config_name="run")
def main(cfg):
    net = hydra.utils.instantiate(cfg.net)
    net(torch.ones(2, 3)).sum().backward()
main()
"""
REGISTRY = """
    TABLE = {}
    def register(cls):
        TABLE[cls.__name__] = cls
        return cls
    def build(spec):
        spec = dict(spec)
        return TABLE[spec.pop("type")](**spec)
    """
PARTS = f"""{IMPORTS}from registry import build, register
@register
class Tanh(nn.Module):
    def forward(self, x):
        return x.tanh()
@register
class Softplus(nn.Module):
    def forward(self, x):
        return nn.functional.softplus(x)
"""
REGISTERED = SQUASHING.replace(
    "class Net", "from registry import build, register\n@register\nclass Net"
).replace("3), squash,", "3), build(squash),")
CLASSES = {
    "Hydra's default group": {
        "main.py": HYDRA_MAIN,
        "conf/run.yaml": "defaults: [{net: plain}]",
        "conf/net/plain.yaml": "_target_: net.Net\nsquash: {_target_: torch.nn.VALUE}",
    },
    "an option of a group that is not its default": {
        "main.py": HYDRA_MAIN,
        "conf/run.yaml": "defaults: [{act: a}]\nnet:\n  _target_: net.Net\n  squash: ${act}",
        "conf/act/a.yaml": "_target_: torch.nn.GELU",
        "conf/act/b.yaml": "_target_: torch.nn.VALUE",
    },
    "Lightning's command line": {
        "run.yaml": """
            model:
              class_path: net.Net
              init_args:
                squash: {class_path: torch.nn.VALUE}
            """,
    },
    "getattr": {
        "main.py": script("""
            import json
            net = Net(getattr(nn, json.load(open("run.json"))["act"])())"""),
        "run.json": '{"act": "VALUE"}',
    },
    "import_module": {
        "main.py": script("""
            import importlib, yaml
            module, name = yaml.safe_load(open("run.yaml"))["target"].rsplit(".", 1)
            net = Net(getattr(importlib.import_module(module), name)())"""),
        "run.yaml": "target: torch.nn.VALUE",
    },
    "a registry": {
        "net.py": REGISTERED,
        "registry.py": REGISTRY,
        "parts.py": PARTS,
        "main.py": script("""
            import parts, registry, yaml
            net = registry.build(yaml.safe_load(open("run.yaml")))"""),
        "run.yaml": "type: Net\nsquash: {type: VALUE}",
    },
    "a registry with no script": {
        "net.py": REGISTERED,
        "registry.py": REGISTRY,
        "parts.py": PARTS,
        "run.yaml": "type: Net\nsquash: {type: VALUE}",
    },
}


@pytest.mark.parametrize("files", CLASSES.values(), ids=CLASSES)
def test_the_class_in_a_slot_is_the_one_that_is_configured(files):
    files = {"net.py": SQUASHING} | files
    (finding,) = findings(with_value(files, "Tanh"))
    assert "Tanh`" in finding.why
    assert not findings(with_value(files, "Softplus"))


def test_a_registered_class_that_nothing_names_is_put_in_no_slot():
    main = script("import parts, unseen\nnet = Net(dict(type=unseen.name()))")
    files = {"net.py": REGISTERED, "registry.py": dedent(REGISTRY), "parts.py": PARTS}
    assert not findings(files | {"main.py": main})


def test_a_number_from_out_of_sight_is_no_part_of_the_module_that_keeps_it():
    main = f"""{IMPORTS}import copy, unseen
net = nn.Linear(3, 3)
average = copy.deepcopy(net).requires_grad_(False)
share = unseen.share()
assert share < 1
net.share = average.share = share
for each in average.parameters():
    each.mul_(0.9)
{TRAIN}"""
    assert not findings({"main.py": main})


def test_a_namesake_in_another_module_configures_nothing():
    recipe = "_target_: other.Net\nsquash: {_target_: torch.nn.Tanh}"
    assert not findings({"net.py": SQUASHING, "other.py": "class Net: pass", "run.yaml": recipe})


SWITCHED = f"""{IMPORTS}import yaml
cfg = yaml.safe_load(open("run.yaml"))
h = nn.Linear(3, 3)(torch.ones(2, 3)).tanh()
if TEST:
    h += 1
h.sum().backward()
"""


@pytest.mark.parametrize(
    ("test", "value"),
    [("cfg['shift']", "false"), ("cfg['shift'] == 'up'", "down"), ("cfg['shift'] > 0", "0")],
)
def test_a_bug_under_another_setting_is_found_and_the_setting_named(test, value):
    files = {"main.py": SWITCHED.replace("TEST", test), "run.yaml": f"shift: {value}"}
    (finding,) = findings(files)
    assert f"change `shift` from `{value}` (in run.yaml)" in finding.why


def test_no_proof_relies_on_a_configured_value():
    main = SWITCHED.replace("if TEST:\n    ", "other = h if cfg['share'] else h * 1\n")
    main = main.replace("h.sum()", "(h + other).sum()")
    (finding,) = findings({"main.py": main, "run.yaml": "share: false"})
    (unconfigured,) = findings({"main.py": main})
    assert finding.fix == unconfigured.fix
    assert "h = h + 1" not in repr(finding.fix.changes)


ALIASES = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)
BROKEN = {
    "unclosed.yaml": "a: [1, {",
    "aliases.yaml": ALIASES,
    "circular.yaml": "&a [*a]",
    "deep.yaml": "[" * 40_000 + "]" * 40_000,
    "deep.json": "[" * 40_000 + "]" * 40_000,
    "deep.toml": "a = " + "[" * 40_000 + "]" * 40_000,
    "long.json": json.dumps(list(range(100_000))),
    "mistagged.yaml": "a: !!int x",
    "date.yaml": "a: 2020-13-45",
    "surrogate.yaml": "a: \ud800",
    "unclosed.toml": "[a",
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_or_huge_file_is_as_if_it_were_absent(name):
    start = time.process_time()
    assert parse_data(BROKEN[name], name[name.index(".") :]) is None
    assert time.process_time() - start < 1


def plain(tree):
    if isinstance(tree, Setting):
        return tree.value
    return {k: plain(v) for k, v in tree.items()} if isinstance(tree, dict) else [*map(plain, tree)]


def test_a_tag_builds_no_object():
    assert plain(parse_data("a: !!python/object/apply:os.getcwd []\nb: 1", ".yaml")) == {
        "a": ...,
        "b": 1,
    }


def test_a_reference_that_cannot_be_followed_is_unknown():
    text = "a: ${b}\nb: ${a}\nc: ${oc.env:X}\nd: {e: 1, f: 'n${.e}'}"
    assert plain(interpolated(parse_data(text, ".yaml"))) == {
        **dict.fromkeys("abc", ...),
        "d": {"e": 1, "f": "n1"},
    }


def test_groups_are_composed_as_hydra_does():
    texts = {
        "run.yaml": "defaults: [_self_, {net: a}, {net@twin: a}, {trial: x}]\nnet: {n: 0, m: 0}",
        "net/a.yaml": "n: 1",
        "net/b.yaml": "defaults: [a]\nk: 2",
        "trial/x.yaml": "# @package _global_\ndefaults: [{override /net: b}]\nnet: {m: 3}",
    }
    assert plain(composed(DataFiles(texts, []), "run.yaml", ())) == {
        "net": {"n": 1, "m": 3, "k": 2},
        "twin": {"n": 1},
    }


def test_groups_that_include_each_other_end():
    texts = {"a.yaml": "defaults: [b, b]\nx: 1", "b.yaml": "defaults: [a, a]\ny: 2"}
    assert plain(composed(DataFiles(texts, []), "a.yaml", ())) == {"x": 1, "y": 2}


class Memory:
    data = None

    def load(self):
        return self.data

    def save(self, data):
        self.data = data


@pytest.mark.parametrize("name", ["PyYAML", "a file that names the class"])
def test_the_cache_notices_a_data_file_that_is_edited_removed_or_added(name):
    files, cache = {"net.py": DROPPING} | RATES[name], Memory()
    without = {path: text for path, text in files.items() if path.endswith(".py")}
    faulty = with_value(files, "0")
    for project, count in [(with_value(files, "0.1"), 0), (faulty, 1), (without, 0), (faulty, 1)]:
        assert len(findings(project, cache=cache)) == count
