"""After an edit or a change of settings, a run with the cache reports what a run without does."""

import json
import re
from dataclasses import replace
from textwrap import dedent

import pytest

from autofix.engine import fixpoint, interpreted_search, serialisation
from autofix.engine.fixpoint import Options, repair
from autofix.engine.stamps import Stamps
from autofix.index.project import Project, TorchVersion
from autofix.index.searches import Query

IMPORTS = "import torch\nimport unseen\nfrom torch import nn\n"


def code(text):
    return IMPORTS + dedent(text)


BUG = code("""
    h = torch.sigmoid(nn.Linear(3, 3)(torch.ones(2, 3)))
    h += 1
    h.sum().backward()
    """)
BLOCK = code("""
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.squash = nn.Linear(3, 3), nn.Sigmoid()

        def forward(self, x):
            h = self.squash(self.linear(x))
            h += 1
            return h
    """)
TRAINER = code("""
    from block import Block
    block = Block()
    block(torch.ones(2, 3)).sum().backward()
    """)
HOOK = "def watch(block):\n    block.squash.register_forward_hook(unseen.keep)\nunseen.on(watch)\n"
SHIFT = code("""
    def shift(h):
        h += 1
        return h
    """)
USES_RESULT = code("""
    from shift import shift
    h = torch.sigmoid(nn.Linear(3, 3)(torch.ones(2, 3)))
    shift(h).sum().backward()
    """)
USES_ARGUMENT = code("""
    from shift import shift
    h = nn.Linear(3, 3)(torch.ones(2, 3))
    shift(h)
    (h * h).sum().backward()
    """)
RELAY = "from shift import shift\ndef relay(h):\n    shift(h)\n"
RELAYED_IMPORTS = IMPORTS + "from relay import relay\n"
RELAYED_CALL = "h = torch.ones(3, requires_grad=True) * 2\nrelay(h)\n(h * h).sum().backward()\n"
CALLS_HELPER = code("""
    from helper import note
    h = torch.sigmoid(nn.Linear(3, 3)(torch.ones(2, 3)))
    recall = note(h)
    h += 1
    (h + recall()).sum().backward()
    """)
NOTES_SIZE = "def note(t):\n    size = t.size(0)\n    return lambda: size\n"
HOLDS = "def note(t):\n    held = t\n    return lambda: held\n"
SQUARE = code("""
    class Square(nn.Module):
        def forward(self, x):
            y = x * x
            x += 1
            return y + x
    """)
FEEDS = code("""
    from square import Square
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.square = nn.Linear(3, 3), Square()

        def forward(self, x):
            return self.square({})
    Net()(torch.ones(2, 3)).sum().backward()
    """)

# A project, and the files that an edit replaces. None of those holds a finding.
EDITS = {
    "a callee": (
        {"main.py": CALLS_HELPER, "helper.py": NOTES_SIZE},
        {"helper.py": HOLDS},
    ),
    "a word that a linked file did not spell": (
        {"block.py": BLOCK, "main.py": TRAINER, "tools.py": "import main, unseen\n"},
        {"tools.py": "import main, unseen\n" + HOOK},
    ),
    "an import that links a file": (
        {"block.py": BLOCK, "main.py": TRAINER, "tools.py": IMPORTS + HOOK},
        {"tools.py": IMPORTS + HOOK + "import block\n"},
    ),
    "a further caller": (
        {"shift.py": SHIFT, "main.py": USES_RESULT, "other.py": IMPORTS},
        {"other.py": USES_ARGUMENT},
    ),
    "a caller that never names it": (
        {"shift.py": SHIFT, "main.py": USES_RESULT, "relay.py": RELAY, "other.py": RELAYED_IMPORTS},
        {"other.py": RELAYED_IMPORTS + RELAYED_CALL},
    ),
    "a new file": ({"shift.py": SHIFT, "main.py": USES_RESULT}, {"other.py": USES_ARGUMENT}),
    "what the only caller passes": (
        {"square.py": SQUARE, "main.py": FEEDS.format("self.linear(x)")},
        {"main.py": FEEDS.format("x) * self.linear(x")},
    ),
}


class Memory:
    data = None

    def load(self):
        return self.data

    def save(self, data):
        self.data = data


def outcome(sources, **options):
    return replace(repair(sources, list(sources), Options(debug=True, **options)), statistics={})


def cold(sources, **options):
    return outcome(sources, reuses_runs=False, **options)


@pytest.fixture
def calls(monkeypatch):
    """Given a module and a function's name, a list that grows by one with each call."""

    def count(module, name):
        made, function = [], getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *args, **named: made.append(name) or function(*args, **named)
        )
        return made

    return count


