"""Which files hold a text: each is searched once."""

import pytest

from autofix import limits
from autofix.index.searches import Query, Searches

TEXTS = {"a.py": "step()", "b.py": "steps = substep", "c.py": "x.step", "d.py": "étape"}


def watched(texts):
    read = []
    return Searches(sorted(texts), lambda path: read.append(path) or texts[path]), read


@pytest.mark.parametrize("threshold", [0, 100], ids=["by an index", "by a pattern"])
@pytest.mark.parametrize(
    ("query", "found"),
    [
        (Query("step"), ["a.py", "b.py", "c.py"]),
        (Query.word("step"), ["a.py", "c.py"]),
        (Query.word("tape"), []),
        (Query.word("x.step"), ["c.py"]),
        (Query("step", r"\.step"), ["c.py"]),
    ],
    ids=str,
)
def test_a_query_finds_its_files(query, found, threshold, monkeypatch):
    monkeypatch.setattr(limits, "SEARCHES_PER_INDEX", threshold)
    searches, _ = watched(TEXTS)
    assert searches.files(query) == found


def test_inherited_words_follow_an_edit(monkeypatch):
    monkeypatch.setattr(limits, "SEARCHES_PER_INDEX", 0)
    earlier, _ = watched(TEXTS)
    earlier.files(Query.word("step"))
    searches, read = watched({"a.py": "", "c.py": TEXTS["c.py"], "d.py": "step", "e.py": "step"})
    searches.inherit(earlier)
    read.clear()
    assert searches.files(Query.word("step")) == ["c.py", "d.py", "e.py"]
    assert read == ["a.py", "d.py", "e.py"]


def test_a_wider_search_reads_only_the_further_files():
    searches, read = watched(TEXTS)
    assert searches.files(Query("step"), searches.file_set(["c.py", "d.py"])) == ["c.py"]
    assert searches.files(Query("step")) == ["a.py", "b.py", "c.py"]
    assert searches.files(Query("step"), searches.file_set(["b.py"])) == ["b.py"]
    assert read == ["c.py", "d.py", "a.py", "b.py"]
