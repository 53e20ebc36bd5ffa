"""Hand the prover a program and an edit, written as one text.

A line that begins with "- " is only in the program, and one with "+ " only in its edit.
Code in the handler of `try: pass` is never run, so only the dataflow analysis can judge it.
"""

import re
from itertools import groupby
from textwrap import dedent

import pytest

from autofix.engine.driver import Driver
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.proof.prover import judge
from autofix.proof.refutation import Trial
from autofix.proof.verdicts import Verdict
from autofix.rewrite.edits import Edit

IMPORTS = "import torch\nimport unseen\nimport torch.nn.functional as F\nfrom torch import nn\n"
PRELUDE = f"""{IMPORTS}
net, head = nn.Linear(4, 4), nn.Linear(4, 4)
opt, head_opt = torch.optim.SGD(net.parameters()), torch.optim.SGD(head.parameters())
x = torch.randn(4, 4)
"""
_MARKED = re.compile(r"( *)(?:([-+]) )?(.*\n)")


def never(statement):
    """Code that a run reaches only for a write or a step, so that the source has to speak."""
    return f"try:\n    pass\nexcept OSError:\n    {statement}"


def split(text, path="main.py"):
    """The program, and the edits. An added line that equals a removed one has moved."""
    rows = [(mark, indent + rest) for indent, mark, rest in _MARKED.findall(text)]
    before = [line for mark, line in rows if mark != "+"]
    marks = [mark for mark, _ in rows if mark != "+"]
    removed = {before[n].strip(): n + 1 for n, mark in enumerate(marks) if mark}
    edits, done = [], 0
    for is_changed, group in groupby(rows, lambda row: bool(row[0])):
        run = list(group)
        added = [line for mark, line in run if mark == "+"]
        end = done + len(run) - len(added)
        if is_changed:
            own = [min(done + n + 1, max(end, done + 1)) for n in range(len(added))]
            lines = [removed.get(line.strip(), n) for line, n in zip(added, own, strict=True)]
            start, stop = (len("".join(before[:n])) for n in (done, end))
            edits.append(Edit(path, start, stop, "".join(added), tuple(lines)))
        done = end
    return "".join(before), tuple(edits)


def trial_of(text):
    """A text that begins with "# alone" has no script above it. "# file: NAME" begins another."""
    main, *others = re.split(r"(?m)^# file: (.*)\n", dedent(text).strip() + "\n")
    program, edits = split((IMPORTS if main.startswith("# alone") else PRELUDE) + main)
    texts = {"main.py": program, **dict(zip(others[::2], others[1::2], strict=True))}
    analysis = Driver(Project(texts), debug=True).analyse(list(texts))
    witnesses = [each for each in analysis.witnesses if not each.hazard.is_latent]
    assert witnesses, "the program shows no bug"
    return Trial.of(analysis, witnesses[0], edits)


def judged(text, tolerance=Equivalence.SAME_IN_SIGHT):
    return judge(trial_of(text), tolerance)


def assert_proved(text):
    judgement = judged(text)
    assert judgement.verdict is Verdict.PROVED, judgement


def assert_refuted(text):
    judgement = judged(text)
    assert judgement.verdict is Verdict.REFUTED, judgement


def assert_doubted(text, cause):
    judgement = judged(text)
    assert judgement.verdict is Verdict.UNPROVED, judgement
    assert cause in judgement.doubt, judgement.doubt


def each_case(table):
    """Run a test on each row of a table: a text, or what its doubt must name and a text."""
    names = "text" if isinstance(next(iter(table.values())), str) else ("cause", "text")
    return pytest.mark.parametrize(names, table.values(), ids=table)
