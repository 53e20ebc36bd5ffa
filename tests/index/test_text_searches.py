"""Which files hold a text: each is searched once."""

import pytest

from autofix.index.searches import Query, Searches

TEXTS = {"a.py": "step()", "b.py": "steps = substep", "c.py": "x.step", "d.py": "étape"}


def watched(texts):
    read = []
    return Searches(sorted(texts), lambda path: read.append(path) or texts[path]), read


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
def test_a_query_finds_its_files(query, found):
    searches, _ = watched(TEXTS)
    assert searches.files(query) == found


@pytest.mark.parametrize("query", [Query.word("step"), Query("step", r"step\b(?<!bstep)")], ids=str)
def test_after_an_edit_only_the_changed_files_are_searched(query):
    earlier, _ = watched(TEXTS)
    earlier.files(query)
    searches, read = watched(TEXTS | {"a.py": "", "d.py": "step"})
    searches.inherit(earlier.hits, ["b.py", "c.py"])
    assert searches.files(query) == ["c.py", "d.py"]
    assert read == ["a.py", "d.py"]


def test_a_wider_search_reads_only_the_further_files():
    searches, read = watched(TEXTS)
    assert searches.files(Query("step"), searches.file_set(["c.py", "d.py"])) == ["c.py"]
    assert searches.files(Query("step")) == ["a.py", "b.py", "c.py"]
    assert searches.files(Query("step"), searches.file_set(["b.py"])) == ["b.py"]
    assert read == ["c.py", "d.py", "a.py", "b.py"]