@pytest.mark.parametrize("is_undone", [False, True], ids=["made", "undone"])
@pytest.mark.parametrize(("project", "edit"), EDITS.values(), ids=EDITS)
def test_an_edit_to_another_file_that_bears_on_a_fix_is_heeded(project, edit, is_undone):
    before, after = (project | edit, project) if is_undone else (project, project | edit)
    cache = Memory()
    first = outcome(before, cache=cache)
    assert outcome(after, cache=cache) == cold(after)
    assert first.findings != cold(after).findings


def test_the_outcome_is_given_again_only_while_no_file_changes(calls):
    sources, cache = {"a.py": BUG, "notes.yaml": "size: 1\n"}, Memory()
    searches = calls(interpreted_search, "find_fixes")
    for edit, count in [({}, 1), ({}, 0), ({"notes.yaml": "size: 2\n"}, 1), ({"new.py": ""}, 1)]:
        sources |= edit
        searches.clear()
        warm = repair(sources, ["a.py"], Options(cache=cache))
        assert (len(searches), len(warm.applied)) == (count, 1)


@pytest.mark.parametrize(
    ("ask", "irrelevant", "relevant"),
    [
        (lambda project: project.source("a.py"), {"b.py": "x"}, {"a.py": "import b\n"}),
        (lambda project: project.imports_of("a.py"), {"a.py": "import b\nx"}, {"a.py": "step"}),
        (lambda project: project.resolve("a.py", "c"), {"d.py": ""}, {"lib/c.py": ""}),
        (lambda project: project.files_with(Query("step")), {"0.py": ""}, {"z.py": "step"}),
        (
            lambda project: project.files_with(Query("step"), ["b.py"]),
            {"a.py": ""},
            {"b.py": "step"},
        ),
    ],
    ids=["a file", "its imports", "a module", "a search", "a search of some files"],
)
def test_a_stored_stamp_changes_only_with_the_answer(ask, irrelevant, relevant):
    sources = {"a.py": "import b\nstep\n", "b.py": ""}
    project = Project(sources)
    with project.recording() as asked:
        ask(project)
    stored = json.dumps([serialisation.dependency_row(dependency) for dependency in asked])
    loaded = [serialisation.dependency_from(row) for row in json.loads(stored)]
    stamp = Stamps(project).of(asked)
    assert Stamps(Project(sources | irrelevant)).of(loaded) == stamp
    assert Stamps(Project(sources | relevant)).of(loaded) != stamp


def test_a_kept_fix_does_not_bring_back_one_that_is_no_longer_wanted():
    sources, cache = {"a.py": BUG + BUG}, Memory()
    first, second = outcome(sources, cache=cache).findings
    choice = {"wanted": lambda finding: finding.fingerprint != first.fingerprint}
    warm = outcome(sources, cache=cache, **choice)
    assert warm == cold(sources, **choice)
    assert [each.fingerprint for each in warm.findings] == [second.fingerprint]


def test_a_fix_is_not_kept_once_the_one_above_it_is_another():
    has_two_fixes = BUG.replace("h += 1", "try: pass\nexcept OSError: unseen.note(h)\nh += 1")
    sources, cache = {"a.py": has_two_fixes + re.sub(r"\bh\b", "g", BUG)}, Memory()
    first = outcome(sources, cache=cache)
    choice = {"approve": lambda finding: 1 + len(finding.alternatives), "asks_user": True}
    assert outcome(sources, cache=cache, **choice) == cold(sources, **choice) != first


def test_a_kept_fix_never_edits_a_file_that_is_no_longer_given():
    sources = {"shift.py": SHIFT, "main.py": USES_RESULT, "other.py": USES_ARGUMENT}
    (finding,) = outcome(sources, cache=(cache := Memory())).findings
    assert [change.path for change in finding.fix.changes] == ["main.py"]
    assert set(repair(sources, ["shift.py"], Options(cache=cache)).sources) <= {"shift.py"}


def test_another_release_of_torch_gets_a_search_of_its_own(calls):
    cache, searches = Memory(), calls(interpreted_search, "find_fixes")
    outcome({"a.py": BUG}, cache=cache)
    outcome({"a.py": BUG}, cache=cache, torch_version=TorchVersion((1, 4), is_exact=True))
    assert len(searches) == 2


def test_no_fix_is_kept_beside_a_rule_pack(calls, monkeypatch):
    monkeypatch.setattr(fixpoint, "has_rule_pack", lambda: True)
    cache, searches = Memory(), calls(interpreted_search, "find_fixes")
    assert outcome({"a.py": BUG}, cache=cache) == outcome({"a.py": BUG}, cache=cache)
    assert len(searches) == 2


def test_the_cache_does_not_grow_with_each_edit():
    cache, sizes = Memory(), set()
    for number in range(1, 6):
        outcome({"a.py": BUG.replace("+= 1", f"+= {number}")}, cache=cache)
        sizes.add(len(cache.data))
    assert max(sizes) < 1.1 * min(sizes)
