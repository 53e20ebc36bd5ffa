"""Reading the source of installed packages, here made-up ones in a made-up environment."""

import json
from pathlib import Path
from textwrap import dedent

import pytest
from command_line import autofix, report, write

from autofix.engine.fixpoint import Options, repair
from autofix.workspace.environment import SiteFolders

SITE = "lib/python3.11/site-packages"
LAYERS = """\
import torch
from torch import nn

open("imported", "w").close()


class Head(nn.Module):
    def __init__(self, squash=True):
        super().__init__()
        self.dense = nn.Linear(4, 4)
        self.finish = nn.Tanh() if squash else nn.Identity()

    def forward(self, x):
        return self.finish(self.dense(x))


class Encoder(nn.Module):
    def __init__(self, squash=True):
        super().__init__()
        self.head = Head(squash)

    def forward(self, x):
        return self.head(x)


class Rectifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = nn.ReLU(inplace=True)

    def forward(self, x):
        return self.act(x)


class Faulty(Head):
    def forward(self, x):
        return self.dense(x).sigmoid().mul_(2)


class Template(nn.Module):
    def forward(self, x):
        return self.refine(x.exp())
"""
ZOO = {"zoo/__init__.py": "from .layers import *\n", "zoo/layers.py": LAYERS}
START = "import torch\nimport zoo\n\nnet = torch.nn.Linear(4, 4)\nx = net(torch.ones(2, 4))\n"
BUG = START + "model = zoo.Encoder()\nh = model(x)\nh += 1\nh.sum().backward()\n"


class Watched(SiteFolders):
    def __init__(self, folder):
        super().__init__([folder])
        self.opened = set()

    def text(self, path):
        self.opened.add(path)
        return super().text(path)


def install(prefix, files=ZOO):
    write({Path(prefix, SITE, name): dedent(text).encode() for name, text in files.items()})
    Path(prefix, "pyvenv.cfg").write_text("")
    return Watched(Path(prefix))


def findings(program, environment):
    options = Options(environment=environment, debug=True)
    return repair({"main.py": program}, ["main.py"], options).findings


def blamed(program, environment):
    return [program.splitlines()[each.place.line - 1] for each in findings(program, environment)]


@pytest.fixture
def project(folder, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    write({"main.py": BUG.encode()})
    return folder


def test_the_report_names_the_layer_and_its_file(tmp_path):
    (finding,) = findings(BUG, install(tmp_path))
    assert finding.saved.label.endswith("in `head.finish` (zoo/layers.py:14)")
    assert not findings(BUG, None)


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        pytest.param("h = zoo.Encoder(squash=False)(x)\nh += 1", [], id="an option saves nothing"),
        pytest.param("h = zoo.Faulty()(x)\nh += 1", [], id="the package's own fault"),
        pytest.param(
            "h = zoo.Encoder(squash=torch.load('a'))(x)\nh += 1", [], id="an unknown option"
        ),
        pytest.param(
            "h = x.tanh()\nh = zoo.Rectifier()(h)",
            ["h = zoo.Rectifier()(h)"],
            id="the package writes",
        ),
        pytest.param(
            "class Mine(zoo.Template):\n"
            "    def refine(self, y):\n"
            "        y += 1\n"
            "        return y\n"
            "h = Mine()(x)",
            ["        y += 1"],
            id="a base class calls the method",
        ),
    ],
)
def test_what_is_blamed(tmp_path, code, lines):
    assert blamed(f"{START}{code}\nh.sum().backward()\n", install(tmp_path)) == lines


@pytest.mark.parametrize(
    "files",
    [
        {"zoo/__init__.py": "from zoo.layers import Encoder"},
        {"zoo/__init__.py": "try:\n from .layers import Encoder\nexcept ImportError:\n pass"},
        {"zoo/__init__.py": "if TYPE_CHECKING:\n from .layers import *\nelse:\n be_lazy()"},
        {
            "zoo/__init__.py": "from .inner import *",
            "zoo/inner/__init__.py": "from ..layers import *",
        },
    ],
    ids=["plain", "guarded", "lazy", "nested"],
)
def test_ways_to_export_a_class(tmp_path, files):
    assert blamed(BUG, install(tmp_path, ZOO | files)) == ["h += 1"]


@pytest.mark.parametrize(
    "text",
    ["import torch\ndef (", "import torch\n\0", "import torch\nfrom zoo import Encoder", ""],
    ids=["bad syntax", "null byte", "a cycle", "empty"],
)
def test_a_package_that_cannot_be_read_stays_unseen(tmp_path, text):
    assert not findings(BUG, install(tmp_path, ZOO | {"zoo/layers.py": text}))


def test_no_file_is_opened_unless_a_write_or_an_update_needs_it(tmp_path):
    program = START + dedent("""\
        model = zoo.Encoder()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in torch.ones(3, 2, 4):
            h = net(batch)
            h += 1
            model(h * 2).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        """)
    environment = install(tmp_path)
    assert not findings(program, environment)
    assert not environment.opened


def test_the_projects_venv_is_read_and_left_as_it_was(project):
    install(".venv")
    before = {path: path.read_bytes() for path in Path(".venv").rglob("*") if path.is_file()}
    autofix("--unsafe-fixes", ".")
    assert "h = h + 1" in Path("main.py").read_text()
    assert {p: p.read_bytes() for p in Path(".venv").rglob("*") if p.is_file()} == before
    assert not Path("imported").exists()


def test_the_active_environment_comes_before_the_projects(project, monkeypatch):
    install(".venv")
    install("../active", ZOO | {"zoo/layers.py": LAYERS.replace("Tanh", "GELU")})
    monkeypatch.setenv("VIRTUAL_ENV", str(project.parent / "active"))
    assert not report(".")["findings"]


@pytest.mark.parametrize(("setting", "count"), [("../other", 1), (False, 0), ("missing", 0)])
def test_the_setting_replaces_the_search(project, setting, count):
    install("../other" if count else ".venv")
    Path("pyproject.toml").write_text(f"[tool.autofix]\nenvironment = {json.dumps(setting)}\n")
    assert len(report(".")["findings"]) == count


def test_a_bad_setting_is_named(project):
    Path("pyproject.toml").write_text("[tool.autofix]\nenvironment = 3\n")
    done = autofix(".")
    assert done.returncode == 2
    assert b"`environment` must be a folder" in done.stderr


def test_the_cache_follows_an_install_and_an_upgrade(project):
    counts = [len(report(".")["findings"])]
    for layers in (LAYERS, LAYERS.replace("Tanh", "GELU")):
        install(".venv", ZOO | {"zoo/layers.py": layers})
        counts += [len(report(".")["findings"]) for _ in "12"]
    assert counts == [0, 1, 1, 0, 0]


def test_a_package_is_read_for_a_loss_that_seems_to_have_no_graph(tmp_path):
    program = """\
import torch, zoo
ratio = zoo.Encoder().head.forward(torch.ones(2, 4)).exp()
ratio.clamp_(0, 1)
ratio.sum().backward()
"""
    assert blamed(program, install(tmp_path)) == ["ratio.clamp_(0, 1)"]
