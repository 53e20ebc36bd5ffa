"""Questions that depend on each other get whole answers, within a budget."""

from itertools import permutations

import pytest
from questions import BoundSpentError, QueryMemo

from autofix import limits


def _reachable(memo, edges, node, asked=None):
    def compute():
        if asked is not None:
            asked.append(node)
        return [node, *(e for other in edges[node] for e in _reachable(memo, edges, other, asked))]

    return memo.answer(node, compute)


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ({"a": "a"}, {"a": "a"}),
        ({"a": "b", "b": "c", "c": ""}, {"a": "abc", "b": "bc", "c": "c"}),
        ({"a": "b", "b": "c", "c": "a"}, {"a": "abc", "b": "abc", "c": "abc"}),
        (
            {"a": "bd", "b": "c", "c": "a", "d": ""},
            {"a": "abcd", "b": "abcd", "c": "abcd", "d": "d"},
        ),
        (
            {"a": "b", "b": "c", "c": "bd", "d": "c"},
            {"a": "abcd", "b": "bcd", "c": "bcd", "d": "bcd"},
        ),
    ],
)
def test_the_answers_are_whole_in_any_order_of_asking(edges, expected):
    for order in permutations(edges):
        memo = QueryMemo()
        assert {each: "".join(sorted(_reachable(memo, edges, each))) for each in order} == expected


def test_a_finished_question_is_worked_out_once():
    memo, asked, edges = QueryMemo(), [], {"a": "bc", "b": "d", "c": "d", "d": ""}
    assert (
        _reachable(memo, edges, "a", asked) == _reachable(memo, edges, "a", asked) == tuple("abdc")
    )
    assert asked == list("abdc")


def test_an_answer_that_grows_for_ever_spends_the_budget(monkeypatch):
    monkeypatch.setattr(limits, "DATAFLOW_STEPS", 200)
    memo = QueryMemo()

    def numbers():
        return memo.answer("numbers", lambda: [0, *(each + 1 for each in numbers())])

    for _ in range(2):  # The part that was found is not given out as the answer later.
        with pytest.raises(BoundSpentError):
            numbers()


def test_finished_answers_outlast_the_budget(monkeypatch):
    monkeypatch.setattr(limits, "DATAFLOW_STEPS", 2)
    memo = QueryMemo()
    assert memo.answer("a", lambda: [1]) == (1,)
    assert memo.answer("b", list) == ()
    with pytest.raises(BoundSpentError):
        memo.answer("c", lambda: [3])
    assert (memo.answer("a", lambda: [4]), memo.answer("b", lambda: [5])) == ((1,), ())


def test_a_question_that_spent_the_bound_is_only_tried_again_with_more_steps():
    memo, attempts = QueryMemo(), []

    def costly():
        attempts.append(memo.steps_left)
        memo.spend(100)
        return ["answer"]

    for steps in (50, 50, 20):
        memo.steps_left = steps
        with pytest.raises(BoundSpentError):
            memo.answer("costly", costly)
    memo.steps_left = 200
    assert memo.answer("costly", costly) == ("answer",)
    assert len(attempts) == 2
