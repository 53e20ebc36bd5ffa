"""Which lines a run must execute before it can verify an edit. Nothing is run."""

from dataclasses import replace

import pytest

from autofix.index.project import Project
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Location
from autofix.proof.arguments import all_doubts
from autofix.runtime.line_changes import origins
from autofix.runtime.tracing import obligations
from autofix.runtime.tracing.obligations import obligation_of
from autofix.syntax.source import Source

PROGRAM = """\
import torch
class Net(torch.nn.Module):
    def forward(self, x):
        h = torch.exp(x)
        {before}
        h *= 2
        if self.is_verbose:
            print(x)  # unrelated
        {after}
        return h
    def report(self):
        print(self.last)  # reads the field
"""


def needed(before, after, edit="h = h * 2"):
    text = PROGRAM.format(before=before, after=after)
    project, edited = Project({"main.py": text}), text.replace("h *= 2", edit)
    after = project.edited({"main.py": Source("main.py", edited, origins(text, edited))})
    hazard = Hazard(HazardKind.OVERWRITTEN, Location("main.py", (6, 8, 6, 14), 6))
    lines = obligation_of(project, after, hazard).lines
    return {text.splitlines()[line - 1].partition("# ")[2] for _, line in lines} - {""}


@pytest.mark.parametrize(
    ("before", "after", "edit", "marks"),
    [
        ("pass", "pass", "h = h * 2", set()),
        ("row = h[0]", "if self.logs: print(row)  # alias", "h = h * 2", {"alias"}),
        ("self.last = h", "pass", "h = h * 2", {"reads the field"}),
        ("pass", "pass", "h = h + h", {"unrelated"}),
    ],
    ids=["proved", "a second name", "a field", "an edit of no known kind"],
)
def test_the_lines_that_must_run(before, after, edit, marks):
    assert needed(before, after, edit) == marks


def test_the_wording_of_a_doubt_decides_nothing(monkeypatch):
    def reworded(subject):
        return (replace(each, text="something is in the way") for each in all_doubts(subject))

    monkeypatch.setattr(obligations, "all_doubts", reworded)
    assert needed("row = h[0]", "if self.logs: print(row)  # alias") == {"alias"}
    assert needed("self.last = h", "pass") == {"reads the field"}
