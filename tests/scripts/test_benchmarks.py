"""The developer scripts that compare versions on real repositories."""

import re

from command_line import BUG

from scripts.benchmark.__main__ import costs_in
from scripts.compare_findings import differences
from scripts.corpus import pins


def test_differences_show_new_gone_and_changed_findings():
    old = {("a.py", 1, "r"): "no fix", ("a.py", 2, "r"): "same", ("b.py", 3, "r"): "gone"}
    new = {("a.py", 1, "r"): "safe: Clone.", ("a.py", 2, "r"): "same", ("c.py", 4, "r"): "new"}
    assert list(differences(old, new)) == [
        "- a.py:1 r (no fix)",
        "+ a.py:1 r (safe: Clone.)",
        "- b.py:3 r (gone)",
        "+ c.py:4 r (new)",
    ]


def test_timing_interfaces_leaves_the_folder_as_it_was(tmp_path):
    (tmp_path / "a.py").write_bytes(BUG)
    costs = dict(costs_in(tmp_path, ["an edit", "apply", "bot"], repeats=1, edits=3))
    assert [name for name, cost in costs.items() if cost and cost.cpu] == [
        *("parsing", "check, after an edit", "server, after an edit", "apply", "bot")
    ]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.py": BUG}


def test_every_pin_names_a_whole_commit():
    assert {pin.group for pin in pins()} == {
        "maintained",
        "reported",
        "other",
        "held-out",
        "libraries",
    }
    assert all(re.fullmatch("[0-9a-f]{40}", pin.commit) for pin in pins())
