"""The developer scripts that compare versions on real repositories."""

import re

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


def test_every_pin_names_a_whole_commit():
    assert {pin.group for pin in pins()} == {
        "maintained",
        "reported",
        "other",
        "held-out",
        "libraries",
    }
    assert all(re.fullmatch("[0-9a-f]{40}", pin.commit) for pin in pins())
