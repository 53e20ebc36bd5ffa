"""Programs built to be slow. Work is counted, not timed, so a busy machine fails nothing."""

import gc
import weakref
from collections.abc import Mapping

import pytest

from autofix.dataflow.writes import with_verdicts
from autofix.engine.fixpoint import Options, repair
from autofix.index.function_facts import file_facts
from autofix.model.findings import Finding
from autofix.syntax.source import Source

START = "import torch\nlayer = torch.nn.Linear(3, 3)\nx = torch.ones(2, 3)\n"
BUG = "h = torch.sigmoid(layer(x))\nh[:, 0] = 0\nh.sum().backward()\n"
END = "layer(x).sum().backward()\n"


def repeated(template: str, count: int) -> str:
    return "".join(template.format(n=n, m=n + 1) for n in range(count))


def analysed(sources: dict[str, str]) -> tuple[list[Finding], Mapping[str, float]]:
    """The findings and the statistics, with no search for fixes."""
    found: list[Finding] = []

    def collect(finding: Finding) -> bool:
        found.append(finding)
        return False

    outcome = repair(sources, list(sources), Options(wanted=collect))
    assert outcome.skipped == ()
    return found, outcome.statistics


PROGRAMS = {
    "deep calls": repeated("def f{n}(t):\n    return f{m}(t)\n", 2000) + "x = f0(x)\n",
    "doubling calls": repeated("def f{n}(t):\n    return f{m}(t) + f{m}(t)\n", 60) + "x = f0(x)\n",
    "recursion": "def f(t):\n    t += 1\n    return f(t) + f(t)\nx = f(x)\n",
    "mutual recursion": "def f(t):\n    return g(t) * g(t)\ndef g(t):\n    return f(t)\nx = f(x)\n",
    "a module that is its own forward": "net = torch.nn.ReLU()\nnet.forward = net\nnet(x)\n",
    "a class that is its own constructor": "class A:\n    pass\nA.__init__ = A\nA()\n",
    "branches": repeated("if options.flag{n}:\n    x = layer(x)\nelse:\n    x += {n}\n", 300),
    "a long elif": "if mode == -1:\n    pass\n" + repeated("elif mode == {n}:\n    x += 1\n", 300),
    "nested loops": "".join(f"{' ' * n}for i{n} in range(1000):\n" for n in range(18))
    + f"{' ' * 18}x = layer(x)\n",
    "an endless loop": "while True:\n    x = layer(x)\n",
    "a huge list": f"x = torch.tensor([{repeated('{n}, ', 30_000)}])\n",
    "a huge dict": f"table = {{{repeated('{n}: x, ', 10_000)}}}\nx = sum(table.values())\n",
    "huge arithmetic": "a = 9 ** 9 ** 9\nb = [x] * 10 ** 10\nc = 'c' * 10 ** 11\nd = 1 << 10**11\n",
    "doubling constants": "a, s, items = 3, 'ab', [x]\n"
    + "a = a * a\ns = s + s\nitems = items + items\n" * 80,
    "doubling modules": "net = layer\n"
    + "net = torch.nn.Sequential(net, net)\n" * 60
    + "x = net(x)\n",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_work_is_bounded_and_an_earlier_bug_is_kept(name: str) -> None:
    found, statistics = analysed({"main.py": START + BUG + PROGRAMS[name] + END})
    assert 5 in [finding.place.line for finding in found]
    assert statistics["runs"] <= 100
    assert statistics["statements"] <= 200_000


def test_thousands_of_findings_in_one_file_are_all_seen() -> None:
    body = "def f{n}():\n" + "".join(f"    {line}\n" for line in BUG.splitlines())
    found, statistics = analysed({"main.py": START + repeated(body, 2000)})
    assert len({finding.fingerprint for finding in found}) == 2000
    assert statistics["statements"] <= 20 * 2000


def test_tiny_files_without_torch_add_no_analysis() -> None:
    program = {"main.py": START + BUG}
    tiny = {f"p{n % 50}/m{n}.py": f"def f():\n    return {n}\n" for n in range(5000)}
    (alone, before), (among, after) = analysed(program), analysed(program | tiny)
    assert len(alone) == 1
    assert among == alone
    assert after["statements"] == before["statements"]


def test_a_scan_leaves_no_cycle_that_would_keep_the_tree():
    method = "    def forward(self, x):\n        x += sum([self.f(y) for y in x for z in y])\n"
    source = Source("a.py", f"class Net:\n{method}")
    held = [weakref.ref(source), weakref.ref(source.tree.body[0].body[0])]
    gc.disable()
    try:
        assert any(each.writes for each in with_verdicts(source, file_facts(source)).functions)
        del source
        assert [each() for each in held] == [None, None]
    finally:
        gc.enable()
