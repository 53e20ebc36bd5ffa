"""Keeping runs for the next finding saves work and changes no result."""

import weakref
from dataclasses import replace

import pytest
from golden_support.cases import GOLDEN, Case, load_cases
from sample_programs import SIBLINGS

from autofix import limits
from autofix.analysis import paths, runs, walker
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.run_store import Recent
from autofix.engine.driver import Driver
from autofix.engine.fixpoint import Options, repair
from autofix.engine.serialisation import record_row
from autofix.index.project import Project

WITH_SEVERAL_FINDINGS = [
    case for case in load_cases() if case.expected("expected.txt").count("-->") > 1
]


def outcome(sources, **options):
    result = repair(sources, list(sources), Options(debug=True, **options))
    return replace(result, statistics={})


@pytest.mark.parametrize("case", WITH_SEVERAL_FINDINGS, ids=lambda case: case.name)
def test_findings_fixes_and_decided_writes_are_the_same_without_reuse(case):
    assert outcome(case.sources()) == outcome(case.sources(), reuses_runs=False)


def test_sibling_findings_share_their_runs(monkeypatch):
    made, run = [], runs.run
    monkeypatch.setattr(runs, "run", lambda *args, **named: made.append(1) or run(*args, **named))
    apart = outcome({"train.py": SIBLINGS}, reuses_runs=False)
    count = len(made)
    assert outcome({"train.py": SIBLINGS}) == apart
    assert [finding.fix is not None for finding in apart.findings] == [True, True]
    assert len(made) - count < count


def test_a_full_store_forgets_and_changes_nothing(monkeypatch):
    roomy = outcome({"train.py": SIBLINGS}, unsafe_fixes=True)
    for name, room in {"KEPT_EDITS": 2, "KEPT_RERUNS": 1, "KEPT_TRACE_STEPS": 50}.items():
        monkeypatch.setattr(limits, name, room)
    assert outcome({"train.py": SIBLINGS}, unsafe_fixes=True) == roomy


def test_forgetting_every_tree_between_findings_changes_nothing(monkeypatch):
    networks = "from torch import nn\ndef linear(*sizes):\n    return nn.Linear(*sizes)\n"
    program = "from networks import linear\n" + SIBLINGS.replace("nn.Linear", "linear")
    sources = {"train.py": program, "networks.py": networks}
    roomy = outcome(sources, unsafe_fixes=True)
    monkeypatch.setattr(limits, "TREE_LINES_BEFORE_A_FIX", 0)
    assert outcome(sources, unsafe_fixes=True) == roomy
    monkeypatch.setattr(limits, "KEPT_EDITED_LINES", 0)
    assert outcome(sources, unsafe_fixes=True) == roomy
    monkeypatch.setattr(limits, "FILES_OF_A_HUGE_PROJECT", 1)
    assert outcome(sources, unsafe_fixes=True) == roomy
    assert roomy.applied


def test_a_forgotten_tree_is_freed_unless_something_holds_it():
    project = Project({"a.py": "a = 1\n", "b.py": "b = 1\n"})
    held, loose = project.source("a.py"), weakref.ref(project.source("b.py"))
    project.forget_trees(0)
    assert project.source("a.py") is held
    assert loose() is None


def explored(sources, *, reuses_work):
    project = Project(sources)
    project.reuses_work = reuses_work
    return [record_row(each) for each in Driver(project, debug=True).analyse(sources).records]


def test_plans_that_give_the_same_path_share_a_run(monkeypatch):
    sources = Case.load(GOLDEN / "inplace-layer" / "layers-from-factory").sources()
    made, run = [], walker.run
    monkeypatch.setattr(walker, "run", lambda *args, **named: made.append(1) or run(*args, **named))
    apart = explored(sources, reuses_work=False)
    count = len(made)
    assert explored(sources, reuses_work=True) == apart
    assert len(made) - count < count


REGISTERING = {
    "train.py": "from nets import Net\nNet()\n",
    "nets.py": "from hub import register\n@register\nclass Net: ...\n",
}


@pytest.mark.parametrize(("via", "count"), [(("Other",), 1), (("Net",), 2)])
def test_a_further_goal_costs_a_run_only_if_that_asks_about_it(monkeypatch, via, count):
    made, run = [], walker.run
    monkeypatch.setattr(walker, "run", lambda *args, **named: made.append(1) or run(*args, **named))
    project, kept = Project(REGISTERING), Recent(limits.KEPT_ENTRIES)
    entry = Entry("train.py", None, None, Mode.TRAIN)
    paths.explore(project, entry, kept)
    with project.recording() as dependencies:
        (record,) = paths.explore(project, entry._replace(via=via), kept)
    assert (len(made), record.entry.via) == (count, via)
    assert "nets.py" in {each.subject for each in dependencies}
