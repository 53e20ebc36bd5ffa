"""Which files hold a text: each is searched once, in this run or an earlier one."""

import pytest

from autofix import limits
from autofix.engine.kept_searches import restore_searches, searches_row
from autofix.engine.stamps import Stamps
from autofix.index.project import Project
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
    assert searches.files(query, searches.all_files) == found


def test_a_wider_search_reads_only_the_further_files():
    searches, read = watched(TEXTS)
    assert searches.files(Query("step"), searches.file_set(["c.py", "d.py"])) == ["c.py"]
    assert searches.files(Query("step"), searches.all_files) == ["a.py", "b.py", "c.py"]
    assert searches.files(Query("step"), searches.file_set(["b.py"])) == ["b.py"]
    assert read == ["c.py", "d.py", "a.py", "b.py"]


@pytest.mark.parametrize(
    ("edit", "found", "searched"),
    [
        ({"a.py": "", "d.py": "step"}, ["b.py", "c.py", "d.py"], ["a.py", "d.py"]),
        ({"0.py": ""}, ["a.py", "b.py", "c.py"], ["0.py", *TEXTS]),
    ],
    ids=["edited files", "a new file"],
)
def test_a_later_run_searches_what_has_changed(edit, found, searched):
    earlier = Project(TEXTS)
    earlier.files_with(Query("step"))
    searches, read = watched(TEXTS | edit)
    row = searches_row(earlier.searches, Stamps(earlier))
    restore_searches(row, searches, Stamps(Project(TEXTS | edit)))
    assert searches.files(Query("step"), searches.all_files) == found
    assert read == searched
